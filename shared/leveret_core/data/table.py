"""From a table's cells to a dataset: which columns are the id, the label and the features."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from leveret_core.data.cells import Cells
from leveret_core.data.column import Column
from leveret_core.data.dataset import Dataset, bad_data
from leveret_core.data.ids import read_ids
from leveret_core.data.memory import release_memory
from leveret_core.data.names import column_key
from leveret_core.data.style import Style
from leveret_core.data.values import read_feature, read_labels, read_weights
from leveret_core.data.wanted import Wanted
from leveret_core.data.written import Reading
from leveret_core.errors import InputError, suggestion

_WORDS = re.compile(r"[^\W\d][\w .-]{0,40}")
_ID_NAME = re.compile(
    r"(?i:(?:.*[ _.-])?(?:[su]?id|idx|[ug]uid|key|no|nr|number)|id[ _.-].*|index)|.*[a-z]I[dD]"
)
_TOTAL = re.compile(r"(?i)(grand )?totals?:?|sum:?")


class Table:
    """Cells whose columns are found by name, without the empty rows."""

    def __init__(self, cells: Cells, wanted: Wanted) -> None:
        self._cells, self._wanted, self._options = cells, wanted, cells.habits.options
        self._positions = defaultdict(list)
        for position, name in enumerate(cells.names):
            self._positions[column_key(name)].append(position)
        self._id_columns = cells.names[:1] if wanted.id == 0 else wanted.id_columns
        if wanted.id_optional and not all(column_key(name) in self._positions for name in self._id_columns):
            self._id_columns = []
        self.numbered = not self._id_columns
        if not cells.habits.unrelated_rows:
            # Without ids, a row's position is all that tells its result from the next one's.
            _drop_empty_rows(
                cells, everywhere=not self.numbered or bool(wanted.label and wanted.label_required)
            )
        self._length = len(cells.columns[0]) if cells.columns else 0
        if not self._length:
            raise bad_data(wanted.name, "it has no rows.", code="empty_dataset")

    def ids(self) -> Sequence[str]:
        wanted = self._wanted
        if self.numbered:
            return [str(row) for row in range(self._length)]
        columns = [self._at(0)] if wanted.id == 0 else [self.column(name, "id") for name in self._id_columns]
        ids = read_ids(columns, wanted.unique_ids)
        unnamed = wanted.unique_ids and not columns[0].name and "id" in self._positions
        if unnamed and any(ids == [str(row + first) for row in range(len(ids))] for first in (0, 1)):
            problem = "its first column only counts the rows. Set 'id: id' for this party, not 'id: 0'."
            raise bad_data(wanted.name, problem, code="bad_ids")
        if wanted.unique_ids and len(ids) > 1 and _TOTAL.fullmatch(ids[-1]):
            raise bad_data(wanted.name, "its last row is a total. Remove that row.")
        return ids

    def labels(self) -> NDArray[Any] | None:
        label = self._wanted.label
        if label is None:
            return None
        try:
            as_text = column_key(label) in map(column_key, self._options.text_columns)
            return read_labels(self.column(label, "label"), as_text)
        except InputError:
            if self._wanted.label_required:
                raise
            return None

    def weights(self) -> NDArray[np.float64] | None:
        weight = self._wanted.weight
        if weight is None or (self._wanted.scoring and column_key(weight) not in self._positions):
            return None
        return read_weights(self.column(weight, "weight"))

    def dataset(self) -> Dataset:
        """Consumes the cells, so that a large table is never held twice."""
        release_memory(self._length)
        ids = self.ids()
        release_memory(self._length)
        labels, weights = self.labels(), self.weights()
        for option in ("text_columns", "date_columns", "latest_year"):
            for name in getattr(self._options, option):
                self.column(name, f"'{option}'")
        settled = {column_key(name): Style(kind="date") for name in self._options.date_columns}
        settled |= {column_key(name): Style(kind="text") for name in self._options.text_columns}
        settled |= self._wanted.styles
        readings = {}
        for name in self._feature_names():
            column = self.column(name, "feature")
            readings[column.name] = read_feature(column, settled.get(column_key(name)), self._wanted.scoring)
            self._cells.columns[self._positions[column_key(name)][0]] = None
            release_memory(self._length)
        self._check_doubts(list(readings.values()))
        trained = self._wanted.styles
        features = {name: reading.values for name, reading in readings.items()}
        return Dataset(
            self._wanted.name,
            ids,
            labels,
            pd.DataFrame(features, index=pd.RangeIndex(len(ids)), copy=False),
            dates=frozenset(name for name, reading in readings.items() if reading.style.kind == "date"),
            weights=weights,
            styles={name: trained.get(column_key(name), one.style) for name, one in readings.items()},
            numbered=self.numbered,
        )

    def column(self, name: str, role: str) -> Column:
        positions = self._positions.get(column_key(name), [])
        if not positions:
            raise self._missing(name, role)
        if len(positions) > 1:
            problem = (
                f"{len(positions)} columns are named '{name}', spaces and letter case aside. Rename one."
            )
            raise bad_data(self._wanted.name, problem)
        return self._at(positions[0])

    def _at(self, position: int) -> Column:
        cells = self._cells
        return Column(self._wanted.name, cells.names[position], cells.columns[position], cells.habits)

    def _check_doubts(self, readings: list[Reading]) -> None:
        """Training's styles decide nothing in a file that proves to be written in others."""
        departing = {reading.style.kind for reading in readings if reading.departs}
        if self._cells.habits.shown_decimal not in {
            None,
            *(one.decimal for one in self._wanted.styles.values()),
        }:
            departing.add("number")
        for reading in readings:
            if reading.doubt and reading.style.kind in departing:
                raise reading.doubt

    def _feature_names(self) -> list[str]:
        wanted = self._wanted
        excluded: set[str] = set()
        if wanted.kinds is None:
            excluded = {*map(column_key, [*wanted.exclude, *wanted.exclude_if_present])}
            # A misspelt name would leave in the very column that must stay out.
            for name in wanted.exclude:
                if column_key(name) not in self._positions:
                    raise self._missing(name, "excluded")
        taken = excluded | {*map(column_key, [*self._id_columns, wanted.label or "", wanted.weight or ""])}
        chosen = wanted.features if wanted.kinds is None else list(wanted.kinds)
        if chosen is not None:
            if wanted.label and column_key(wanted.label) in map(column_key, chosen):
                raise bad_data(
                    wanted.name, f"the label '{wanted.label}' cannot also be listed under 'features'."
                )
            return list(
                {column_key(name): name for name in chosen if column_key(name) not in excluded}.values()
            )
        # An unnamed first column is the row index that pandas and R write.
        for position in self._positions.get("", []):
            cells = self._cells.columns[position]
            if position and not _blank(cells).all():
                raise bad_data(wanted.name, f"column {position + 1} has no name. Give it one in the header.")
        names = [name for name in self._cells.names if column_key(name) not in taken | {""}]
        if (
            self.numbered
            and wanted.id_optional
            and (likely := self._likely_id(filter(_ID_NAME.fullmatch, names)))
        ):
            problem = (
                f"it has no id column 'id', and '{likely}' would be trained on. If it holds the ids, "
                f"set 'id: {likely}'. If it is a predictor, list the columns under 'features'."
            )
            raise bad_data(wanted.name, problem, code="missing_column")
        return names

    def _likely_id(self, names: Iterable[str]) -> str | None:
        """The first of these columns that could serve as the id: most of its cells differ."""
        for name in names:
            try:
                if 2 * len(set(read_ids([self.column(name, "id")], unique=False))) > self._length:
                    return name
            except InputError:
                continue
        return None

    def _missing(self, name: str, role: str) -> InputError:
        names = [name for name in self._cells.names if name]
        advice = suggestion(name, names)
        separator = self._options.advice("If it has another separator, set 'separator'")
        # Without a header these would be a row's values, which must not reach a peer.
        if not all(map(_WORDS.match, names)):
            advice = f" Check that the file has a header. {separator}"
        elif len(names) == 1 and not advice:
            advice = f" The file reads as one column. {separator}"
        elif role == "id" and name == "id":
            likely = self._likely_id(
                filter(_WORDS.fullmatch, [*filter(_ID_NAME.fullmatch, names), *names[:1]])
            )
            advice = f" If '{likely}' holds the ids, set 'id: {likely}'." if likely else ""
            advice = advice or " Rows are matched by id, so add a column of ids, or name it under 'id'."
        detail = f"Its columns are: {', '.join(names[:50])[:2000]}."
        problem = f"it has no {role} column '{name}'.{advice.rstrip()}"
        return bad_data(self._wanted.name, problem, detail, "missing_column")


def _drop_empty_rows(cells: Cells, everywhere: bool) -> None:
    """If not `everywhere`, only those that a spreadsheet leaves at the end of a CSV file."""
    if not cells.columns or not (everywhere or cells.padded):
        return
    empty = np.ones(len(cells.columns[0]), bool)
    for column in cells.columns:
        empty &= _blank(column)
        if not empty.any():
            return
    if not everywhere:
        empty = np.logical_and.accumulate(empty[::-1])[::-1]
    for position, column in enumerate(cells.columns):
        cells.columns[position] = column.filter(~empty)


def _blank(cells: pa.ChunkedArray) -> NDArray[np.bool_]:
    if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
        return np.asarray(pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True), bool)
    return np.asarray(cells.is_null(), bool)
