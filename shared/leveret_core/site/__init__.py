"""Site files, keys and policy. Nothing here imports torch."""
