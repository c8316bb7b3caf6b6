"""Clients that write one column, or one label, in different ways.

Each reads its own file in its own way. The model remembers a way only if every client has it, so that no
client's rows are later read in another's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import numpy as np

from leveret_core.data import centuries
from leveret_core.data.dataset import Dataset, bad_data
from leveret_core.data.labels import Label, merge_classes
from leveret_core.data.style import Kind, Style
from leveret_core.errors import InputError
from leveret_core.learning.binning import extremes
from leveret_core.learning.pool import Pool

Value = TypeVar("Value")
Warn = Callable[[str], None]
ByClient = Mapping[str, Style]
"""One column's style at each client that has a cell in it, in the order in which they came."""
Spans = Mapping[str, tuple[float, float]]
"""The first and last year of each column of dates; zeros where it has none."""


def told(style: Style) -> dict[str, object]:
    """What the other clients learn. A century would tell them the span of this client's dates."""
    return style.model_dump(exclude={"latest_year"}, exclude_defaults=True)


def check_kind(name: str, styles: ByClient, party: str, dataset: str) -> None:
    """Each client compares itself with the first, so that an error names the party that must act."""
    held = {client: "duration" if style.duration else style.kind for client, style in styles.items()}
    first = next(iter(held), party)
    if party not in held or held[party] == held[first]:
        return
    advice = "Correct it or, if it holds codes, list it under each dataset's 'text_columns'."
    if {held[party], held[first]} == {"date", "number"}:
        advice = (
            "If the numbers are a spreadsheet's serial dates, list it under that dataset's 'date_columns'."
        )
    elif "duration" in (held[party], held[first]):
        advice = "Give it in one unit at both."
    problem = f"column '{name}' holds {held[party]}s at {party}, but {held[first]}s at {first}. {advice}"
    raise bad_data(dataset, problem)


def check_late_kind(name: str, agreed: Kind, styles: ByClient, party: str, dataset: str) -> None:
    """After `check_kind`, the two can differ only in a column that nobody had a cell in before."""
    if party in styles and styles[party].kind != agreed:
        problem = (
            f"column '{name}' holds {styles[party].kind}s at {party}, but was empty at the clients that "
            f"began the job without it, and is trained on as {agreed}s. Submit the job again while {party} "
            "runs, or list the column under the guest's 'exclude'."
        )
        raise bad_data(dataset, problem)


def year_spans(pool: Pool, rows: Dataset, earlier: Spans) -> Spans:
    """Of the pooled rows, and of those that `earlier` was found from."""
    dated = [name for name in rows.columns if name in rows.dates]
    years = [
        np.append(
            centuries.telling_years(rows.column(name).to_numpy(float)),
            [year for year in earlier.get(name, ()) if year],
        )
        for name in dated
    ]
    return dict(zip(dated, extremes(pool, years), strict=True)) if dated else {}


def common_styles(
    kinds: Mapping[str, Kind], held: Mapping[str, ByClient], spans: Spans, warn: Warn
) -> dict[str, Style]:
    """For the model."""
    common = {}
    for name, by_client in held.items():
        styles = by_client.values()
        decimal = _shared(style.decimal for style in styles)
        order, mark = _shared((style.date_order, style.date_mark) for style in styles) or (None, None)
        common[name] = Style(
            kind=kinds[name],
            decimal=decimal,
            thousands=bool(decimal) and any(style.thousands for style in styles),
            date_order=order,
            date_mark=mark,
            latest_year=centuries.for_scoring(name, *spans[name]) if name in spans else None,
            serial=_shared(style.serial for style in styles),
            duration=any(style.duration for style in styles),
        )
        if len({style.date_order for style in styles} - {None}) > 1:
            warn(
                f"The clients write day and month of '{name}' in different orders. Each file was read in its "
                "own, and the model remembers neither: rows to score need 'date_order', or dates such as "
                "2024-02-01."
            )
        if name not in spans and len({style.serial for style in styles} - {None}) > 1:
            warn(
                f"One client's workbook counts dates from 1904. If '{name}' holds serial dates, list it "
                "under each dataset's 'date_columns', or the clients' dates are four years apart."
            )
    return common


def common_classes(held: Mapping[str, list[Label]], warn: Warn) -> list[Label]:
    classes = merge_classes(held.values())
    if len(classes) < 2:
        raise InputError("bad_labels", "All clients' rows have one and the same label. Training needs two.")
    worded = {client: all(isinstance(label, str) for label in own) for client, own in held.items()}
    words, numbers = (
        merge_classes(held[one] for one in held if worded[one] is side) for side in (True, False)
    )
    if len(classes) > 2 and words and numbers and len(words) + len(numbers) == len(classes):
        problem = (
            f"The label is words at {max(worded, key=worded.__getitem__)}, but numbers at "
            f"{min(worded, key=worded.__getitem__)}. Write each class in one way at every client."
        )
        raise InputError("bad_labels", problem, detail=f"The classes are {classes[:20]}.")
    most = max(map(len, held.values()))
    if len(classes) > max(2, most) and (most <= 2 or len(classes) == sum(map(len, held.values()))):
        warn(
            f"The label has {len(classes)} classes in all, but no client has more than {most}. If the "
            "clients write one class in different ways, the model is wrong: write it alike, and train again."
        )
    return classes


def _shared(values: Iterable[Value]) -> Value | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
