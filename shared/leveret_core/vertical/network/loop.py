"""The order of events in one run of training, which the guest and every host follow in step.

The loop yields wherever it could be resumed. Its `Place` and the learner's state are then all that decides
what happens next.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

from leveret_core.runtime.stopwatch import Stopwatch
from leveret_core.vertical.alignment import Positions
from leveret_core.vertical.network.inputs import BatchedRun
from leveret_core.vertical.network.job import LEAST_SCORED_AT_ONCE, HeteroNNParams
from leveret_core.vertical.network.messages import Decision
from leveret_core.vertical.network.networks import Tensors

_FATE_ORDER_SEED = 100

Event = Literal["trained", "scored", "epoch"]


class Learner(Protocol):
    """One party's side of each exchange."""

    def step(self, rows: Positions) -> None:
        """Train on these rows."""

    def select(self, rows: Positions) -> Positions:
        """Pass these rows forwards only, and return those worth training on."""

    def end_epoch(self, epoch: int, last: bool) -> bool:
        """Whether all splits are scored now."""

    def score(self, split: str, rows: Positions) -> None:
        """Pass these rows forwards only. They come in order."""

    def decide(self) -> Decision: ...

    def tensors(self) -> Tensors:
        """This party's part of the model as it stands."""

    def state(self) -> dict[str, Any]: ...


@dataclass
class Place:
    epoch: int
    """Counted from 0, a warm start's parents included."""
    batch: int = 0
    scoring: bool | None = None
    """Whether this epoch is scored, once its batches are done."""
    scored: int = 0
    queue: Positions = field(default_factory=lambda: np.zeros(0, np.int64))
    """Selected rows that wait for a batch to fill."""
    best: Tensors | None = None
    best_epochs: int | None = None
    done: bool = False


class Loop:
    def __init__(
        self, params: HeteroNNParams, run: BatchedRun, learner: Learner, first_epoch: int, place: Place
    ) -> None:
        self._params, self._run, self._learner, self.place = params, run, learner, place
        self._last_epoch = first_epoch + params.epochs - 1

    def events(self, training: Stopwatch) -> Iterator[Event]:
        place, learner, spans = self.place, self._learner, scoring_spans(self._run)
        while not place.done:
            with training:
                for rows in self._batches()[place.batch :]:
                    self._visit(rows)
                    place.batch += 1
                    yield "trained"
            self._run.follow(np.arange(self._run.sizes["train"]))
            if place.scoring is None:
                place.scoring = learner.end_epoch(place.epoch, place.epoch == self._last_epoch)
            for split, start, stop in spans[place.scored :] if place.scoring else []:
                learner.score(split, np.arange(start, stop))
                place.scored += 1
                yield "scored"
            decision = learner.decide()
            if decision.best:
                place.best, place.best_epochs = learner.tensors(), place.epoch + 1
            place.done = decision.stop or place.epoch == self._last_epoch
            place.epoch, place.batch, place.scoring, place.scored = place.epoch + 1, 0, None, 0
            yield "epoch"

    def model(self) -> tuple[Tensors, int]:
        """The best model under early stopping, otherwise the last, and the epochs that trained it."""
        return self.place.best or self._learner.tensors(), self.place.best_epochs or self.place.epoch

    def _batches(self) -> list[Positions]:
        rows = self._run.sizes["train"]
        if self._params.shuffle == "once":
            order = np.random.RandomState(_FATE_ORDER_SEED).permutation(rows)
        else:
            order = np.random.default_rng([self._params.seed, self.place.epoch]).permutation(rows)
        self._run.follow(order)
        return np.split(order, batch_starts(rows, self._run.batch_rows)[1:])

    def _visit(self, rows: Positions) -> None:
        if self._params.selector_param.method is None:
            self._learner.step(rows)
            return
        queue, size = np.concatenate([self.place.queue, self._learner.select(rows)]), self._run.batch_rows
        if len(queue) >= size:
            self._learner.step(queue[:size])
            queue = queue[size:]
        self.place.queue = queue


def batch_starts(rows: int, size: int) -> range:
    """A last row that would be alone joins the batch before it, since batch normalisation needs two."""
    return range(0, rows - (size > 1), size)


def scoring_spans(run: BatchedRun) -> list[tuple[str, int, int]]:
    size = max(run.batch_rows, LEAST_SCORED_AT_ONCE)
    return [
        (split, start, min(start + size, rows))
        for split, rows in run.sizes.items()
        for start in range(0, rows, size)
    ]
