"""Horizontal training: parties hold different rows with the same columns."""
