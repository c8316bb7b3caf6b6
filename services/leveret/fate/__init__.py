"""Compatibility with FATE's scripts and job files."""
