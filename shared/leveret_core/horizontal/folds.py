"""Cross-validation's folds, and the summary of their scores."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leveret_core.jobs.params import CvParam


def fold_numbers(ids: Sequence[str], settings: CvParam) -> NDArray[Any]:
    """Shuffled, a row's fold depends on its id and the seed alone. Otherwise folds are runs of `ids`."""
    if not settings.shuffle:
        return np.arange(len(ids)) * settings.n_splits // max(len(ids), 1)
    salt = settings.random_seed.to_bytes(8, "little")
    digests = b"".join(hashlib.blake2s(one.encode(), digest_size=4, salt=salt).digest() for one in ids)
    return np.asarray(np.frombuffer(digests, "<u4") % settings.n_splits)
