"""Cuckoo hashing: each id gets one of its three bins to itself.

An *entry* is an id with one of its choices, numbered `3 * id + choice`.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from leveret_core.crypto.psi_plan import CHOICES
from leveret_core.errors import LeveretError

EMPTY = -1
ROUNDS = 1000


def place(entry_bins: NDArray[np.uint32], bins: int) -> NDArray[np.int32]:
    """The entry in each bin, or `EMPTY`. In a round all homeless ids move in, and drive out those there."""
    table = np.full(bins, EMPTY, np.int32)
    homeless = np.arange(0, len(entry_bins), CHOICES, dtype=np.int32)
    rng = np.random.default_rng()
    for _ in range(ROUNDS):
        wanted = entry_bins[homeless]
        before = table[wanted]
        table[wanted] = homeless
        won = table[wanted] == homeless
        homeless = np.concatenate([homeless[~won], before[won & (before != EMPTY)]])
        if not len(homeless):
            return table
        choice = homeless % CHOICES
        homeless += (choice + rng.integers(1, CHOICES, len(homeless), np.int32)) % CHOICES - choice
    raise LeveretError(
        "unlucky_hashes",
        "The set intersection found no place for some ids, which is a rare chance and no fault of the data. "
        "Submit the job again: it draws new hashes.",
    )
