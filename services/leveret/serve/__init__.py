"""Online scoring: `leveret serve`."""
