"""Submitting jobs and reading the registry."""
