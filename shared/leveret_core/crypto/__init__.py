"""Ciphers, masks and set intersection."""
