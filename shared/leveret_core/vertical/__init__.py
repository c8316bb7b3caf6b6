"""Vertical training: parties hold different columns about the same rows."""
