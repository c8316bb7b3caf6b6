"""What an algorithm runs in: its context, checkpoints and randomness."""
