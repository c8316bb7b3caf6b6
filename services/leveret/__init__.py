"""Leveret: federated learning that organisations really run."""
