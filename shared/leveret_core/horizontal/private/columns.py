"""A preprocessor from noisy sums and the job alone, so that a model holds no rare category or extreme value.

A column's scale need only be about right. Counts by order of magnitude show how far its amounts lie from a
centre, and a mean within that reach gives a better centre. The more rows there are, the more often that is
done.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from leveret_core.data import centuries
from leveret_core.data.dataset import Dataset, Kind
from leveret_core.data.encoding import NumericColumn, Seen, TextColumn, amounts_in
from leveret_core.data.names import column_key
from leveret_core.data.preprocess import Preprocessor, category_counts
from leveret_core.errors import InputError
from leveret_core.horizontal.job import HorizontalJob
from leveret_core.horizontal.private.budget import Budget
from leveret_core.horizontal.private.magnitudes import Ladder
from leveret_core.learning.links import Floats
from leveret_core.learning.special import special_values
from leveret_core.runtime.context import Context

_NAMES_SHARE, _SCALES_SHARE = 0.06, 0.15
_CENTRINGS = {3: 60, 2: 20, 1: 6}
"""How often to centre, and how many times its noise the row count must then be."""
_TAILS = 10.0
_BELIEVED = 3.0
_LADDER = Ladder(4)
_ADVICE = "under 'differential_privacy'"

Given = TypeVar("Given")


@dataclass
class _Place:
    """What is known so far of where a column's amounts lie."""

    bounds: tuple[float, float] | None
    centre: float = 0.0
    spread: float = 1.0
    reach: float | None = None


class Columns:
    """Making one checks what the job gives for its columns, and releases nothing."""

    def __init__(self, ctx: Context, job: HorizontalJob, rows: Dataset, kinds: dict[str, Kind]) -> None:
        assert job.private
        self._ctx, self._job, self._kinds = ctx, job, kinds
        self._styles = dict(rows.styles)
        self._special = special_values(job, ctx.party, kinds)
        self._texts = [name for name in kinds if kinds[name] == "text"]
        bounds = {name: job.private.amounts(name) for name in job.private.bounds}
        self._bounds = _by_column(bounds, kinds.keys() - self._texts, "bounds", "numbers or dates")
        given = _by_column(job.private.categories, set(self._texts), "categories", "text")
        self._categories = {name: dict.fromkeys(texts, 1) for name, texts in given.items()}

    def outline(self) -> Preprocessor | None:
        """The inputs without their scales, if the job says enough."""
        if any(name not in self._categories for name in self._texts):
            return None
        return Preprocessor(columns=self._unscaled())

    def fit(self, budget: Budget, rows: Dataset, count: int) -> Preprocessor:
        """`count` is the noisy one of all clients' rows. This is collective."""
        self._find_categories(budget, rows)
        if not (columns := self._unscaled()):
            problem = f"No column has a category that is common enough. List their 'categories' {_ADVICE}."
            raise InputError("too_few_rows", problem)
        numeric = [one for one in columns if isinstance(one, NumericColumn)]
        places = {one.name: _place(self._bounds.get(one.name)) for one in numeric}
        centrings = self._centrings(budget, len(columns), count) if numeric else 0
        charge, length = budget.share("columns", _SCALES_SHARE / (1 + 2 * centrings)), math.sqrt(len(columns))
        noise, seen = budget.deviation(charge, length), {}

        def offsets(column: NumericColumn) -> Floats:
            place, amounts = places[column.name], amounts_in(rows.column(column.name), column.special)
            return np.asarray((amounts.clip(*place.bounds) if place.bounds else amounts) - place.centre)

        def totals(parts: list[Floats]) -> list[Floats]:
            """A row moves each part by a length of at most 1."""
            ends = np.cumsum([len(part) for part in parts])
            return np.split(budget.total(charge, np.concatenate(parts), length), ends[:-1])

        def cells(column: NumericColumn | TextColumn) -> Floats:
            """Each row is in one: a gap, an indicator's, or else its amount's or that of other texts."""
            own = rows.column(column.name)
            found, gaps = column.listed(own), own.isna().to_numpy()
            listed = np.bincount(found[found >= 0], minlength=len(column.indicators))
            if isinstance(column, TextColumn):
                return np.concatenate([[gaps.sum()], listed, [(~gaps & (found < 0)).sum()]], dtype=float)
            return np.concatenate([[gaps.sum()], listed, _LADDER.counts(offsets(column))])

        for column, counts in zip(columns, totals([*map(cells, columns)]), strict=True):
            seen[column.name] = _seen(column, counts, noise, count)
            if column.name in places:
                _measure(places[column.name], counts[-len(_LADDER) :], noise)
        for _ in range(centrings):
            reaches = [places[one.name].reach or np.inf for one in numeric]
            pairs = zip(numeric, reaches, strict=True)
            sums = totals([np.nansum((offsets(one) / far).clip(-1, 1), keepdims=True) for one, far in pairs])
            for one, (total,) in zip(numeric, sums, strict=True):
                if (place := places[one.name]).reach and abs(total) > 2 * noise:
                    place.centre += place.reach * float(np.clip(total / max(seen[one.name].rest, 1), -1, 1))
            for one, counts in zip(
                numeric, totals([_LADDER.counts(offsets(one)) for one in numeric]), strict=True
            ):
                _measure(places[one.name], counts, noise)
        self._warn_of_scales(places, centrings)
        fitted = [
            self._scaled(one, places[one.name], seen[one.name])
            if isinstance(one, NumericColumn)
            else one.model_copy(update={"seen": seen[one.name]})
            for one in columns
        ]
        styles = {one.name: self._styles[one.name] for one in columns}
        for name in (name for name in places if self._kinds[name] == "date"):
            styles[name] = styles[name].model_copy(update={"latest_year": _latest_year(name, places[name])})
        return Preprocessor(columns=fitted, refuse_gaps=self._job.impute == "none", styles=styles)

    def _find_categories(self, budget: Budget, rows: Dataset) -> None:
        if not (names := [name for name in self._texts if name not in self._categories]):
            return
        charge = budget.share("categories", _NAMES_SHARE)
        found = budget.common_names(charge, [category_counts(rows.column(name)) for name in names])
        self._categories |= dict(zip(names, found, strict=True))
        none, fewest = (
            [name for name in names if not self._categories[name]],
            budget.fewest(charge, len(names)),
        )
        self._ctx.warn(
            f"The model has only the categories of {_named(names)} that about {fewest:,.0f} rows of one "
            f"client share. To keep others, list the columns' 'categories' {_ADVICE}."
            + f" Left out for having none: {_named(none)}."
            * bool(none)
        )

    def _unscaled(self) -> list[NumericColumn | TextColumn]:
        columns: list[NumericColumn | TextColumn] = []
        for name, kind in self._kinds.items():
            if kind != "text":
                codes = self._special.get(name, [])
                columns.append(NumericColumn(name=name, kind=kind, special=codes, indicators=codes))
            elif self._categories[name]:
                columns.append(TextColumn.from_counts(name, self._categories[name]))
        return columns

    def _centrings(self, budget: Budget, columns: int, count: int) -> int:
        for times, least in _CENTRINGS.items():
            charge = budget.share("columns", _SCALES_SHARE / (1 + 2 * times))
            if count >= least * budget.deviation(charge, math.sqrt(columns)):
                return times
        return 0

    def _scaled(self, column: NumericColumn, place: _Place, seen: Seen) -> NumericColumn:
        job, centre, spread = self._job, place.centre, place.spread
        low, high = place.bounds or (centre - 2 * spread, centre + 2 * spread)
        made = NumericColumn.from_statistics(
            column.name,
            count=1,
            mean=centre,
            std=spread,
            low=low,
            high=high,
            scale=job.scale,
            impute=job.impute,
            kind=column.kind,
            special=dict.fromkeys(column.special, 1),
        )
        usual = place.bounds or (centre - _TAILS * spread, centre + _TAILS * spread)
        bounds = place.bounds if job.scale == "none" else usual
        return made.model_copy(update={"bounds": bounds, "seen": seen.model_copy(update={"range": usual})})

    def _warn_of_scales(self, places: Mapping[str, _Place], centrings: int) -> None:
        unbounded = [name for name, place in places.items() if not place.bounds]
        if unbounded and not centrings:
            self._ctx.warn(
                f"The rows are too few to centre the columns at this epsilon. Give 'bounds' {_ADVICE}."
            )
        if unseen := [name for name in unbounded if places[name].reach is None]:
            self._ctx.warn(
                f"Too few rows have an amount other than 0 to show the scale of {_named(unseen)}, so it is "
                f"taken to be 1. Give 'bounds' {_ADVICE}."
            )


