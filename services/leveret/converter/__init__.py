"""Turns horizontal models into other frameworks' files."""
