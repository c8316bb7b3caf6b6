"""The population stability index (PSI), and the training distributions that a model keeps for it.

A distribution is a count of rows in a few bins. A numeric column has bands of about a tenth of its amounts
and a bin for each special value, and a text column one for each common category and one for the rare. Both
end with bins for what training never saw, and for gaps.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from leveret_core.data.dataset import Dataset
from leveret_core.data.encoding import NumericColumn, TextColumn, amounts_in, numbers_in
from leveret_core.data.predictions import has_answer
from leveret_core.data.preprocess import Preprocessor
from leveret_core.errors import InputError
from leveret_core.jobs.events import Record
from leveret_core.jobs.manifest import Manifest
from leveret_core.learning.assessment.scored import scored_columns, scores_of
from leveret_core.learning.assessment.segments import band_names
from leveret_core.learning.binning import bin_cuts
from leveret_core.learning.links import Floats
from leveret_core.learning.pool import Pool
from leveret_core.learning.task import Task
from leveret_core.plain import validate

Column = NumericColumn | TextColumn
Found = dict[str, Any]

_BANDS, _ROWS_A_BAND = 10, 20
_CELL_SHARE = 0.025
_CATEGORIES, _COMMON = 20, 0.01
_CELLS_AT_ONCE = 1 << 21


class Distribution(Record):
    cuts: list[float] = []
    common: list[int] = []
    """The places of the categories that have a bin of their own."""
    counts: list[int]


class Reference(Record):
    """What a model keeps of the rows that it was made from, under `reference` in its manifest."""

    version: Literal[1] = 1
    rows: int
    """Those that were trained on."""
    ids: int | None = None
    shared: int | None = None
    """In a vertical job: the ids in this party's training file, and those of them that all parties had."""
    columns: dict[str, Distribution]
    scores: list[Distribution] = []
    """Empty at a host, and where training could not score any rows as the finished model does."""
    split: str | None = None
    evaluation: Found | None = None
    """Of the rows of that split."""

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        if manifest.differential_privacy:
            raise InputError(
                "no_reference",
                f"This version of '{manifest.name}' has differential privacy, so it keeps no distributions "
                "of the training rows to compare with.",
            )
        if manifest.reference is None:
            raise InputError(
                "no_reference",
                f"This version of '{manifest.name}' comes from a release that kept no distributions of the "
                "training rows, so there is nothing to compare with. Train it again.",
            )
        return validate(cls, manifest.reference, "The model's reference", "bad_model")