def _by_column(given: Mapping[str, Given], columns: set[str], setting: str, holds: str) -> dict[str, Given]:
    own = {column_key(name): name for name in columns}
    if unknown := [name for name in given if column_key(name) not in own]:
        problem = (
            f"'differential_privacy.{setting}' names '{unknown[0]}', which is no column of {holds} here."
        )
        raise InputError("missing_column", problem)
    return {own[column_key(name)]: value for name, value in given.items()}


def _place(bounds: tuple[float, float] | None) -> _Place:
    if bounds is None:
        return _Place(None)
    half = (bounds[1] - bounds[0]) / 2
    return _Place(bounds, bounds[0] + half, half / 2, half)


def _measure(place: _Place, counts: Floats, noise: float) -> None:
    if size := _LADDER.size(counts, noise):
        place.spread, place.reach = size.root_mean_square, size.top


def _latest_year(name: str, place: _Place) -> int:
    days = np.array(place.bounds or (place.centre - 2 * place.spread, place.centre + 2 * place.spread))
    now = centuries.this_year()
    return centuries.for_scoring(name, *(1970 + days // 365.25).clip(now - 110, now + 60).tolist())


def _seen(column: NumericColumn | TextColumn, counts: Floats, noise: float, rows: int) -> Seen:
    """A count that the noise could have made is 0."""
    believed = np.where(counts > _BELIEVED * noise, counts.round(), 0).astype(np.int64).tolist()
    gaps, *listed = believed[: 1 + len(column.indicators)]
    least = gaps + sum(listed)
    total = least + believed[-1] if isinstance(column, TextColumn) else max(rows, least)
    return Seen(rows=total or rows, gaps=gaps, counts=listed)


def _named(names: list[str]) -> str:
    return ", ".join(f"'{name}'" for name in names[:10]) + f" and {len(names) - 10} more" * (len(names) > 10)
