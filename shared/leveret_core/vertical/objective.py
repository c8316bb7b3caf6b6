"""The loss that the guest learns from, and the one whose gradient goes towards the hosts.

With p the chance that a decoy is the true class and q that of each other class, the hosts' loss is

    (loss(decoy) − q · Σ loss(class)) / (p − q)

whose mean over the draw of decoys is the true loss, whichever loss the job names (Natarajan and others,
Learning with Noisy Labels, 2013). A regression's decoys are unbiased as they are.
"""

from __future__ import annotations

import copy
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from leveret_core.nn.losses import fit_target

_CLASSES_AT_ONCE = 16


class Objective:
    """`labels` and `decoys` have one entry for each training row. `swap` is q, and 0 for a regression."""

    def __init__(
        self, loss: nn.Module, labels: Tensor, decoys: Tensor | None, swap: float, classes: int
    ) -> None:
        self.decoyed = decoys is not None
        self._loss, self._labels, self._swap, self._classes = loss, labels, swap, classes
        self._shown = labels if decoys is None else decoys
        self._by_row = with_reduction(loss, "none")
        # A weighted mean divides by the weights of its own targets, which would undo the weighting in Σ.
        weighted = isinstance(loss, nn.CrossEntropyLoss | nn.NLLLoss) and loss.reduction == "mean"
        weights = getattr(loss, "weight", None) if weighted else None
        self._row_weight = None if weights is None else weights[self._shown].mean()

    def loss(self, output: Tensor, rows: Tensor) -> Tensor:
        return measure(self._loss, output, self._labels[rows])

    def mean_loss(self, output: Tensor, labels: NDArray[Any]) -> float:
        """The true loss of any rows, not only training rows."""
        return measure(self._loss, output, torch.tensor(labels).to(self._labels)).item()

    def shown_losses(self, output: Tensor, rows: Tensor) -> Tensor:
        """Each row's loss by the labels that a host may learn."""
        return measure(self._by_row, output, self._shown[rows]).reshape(len(rows), -1).mean(1)

    def decoy_gradient(self, output: Tensor, rows: Tensor) -> Tensor:
        """The gradient of the hosts' loss at `output`."""
        output = output.detach().requires_grad_()
        decoys = self._shown[rows]
        total = self._term(output, decoys)
        for label in range(self._classes):
            if label and label % _CLASSES_AT_ONCE == 0:  # This frees the graph so far.
                total.backward()
                total = output.new_zeros(())
            total = total.sub(self._term(output, torch.full_like(decoys, label)), alpha=self._swap)
        total.backward()
        assert output.grad is not None
        return output.grad / (1 - self._classes * self._swap)

    def _term(self, output: Tensor, labels: Tensor) -> Tensor:
        if self._row_weight is None:
            return measure(self._loss, output, labels)
        weighted: Tensor = measure(self._by_row, output, labels).mean() / self._row_weight
        return weighted


def measure(loss: nn.Module, output: Tensor, labels: Tensor) -> Tensor:
    value: Tensor = loss(output, fit_target(loss, output, labels))
    return value


def with_reduction(loss: nn.Module, reduction: str) -> nn.Module:
    changed = copy.copy(loss)
    vars(changed)["reduction"] = reduction
    return changed
