"""The features and rows that each tree is grown on. They follow from the job's seed and the tree's number."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from leveret_core.learning.trees.settings import TreesParams


def output_groups(params: TreesParams, outputs: int) -> list[NDArray[np.intp]]:
    """The outputs that share each tree of a round."""
    return list(np.arange(outputs).reshape(1 if params.multi_mode == "multi_output" else outputs, -1))


def drawn_features(params: TreesParams, tree: int, width: int) -> NDArray[np.intp]:
    if params.subsample_feature_rate == 1:
        return np.arange(width)
    # A bit generator's own stream, unlike its distributions, is the same in every release of NumPy.
    draws = np.random.PCG64([params.random_seed, tree]).random_raw(width)
    return np.sort(draws.argsort(kind="stable")[: max(1, int(params.subsample_feature_rate * width))])


class Bagging:
    """A row is drawn by its id, so it does not matter who holds it."""

    def __init__(self, params: TreesParams, ids: Sequence[str]) -> None:
        self._params, self._rows = params, len(ids)
        if params.subsample_row_rate < 1:
            digests = (
                hashlib.blake2s(one.encode(), digest_size=8, person=b"bagging").digest() for one in ids
            )
            self._hashes = np.frombuffer(b"".join(digests), "<u8")

    def drawn(self, tree: int) -> NDArray[np.bool_]:
        rate = self._params.subsample_row_rate
        if rate == 1:
            return np.ones(self._rows, bool)
        factor, offset = np.random.PCG64([self._params.random_seed, tree, 1]).random_raw(2)
        return np.asarray(self._hashes * (factor | 1) + offset < np.uint64(rate * 2**64))
