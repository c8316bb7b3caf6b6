"""What training needs to know of the pooled rows: their classes, number, weights and columns."""

from __future__ import annotations

import math
from typing import Annotated, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from leveret_core.data.dataset import Dataset
from leveret_core.data.labels import among, class_list, encode_labels, merge_classes, regression_targets
from leveret_core.data.preprocess import Preprocessor
from leveret_core.errors import InputError
from leveret_core.horizontal.agreement import AgreedRows
from leveret_core.horizontal.job import HorizontalJob
from leveret_core.horizontal.private.budget import Budget, used_up
from leveret_core.horizontal.private.columns import Columns
from leveret_core.horizontal.private.magnitudes import Ladder
from leveret_core.horizontal.team import Team
from leveret_core.jobs.base import Label
from leveret_core.learning.links import Floats
from leveret_core.learning.weights import given_class_weights
from leveret_core.runtime.context import Context

_CLASSES_SHARE, _WEIGHTS_SHARE, _ROWS_SHARE = 0.05, 0.03, 0.02
_WEIGHTS = Ladder(2)
_SURVEYS = 3
"""How often a job may look at its columns and classes, if crashes make it start again."""
_BELIEVED = 5.0


class Findings(BaseModel, frozen=True):
    """All of it has noise, or comes from the job. Its limits keep the guest from lifting a row's bound."""

    classes: list[Label] | None
    rows: int
    clients: int
    """How many those rows are of."""
    max_weight: float = Field(gt=0)
    class_weights: list[Annotated[float, Field(ge=0, le=1)]]
    """A regression has one."""
    total_weight: float
    preprocessor: Preprocessor

    def labelled(self, rows: Dataset) -> tuple[Dataset, NDArray[Any]]:
        return _labelled(rows, self.classes)

    def weights(self, rows: Dataset) -> Floats:
        """From the `weight` column, between 0 and 1."""
        return _capped(rows, self.max_weight)


