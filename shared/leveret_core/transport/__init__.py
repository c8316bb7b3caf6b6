"""Brokers, and the sealed links between parties that run over them."""
