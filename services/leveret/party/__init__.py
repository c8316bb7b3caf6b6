"""One organisation's worker."""
