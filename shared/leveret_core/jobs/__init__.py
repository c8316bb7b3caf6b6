"""Job files, events and manifests. Nothing here imports torch."""