class Survey:
    """Making one is collective. It checks what the job gives, and spends nothing."""

    def __init__(self, ctx: Context, job: HorizontalJob, team: Team, rows: AgreedRows) -> None:
        assert job.private
        self._ctx, self._job, self._team, self._rows, self._given = ctx, job, team, rows, job.private
        self.classes: list[Label] | None = None
        """Those that are known without a search."""
        if ctx.model:
            self.classes = ctx.model.manifest.classes
        elif self._given.classes:
            self.classes = merge_classes([self._given.classes])
        elif job.classifies and all(plain := team.exchange(_zero_and_one(rows.train)).values()):
            self.classes = merge_classes(plain)
        self._columns = team.agree(self._checked)

    def outline(self) -> Preprocessor | None:
        """One with the model's inputs, if they and the classes are known without a search."""
        if self._job.classifies and not self.classes:
            return None
        return self._columns if isinstance(self._columns, Preprocessor) else self._columns.outline()

    def run(self, budget: Budget) -> Findings:
        """This is collective."""
        job, columns = self._job, self._columns
        if max(map(budget.times, ("classes", "rows"))) >= _SURVEYS:
            raise used_up(self._ctx.party)
        classes = self.classes or (self._common_classes(budget) if job.classifies else None)
        rows, targets = _labelled(self._rows.train, classes)
        max_weight = self._heaviest(budget, rows) if job.has_weight_column else 1.0
        # Each class's weight is released only if it is needed, as every further cell adds noise to their sum.
        groups = targets if job.class_weight else np.zeros(len(rows), np.int64)
        by_class = given_class_weights(job, classes) if job.class_weight else np.ones(1)
        own = np.bincount(groups, _capped(rows, max_weight), len(by_class)).astype(np.float64)
        charge, length = budget.share("rows", _ROWS_SHARE), math.sqrt(1 + job.has_weight_column)
        # A row that is left out is in the first cell alone.
        cells = [len(self._rows.train) - len(rows)], own, [len(rows)] * job.has_weight_column
        (left_out,), totals = np.split(budget.total(charge, np.concatenate(cells), length), [1])
        if left_out > _BELIEVED * budget.deviation(charge, length):
            self._ctx.warn(
                f"About {left_out:,.0f} training rows were left out, as their label is none of the model's "
                "classes. Check the classes' spelling."
            )
        count = max(1, round(float(totals[-1] if job.has_weight_column else totals.sum())))
        totals = totals[: len(own)].clip(max(1.0, budget.deviation(charge, length)))
        if job.class_weight == "balanced":
            by_class = 1 / totals
        by_class = by_class / by_class.max()
        if count * self._given.delta > 1:
            self._ctx.warn("'delta' is above 1 / rows, which promises little. Make it smaller.")
        found = Findings(
            classes=classes,
            rows=count,
            clients=len(self._team.clients),
            max_weight=max_weight,
            class_weights=by_class.tolist(),
            total_weight=float(by_class @ totals),
            preprocessor=columns if isinstance(columns, Preprocessor) else columns.fit(budget, rows, count),
        )
        return Findings.model_validate(self._team.announce(found.model_dump))

    def _checked(self) -> Columns | Preprocessor:
        ctx, job, rows = self._ctx, self._job, self._rows
        if self._given.classes and len(self.classes or ()) < 2:
            raise InputError("bad_job", "'differential_privacy.classes' needs two classes that differ.")
        if not job.classifies:
            _labelled(rows.validate, None)
        note_left_out(ctx, rows, self.classes)
        if self.classes or not job.classifies:
            given_class_weights(job, self.classes)
        if ctx.model:
            return Preprocessor.model_validate(ctx.model.manifest.preprocessing)
        if rows.train.frame is None:
            return Preprocessor.fit(rows.train)
        return Columns(ctx, job, rows.train, rows.kinds)

    def _common_classes(self, budget: Budget) -> list[Label]:
        charge = budget.share("classes", _CLASSES_SHARE)
        counts = pd.Series(self._rows.train.labels).value_counts()
        # One row's 1.5 makes all labels floats, which a 1.0 would give away.
        names = (int(one) if isinstance(one, float) and one.is_integer() else one for one in counts.index)
        (found,) = budget.common_names(charge, [dict(zip(names, counts.tolist(), strict=True))])
        classes, fewest = merge_classes([found]), f"about {budget.fewest(charge, 1):,.0f} rows of one client"
        advice = "List the 'classes' under 'differential_privacy'"
        if len(classes) < 2:
            problem = f"At this epsilon a class must have {fewest} to be found, and under two were. {advice}."
            raise InputError("bad_labels", problem)
        self._ctx.warn(
            f"The model has the {len(classes)} classes that {fewest} share. The rows of any other were left "
            f"out. {advice} to keep all."
        )
        return classes

    def _heaviest(self, budget: Budget, rows: Dataset) -> float:
        if self._given.max_weight:
            return self._given.max_weight
        charge, weights = budget.share("weights", _WEIGHTS_SHARE), _uncapped(rows)
        size = _WEIGHTS.size(budget.total(charge, _WEIGHTS.counts(weights)), budget.deviation(charge))
        if size is None:
            problem = "Too few rows have a weight to show its size. Give 'differential_privacy.max_weight'."
            raise InputError("bad_weights", problem)
        self._ctx.warn(
            f"A weight counts up to {size.top:g}. To change that, set 'differential_privacy.max_weight'."
        )
        return size.top


def note_left_out(ctx: Context, rows: AgreedRows, classes: list[Label] | None) -> None:
    """For this client's eyes only. To refuse such rows would tell others, for nothing, that one exists."""
    if classes:
        train, validate = (len(one) - len(_labelled(one, classes)[0]) for one in (rows.train, rows.validate))
        if train or validate:
            text = f"{train:,} for training and {validate:,} for validation have none of the model's classes."
            ctx.note("rows_left_out", text)


def _zero_and_one(rows: Dataset) -> list[Label] | None:
    """Both classes, whichever of them occur, if the labels are of that kind."""
    assert rows.labels is not None
    if not among(rows.labels, [0, 1]).all():
        return None
    return [False, True] if any(isinstance(one, bool) for one in class_list(rows.labels)) else [0, 1]


def _labelled(rows: Dataset, classes: list[Label] | None) -> tuple[Dataset, NDArray[Any]]:
    """The rows of the model's classes, and their targets."""
    assert rows.labels is not None
    if classes is None:
        return rows, regression_targets(rows.labels)
    known = among(rows.labels, classes)
    return rows if known.all() else rows.take(known), encode_labels(rows.labels[known], classes)


def _uncapped(rows: Dataset) -> Floats:
    return np.ones(len(rows)) if rows.weights is None else rows.weights


def _capped(rows: Dataset, max_weight: float) -> Floats:
    return np.minimum(_uncapped(rows) / max_weight, 1.0)
