"""The guest's record of a run: each epoch's loss and metrics, and when they say to stop."""

from __future__ import annotations

import math
from typing import Any

from leveret_core.data.metrics import higher_is_better
from leveret_core.jobs.vertical import VerticalParams
from leveret_core.vertical.messages import Decision

Metrics = dict[str, dict[str, float | None]]
"""By split, then by name."""


class Monitor:
    """`history` numbers epochs from 1. Everything else follows from it, so it is all that is checkpointed."""

    def __init__(self, params: VerticalParams, watched: list[str], history: list[dict[str, Any]]) -> None:
        self._params, self._validation, self._watched = params, params.validation, watched
        self.history = history

    def close_epoch(self, epoch: int, loss: float, last: bool) -> bool:
        """Record an epoch's loss, and say whether to score it. The epoch that ends a run always is."""
        self.history.append({"epoch": epoch + 1, "loss": loss})
        return last or self.converged or self._validation.due(epoch)

    def decide(self, metrics: Metrics) -> Decision:
        """`metrics` is empty if the epoch was not scored."""
        self.history[-1] = {**self.history[-1], **metrics}
        rounds = self._validation.early_stopping_rounds
        if not (rounds and metrics):
            return Decision(best=False, stop=self.converged)
        waits = [len(self._scored) - 1 - self._best_of(name) for name in self._watched]
        return Decision(best=waits[0] == 0, stop=self.converged or max(waits) >= rounds)

    @property
    def converged(self) -> bool:
        params = self._params
        if params.early_stop != "diff" or params.selector_param.method or len(self.history) < 2:
            return False
        return bool(abs(self.history[-1]["loss"] - self.history[-2]["loss"]) < params.tol)

    @property
    def kept(self) -> dict[str, Any]:
        """The entry of the epoch whose model is kept: under early stopping, the best by the first metric."""
        stopping = self._validation.early_stopping_rounds
        return self._scored[self._best_of(self._watched[0])] if stopping else self.history[-1]

    @property
    def metrics(self) -> Metrics:
        return {split: values for split, values in self.kept.items() if split not in ("epoch", "loss")}

    @property
    def _scored(self) -> list[dict[str, Any]]:
        return [entry for entry in self.history if "validate" in entry]

    def _best_of(self, name: str) -> int:
        """The earliest of the best validations. One at which the metric is undefined is the worst."""
        sign = 1 if higher_is_better(name) else -1
        values = [entry["validate"][name] for entry in self._scored]
        goodness = [-math.inf if value is None else sign * value for value in values]
        return goodness.index(max(goodness))
