"""Scoring with a trained vertical model, given only a link and this party's part.

The guest opens its `GuestScorer` while each host opens its `HostScorer`. From then on, whenever the guest
calls `score`, each host calls its own with the same rows in the same order. How they agree on rows is the
caller's business. Each party's `prepare` first blanks the rows that it cannot score, and the caller discards
their answers. A call that fails all the same leaves the scorers in step for the next.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from leveret_core.data.dataset import Dataset, Rows
from leveret_core.data.predictions import prediction_frame
from leveret_core.data.review import Blanked, Review
from leveret_core.learning.links import Floats
from leveret_core.learning.reasons.listing import Numbers
from leveret_core.learning.task import Task
from leveret_core.models.bundle import Bundle
from leveret_core.transport.link import Link
from leveret_core.vertical.alone import kind_kept, part_kept
from leveret_core.vertical.rows import preprocessor_of


class Effects(NamedTuple):
    """What the guest knows of the effects on some rows' margins."""

    own: Floats
    """By row and raw column."""
    hosts: dict[str, Floats]
    """Of all of a host's columns together."""
    slopes: Floats | None = None
    """A network's gradient at the interactive layer."""


class Scorer:
    """Construction makes every check that needs no peer."""

    def __init__(self, part: Bundle) -> None:
        self.preprocessor = preprocessor_of(part)

    def inputs(self, rows: Dataset) -> Rows:
        """What `score` takes. A guest that brings labels only has rows of no columns."""
        return self.preprocessor.inputs(rows)

    def prepare(self, rows: Dataset) -> tuple[Rows, Review]:
        review = Review(self.preprocessor, rows)
        return self.inputs(review.rows), review


class GuestScorer(Scorer, ABC):
    shares_answers = True
    """Whether one answer of a host's serves all rows with that id. Otherwise each row is a query."""

    def __init__(self, part: Bundle) -> None:
        super().__init__(part)
        self._part, self.task = part, Task.recorded(part.manifest)
        self.alone_kind = kind_kept(part)
        """Which model `alone` scores with, if there is one."""

    @abstractmethod
    def open(self, link: Link, batch_rows: int) -> None:
        """Get ready for calls of about `batch_rows` rows: few for latency, many for throughput."""

    @abstractmethod
    def score(self, inputs: Rows, asked: NDArray[np.int64]) -> NDArray[np.float64]:
        """A row of answers for each row of `inputs`: a probability for each class, or a regression's value.
        NaN is the answer for a row that has failed.

        Where ids repeat, the hosts score each once. `asked` gives each input's place among their rows.
        """

    def alone(self, rows: Dataset) -> NDArray[np.float64] | None:
        """Answers like those of `score`, from the guest's own model, or None if the part keeps none.

        It takes raw rows, and needs neither a host nor `open`.
        """
        return self.reviewed_alone(rows)[0] if self.alone_kind else None

    def reviewed_alone(self, rows: Dataset) -> tuple[NDArray[np.float64], Review]:
        inputs, review = self.own.prepare(rows)
        answers = self.own.unaided(inputs)
        answers[review.failed] = np.nan
        return answers, review

    @cached_property
    def own(self) -> GuestScorer:
        """The scorer of the guest's own model, which the part must keep."""
        part = part_kept(self._part)
        assert part is not None
        return self.like(part)

    def like(self, part: Bundle) -> GuestScorer:
        """A scorer of this kind for another part."""
        return type(self)(part)

    @abstractmethod
    def unaided(self, inputs: Rows) -> NDArray[np.float64]:
        """As `score`, for a model that has no hosts."""

    @abstractmethod
    def effects(self, rows: Dataset, inputs: Rows, at: Numbers, outputs: Numbers) -> Effects:
        """On one output each, for the places `at` among the rows and inputs that were last scored."""

    def briefing(self, host: str) -> dict[str, Any]:
        """What a host needs once, to find its effects."""
        return {}

    def briefed(self, host: str, reply: dict[str, Any]) -> None:
        """Take what the host's method of this name gave."""

    def cue(self, host: str, effects: Effects) -> dict[str, Any]:
        """What a host needs to find its effects on these rows."""
        return {}

    def unit(self, host: str, effects: Effects) -> Floats | float:
        """The effects that a host finds are the true ones over this: a number, or a column of them."""
        return 1.0

    def frame(
        self, ids: Sequence[str], matched: ArrayLike | None, answers: NDArray[Any], flags: NDArray[Any]
    ) -> pd.DataFrame:
        """The table that users get. `answers` and `flags` have a row for each matched id."""
        settings = self.task.classes, self.task.positive_index, self.task.threshold
        return prediction_frame(ids, matched, answers, *settings, flags)


class HostScorer(Scorer, ABC):
    def prepare(self, rows: Dataset) -> tuple[Rows, Review]:
        inputs, review = super().prepare(rows)
        failing = self.failing(inputs)
        review.failed |= failing
        return Blanked(inputs, review.failed) if failing.any() else inputs, review

    def failing(self, inputs: Rows) -> NDArray[np.bool_]:
        """The rows for which `score` would fail, although their cells are in order."""
        return np.zeros(len(inputs), bool)

    @abstractmethod
    def open(self, link: Link) -> None: ...

    @abstractmethod
    def score(self, inputs: Rows) -> None:
        """Answer for these rows. If one fails, the guest hears of it and the same error is raised here."""

    def briefed(self, briefing: dict[str, Any]) -> dict[str, Any]:
        return {}

    @abstractmethod
    def effects(
        self, rows: Dataset, inputs: Rows, at: Numbers, outputs: Numbers, cue: dict[str, Any]
    ) -> Floats:
        """As the guest's `own`."""
