"""Warnings about rows and columns. `show` gives a column's name as the warning's readers may know it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from leveret_core import limits
from leveret_core.data.dataset import Dataset
from leveret_core.data.encoding import Seen
from leveret_core.data.preprocess import Preprocessor
from leveret_core.data.review import EMPTY, FINDINGS, Review, usual_share
from leveret_core.learning.pool import Pool
from leveret_core.learning.repeats import repeated_rows

Show = Callable[[str], str]

_MANY_FLAGGED = 0.1
_MANY_REPEATS = 0.05
_SURGE, _SURGE_ROWS = 0.2, 30
_MOST_NAMED = 5


def about_columns(preprocessor: Preprocessor, show: Show) -> Iterator[str]:
    """What a modeller should know of the columns that were trained on."""
    seen = [(column, column.seen) for column in preprocessor.columns if column.seen]
    if dates := [column.name for column, own in seen if column.kind == "date" and not _is_constant(own)]:
        yield (
            f"A raw date is a feature: {_named(dates, show)}. A date later than those of training is "
            "flagged, and scores like the latest. Use an age or a duration instead, or 'exclude' it."
        )
    for column, own in seen:
        if column.kind == "text" and own.rest:
            yield (
                f"Some categories of {show(column.name)} were dropped, as too rare or past the limit of "
                f"{limits.CATEGORIES}, so {_percent(own.rest, own.rows)} of rows count as gaps. Group them."
            )
    if constant := [column.name for column, own in seen if _is_constant(own)]:
        yield f"Constant or empty in the training rows, and so of no use: {_named(constant, show)}."


def about_rows(review: Review, pool: Pool, what: str, show: Show | None) -> list[str]:
    """`what` names the rows. Without `show`, the warnings say nothing of any column. This is collective."""
    totals = [len(review.failed), review.failed.sum(), review.flagged.sum()]
    pooled = pool.add(np.append(totals, review.counts).astype(np.int64))
    (rows, failed, flagged), counts = pooled[:3].tolist(), pooled[3:].reshape(review.counts.shape)
    causes, warnings = [], []
    for at, kind in (
        sorted(zip(*counts.nonzero(), strict=True), key=lambda place: -counts[place]) if show else ()
    ):
        column, finding, count = review.preprocessor.columns[at], FINDINGS[kind], int(counts[at, kind])
        usual = None if review.preprocessor.refuse_gaps and finding == EMPTY else usual_share(column, finding)
        if usual is None:
            causes.append((column.name, f"{finding} in {count:,}"))
        elif show and rows >= _SURGE_ROWS and count / rows > usual + _SURGE:
            warnings.append(
                f"{show(column.name)}: {finding} in {_percent(count, rows)} of {what}, against "
                f"{_percent(usual, 1)} in training. Check where it comes from."
            )
    many = flagged - failed > _MANY_FLAGGED * rows
    if not (failed or many):
        return warnings[:_MOST_NAMED]
    found = [f"{failed:,} could not be scored"] * bool(failed)
    found += [f"{flagged - failed:,} are unlike the training rows, so their scores are less sure"] * many
    named = "; ".join(f"{show(name)} {cause}" for name, cause in causes[:_MOST_NAMED]) if show else ""
    return [f"Of {what} ({rows:,}), {' and '.join(found)}{named and ': '}{named}.", *warnings[:_MOST_NAMED]]


def about_repeats(preprocessor: Preprocessor, pool: Pool, train: Dataset, validate: Dataset) -> Iterator[str]:
    """Each holder compares its own rows. This is collective."""
    repeats, rows = pool.count(repeated_rows(preprocessor, train, validate), len(validate))
    if repeats > _MANY_REPEATS * rows:
        yield (
            f"{_percent(repeats, rows)} of the validation rows repeat training rows, so their metrics "
            "flatter the model. Validate on other rows."
        )


def about_metrics(metrics: Mapping[str, Any], what: str, noisy: bool = False) -> Iterator[str]:
    if undefined := [name for name, value in metrics.items() if value is None]:
        if noisy:
            cause = "the noise would swamp them"
        elif undefined == ["precision"]:
            cause = "no score is above the threshold"
        else:
            cause = "they are too few, or all have one label"
        yield f"Undefined on {what}, since {cause}: {', '.join(undefined)}."


def _is_constant(seen: Seen) -> bool:
    if seen.rows in (seen.gaps, *seen.counts):
        return True
    return seen.rest == seen.rows and seen.range is not None and math.isclose(*seen.range, rel_tol=1e-12)


def _named(names: Sequence[str], show: Show) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return ", ".join(map(show, names[:_MOST_NAMED])) + more


def _percent(part: float, whole: float) -> str:
    return "under 1%" if part < whole / 100 else f"{part / whole:.0%}"
