"""The format of a HomoSecureBoost model.

Tensors:

- `base_score` (outputs, float64): the margins before any tree. Only a model of three or more classes has
  more than one output. Tree `t` adds to output `t % outputs`; vector leaves are stored as one tree each.
- `tree_start` (trees + 1, int64): tree `t` is the slice `tree_start[t]:tree_start[t + 1]` of the arrays
  that `Tree` names. A tree may be a lone leaf.

`manifest.details` holds `link` (`sigmoid`, `softmax`, `identity` or `exp`), `objective` with
`objective_constant`, `zero_as_missing` (0 is routed as a gap) and `feature_importance` by raw column.
The inputs are the preprocessor's, in float64: numbers unscaled, gaps as NaN unless a column has a `fill`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leveret_core.data.dataset import Dataset
from leveret_core.models.base import Predictor
from leveret_core.models.bundle import Bundle
from leveret_core.models.links import Floats, Link, apply_link

LEAF = -1


class Tree(NamedTuple):
    """One entry for each node. The root is node 0, and children come after their parent."""

    feature: NDArray[np.int32]
    """The input that the node tests, or `LEAF`."""
    threshold: Floats
    """A value at or below it goes left."""
    missing_left: NDArray[np.bool_]
    """Where a gap goes. It is set at every split, also where training saw no gap."""
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    """The children's positions in this tree; -1 at a leaf."""
    value: Floats
    """What a leaf adds to the margin, the learning rate included; at a split, what it would add as a leaf."""
    rows: NDArray[np.int64]
    """The pooled training rows that reached the node: at least 1."""
    hessian: Floats
    gain: Floats

    def leaves(self, inputs: Floats) -> NDArray[np.intp]:
        """The node at which each row ends."""
        nodes = np.zeros(len(inputs), np.intp)
        moving = np.arange(len(inputs))
        while len(moving := moving[self.feature[nodes[moving]] != LEAF]):
            at = nodes[moving]
            values = inputs[moving, self.feature[at]]
            goes_left = np.where(np.isnan(values), self.missing_left[at], values <= self.threshold[at])
            nodes[moving] = np.where(goes_left, self.left[at], self.right[at])
        return nodes


def pack_trees(base_score: Floats, trees: Sequence[Tree]) -> dict[str, NDArray[Any]]:
    starts = np.cumsum([0, *(len(tree.feature) for tree in trees)], dtype=np.int64)
    arrays = {name: np.concatenate([getattr(tree, name) for tree in trees]) for name in Tree._fields}
    return {"base_score": base_score, "tree_start": starts, **arrays}


def unpack_trees(tensors: Mapping[str, NDArray[Any]]) -> list[Tree]:
    bounds = pairwise(tensors["tree_start"].tolist())
    return [Tree(*(tensors[name][start:end] for name in Tree._fields)) for start, end in bounds]


def with_gaps(inputs: Floats, zero_as_missing: bool) -> Floats:
    return np.where(inputs == 0, np.nan, inputs) if zero_as_missing else inputs


def margins_of(base_score: Floats, trees: Sequence[Tree], inputs: Floats) -> Floats:
    """Outputs × rows."""
    margins = np.repeat(base_score[:, None], len(inputs), axis=1)
    for number, tree in enumerate(trees):
        margins[number % len(base_score)] += tree.value[tree.leaves(inputs)]
    return margins


class TreesPredictor(Predictor):
    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self.link: Link = bundle.manifest.details["link"]
        self.zero_as_missing: bool = bundle.manifest.details["zero_as_missing"]
        self.base_score: Floats = bundle.tensors["base_score"]
        self.trees = unpack_trees(bundle.tensors)
        width = self.preprocessor.width
        for tree in self.trees:
            splits = np.flatnonzero(tree.feature != LEAF)
            children = np.stack([tree.left[splits], tree.right[splits]])
            # A child before its parent would make scoring go round for ever.
            if ((children <= splits) | (children >= len(tree.feature))).any() or tree.feature.max() >= width:
                raise ValueError("a tree's nodes do not fit each other")

    def outputs(self, dataset: Dataset) -> Floats:
        inputs = with_gaps(self.preprocessor.transform(dataset, np.float64), self.zero_as_missing)
        return apply_link(self.link, margins_of(self.base_score, self.trees, inputs))
