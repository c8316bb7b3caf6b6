"""The library under every Leveret service."""