def column_distributions(
    pool: Pool, fitted: Preprocessor, rows: Dataset, pooled: int
) -> dict[str, Distribution]:
    """`pooled` counts all holders' rows, and `fitted` has `seen` them. This is collective."""
    found, step = dict[str, Distribution](), max(1, _CELLS_AT_ONCE // pooled)
    for start in range(0, len(fitted.columns), step):
        some = [*fitted.model_copy(update={"columns": fitted.columns[start : start + step]}).cells(rows)]
        amounts = (amounts_in(cells, one.special) for one, cells in some if isinstance(one, NumericColumn))
        cuts = iter(coarse_cuts(pool, amounts, pooled))
        empty = [
            Distribution(common=_common(one), counts=[])
            if isinstance(one, TextColumn)
            else Distribution(cuts=next(cuts).tolist(), counts=[])
            for one, _ in some
        ]
        own = [_counts(bins, *each) for bins, each in zip(empty, some, strict=True)]
        found |= dict(zip((one.name for one, _ in some), _filled(pool, empty, own), strict=True))
    return found


def score_distributions(pool: Pool, task: Task, answers: Floats, pooled: int) -> list[Distribution]:
    """This is collective."""
    scores = scores_of(task, answers[has_answer(answers)])
    empty = [Distribution(cuts=cuts.tolist(), counts=[]) for cuts in coarse_cuts(pool, scores, pooled)]
    return _filled(pool, empty, [*map(_banded, empty, scores)])


def coarse_cuts(pool: Pool, columns: Any, pooled: int) -> list[Floats]:
    """Round numbers near the deciles. Fewer rows get fewer bands, so that none describes a row."""
    bands = max(1, min(_BANDS, pooled // _ROWS_A_BAND))
    return bin_cuts(pool, columns, bands, _CELL_SHARE, short=True)


def column_drift(reference: Reference, fitted: Preprocessor, rows: Dataset) -> Iterator[Found]:
    for column, cells in fitted.cells(rows) if fitted.columns else ():
        before = reference.columns[column.name]
        names = _bin_names(before, column)
        yield {"column": column.name, **_compared(names, before.counts, _counts(before, column, cells))}


def score_drift(reference: Reference, task: Task, answers: Floats) -> list[Found]:
    """One for each of the scores. Rows without an answer are left out."""
    scores = scores_of(task, answers[has_answer(answers)])
    return [
        {
            "label": task.classes[at] if task.classes else None,
            **_compared(
                band_names([f"{cut:.6g}" for cut in before.cuts]), before.counts, _banded(before, now)
            ),
        }
        for at, before, now in zip(scored_columns(task), reference.scores, scores, strict=False)
    ]


def drift_of(
    reference: Reference, task: Task, answers: Floats, flagged: NDArray[np.bool_], columns: list[Found]
) -> Found:
    """The whole comparison, from the new rows' answers and their `columns`' indices."""
    scores, scored = score_drift(reference, task, answers), has_answer(answers)
    known = [one["psi"] for one in scores if one["psi"] is not None]
    fewest = min([reference.rows, *(sum(one.counts) or reference.rows for one in reference.scores)])
    return {
        "rows": len(answers),
        "failed": int((~scored).sum()),
        "flagged": int((flagged & scored).sum()),
        "unmatched": 0,
        "training_rows": reference.rows,
        "by_chance": by_chance(fewest, len(answers)),
        "score_psi": max(known, default=None),
        "scores": scores,
        "columns": sorted(columns, key=lambda one: 1 if one["psi"] is None else -one["psi"]),
    }


def psi(before: Sequence[int] | NDArray[Any], now: Sequence[int] | NDArray[Any]) -> float:
    """An empty bin counts as half a row, but as no more than the bin's share on the other side."""
    counts = np.array([before, now], np.float64)
    counts = counts[:, counts.any(axis=0)]
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / totals
    old, new = np.where(counts > 0, shares, np.minimum(0.5 / totals, shares[::-1]))
    return float(np.sum((new - old) * np.log(new / old)))


def by_chance(before: int, now: int, bins: int = _BANDS) -> float:
    """The index that samples of these sizes from one population stay under, 19 times in 20."""
    return float(special.chdtri(max(bins - 1, 1), 0.05) * (1 / before + 1 / now))


def _compared(names: list[str], before: list[int], now: NDArray[np.int64]) -> Found:
    if not (now.any() and any(before)):
        return {"psi": None, "bins": []}
    bins = [
        {"bin": name, "training": old / sum(before), "now": new / int(now.sum())}
        for name, old, new in zip(names, before, now.tolist(), strict=True)
        if old or new
    ]
    return {"psi": psi(before, now), "bins": bins}


def _filled(pool: Pool, empty: list[Distribution], own: list[NDArray[np.int64]]) -> list[Distribution]:
    pooled = np.split(pool.add(np.concatenate(own, dtype=np.int64)), np.cumsum([*map(len, own)]))
    return [one.model_copy(update={"counts": row.tolist()}) for one, row in zip(empty, pooled, strict=False)]


def _common(column: TextColumn) -> list[int]:
    assert column.seen is not None
    counts = np.array(column.seen.counts, np.int64)
    largest = np.argsort(-counts, kind="stable")[:_CATEGORIES]
    return sorted(largest[counts[largest] >= _COMMON * column.seen.rows].tolist())


def _banded(bins: Distribution, amounts: Floats) -> NDArray[np.int64]:
    return np.bincount(np.searchsorted(bins.cuts, amounts), minlength=len(bins.cuts) + 1)


def _counts(bins: Distribution, column: Column, cells: pd.Series) -> NDArray[np.int64]:
    gaps = int(cells.isna().sum())
    if isinstance(column, TextColumn):
        listed = np.bincount(column.listed(cells) + 1, minlength=len(column.categories) + 1)[1:]
        known = np.append(listed[bins.common], listed.sum() - listed[bins.common].sum())
    else:
        amounts = amounts_in(cells, column.special)
        codes = [int((numbers_in(cells) == code).sum()) for code in column.special]
        if ends := _lone_band(bins, column):
            bins = Distribution(cuts=[np.nextafter(ends[0], -np.inf), ends[1]], counts=[])
        known = np.array([*_banded(bins, amounts[np.isfinite(amounts)]), *codes], np.int64)
    return np.append(known, [len(cells) - gaps - known.sum(), gaps])


def _lone_band(bins: Distribution, column: NumericColumn) -> tuple[float, float] | None:
    """A column without cuts, such as a constant one, drifts by leaving its range."""
    return column.seen.range if column.seen and not bins.cuts else None


def _bin_names(bins: Distribution, column: Column) -> list[str]:
    if isinstance(column, TextColumn):
        return [*(column.categories[at] for at in bins.common), "(rare)", "(unknown)", "(empty)"]
    cuts = np.floor(bins.cuts).tolist() if column.kind == "date" else bins.cuts
    bands = band_names([*map(column.spelt, cuts)])
    if _lone_band(bins, column):
        bands = ["(below range)", "(in range)", "(above range)"]
    return [*bands, *map(column.spelt, column.special), "(unreadable)", "(empty)"]
