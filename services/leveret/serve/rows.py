"""From the rows of a request to a model's own columns.

A row that holds only an id is looked up in a dataset. Any other row must hold all of the model's columns, so
that a misspelt name is an error and never a silent gap, and no row's meaning depends on its neighbours.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from leveret.client.lookup import Lookup
from leveret_core import limits
from leveret_core.data.dataset import Dataset
from leveret_core.data.load import dataset_from_rows
from leveret_core.data.names import column_key
from leveret_core.data.preprocess import Preprocessor
from leveret_core.errors import InputError, UnreachableError, suggestion
from leveret_core.learning.reasons.listing import no_columns

Row = Mapping[str, Any]

_NAME = "request"
_LONGEST_NAME = 1000
_key = lru_cache(maxsize=4096)(column_key)


@dataclass(frozen=True)
class Asked:
    """One request, read."""

    rows: Dataset
    by_id: NDArray[np.bool_]
    """The rows that are yet to be looked up. Their columns are empty."""
    given_ids: list[Any]
    """The ids as the caller wrote them."""
    reasons: int = 0


class Reader:
    def __init__(
        self,
        preprocessor: Preprocessor,
        id: Literal[0] | str | list[str],
        lookup: Lookup | None,
        needs_ids: bool,
    ) -> None:
        self._preprocessor, self._lookup, self._needs_ids = preprocessor, lookup, needs_ids
        self._kinds = preprocessor.settled
        self._keys = {name: column_key(name) for name in self._kinds}
        # A JSON object has no first column, so a job's `id: 0` is plain `id` here.
        self._id_columns = id if isinstance(id, list) else [id or "id"]
        self._id_keys = {"id", *map(column_key, self._id_columns)}

    def read(self, rows: list[Row], reasons: int = 0) -> Asked:
        if reasons and self._preprocessor.shape is not None and not self._needs_ids:
            raise no_columns()
        keyed = [_keyed(row, number) for number, row in enumerate(rows, 1)]
        by_id = np.array([self._is_by_id(row, number) for number, row in enumerate(keyed, 1)])
        ids = self._id_columns_of(keyed, bool(by_id.any()))
        kinds = {} if by_id.all() else self._kinds
        names = {name: column_key(name) for name in ids} | (self._keys if kinds else {})
        # A blank name keeps the rows of a request that brings no column at all.
        cells = [{name: row.get(key) for name, key in names.items()} or {"": None} for row in keyed]
        dataset = dataset_from_rows(
            cells, name=_NAME, id=ids or None, kinds=kinds, unique_ids=False, id_pattern=self._id_pattern()
        )
        if max(map(len, dataset.ids)) > limits.SERVING_ID_CHARACTERS:
            raise InputError("bad_ids", f"An id is longer than {limits.SERVING_ID_CHARACTERS} characters.")
        return Asked(
            dataset, by_id, [row[ids[0]] for row in cells] if len(ids) == 1 else [*dataset.ids], reasons
        )

    def gather(self, requests: list[Asked]) -> tuple[NDArray[np.bool_], Dataset]:
        """Which rows of these requests have columns, given or looked up, and those rows as one dataset."""
        ids = [one for asked in requests for one in asked.rows.ids]
        by_id = np.concatenate([asked.by_id for asked in requests])
        known, places = ~by_id, [np.flatnonzero(~by_id)]
        pieces = [
            asked.rows.take(~asked.by_id) if asked.by_id.any() else asked.rows
            for asked in requests
            if not asked.by_id.all()
        ]
        if by_id.any():
            wanted = np.flatnonzero(by_id)
            found, looked_up = self._find([ids[place] for place in wanted.tolist()])
            known[wanted[found]] = True
            places.append(wanted[found])
            pieces.append(looked_up)
        if len(pieces) == 1:
            return known, pieces[0]
        frames = [
            piece.frame.set_axis(list(self._kinds), axis=1) for piece in pieces if piece.frame is not None
        ]
        joined_ids = [one for piece in pieces for one in piece.ids]
        joined = replace(pieces[0], ids=joined_ids, frame=pd.concat(frames, ignore_index=True))
        return known, joined.take(np.argsort(np.concatenate(places))) if by_id.any() else joined

    def example(self) -> dict[str, Any]:
        """A row that can be scored."""
        if self._lookup:
            try:
                return {"id": self._lookup.rows().ids[0]}
            except InputError:
                pass
        columns = self._preprocessor.columns
        typical = {
            column.name: next(iter(column.categories), None)
            if column.kind == "text"
            else round(column.mean, 2)
            if column.kind == "number"
            else str(np.datetime64(round(column.mean), "D"))
            for column in columns
        }
        return {"id": "1", **typical}

    def _id_pattern(self) -> str | None:
        """A caller may spell an id as the dataset does."""
        return self._lookup.id_pattern if self._lookup else None

    def _find(self, ids: list[str]) -> tuple[NDArray[np.bool_], Dataset]:
        assert self._lookup is not None
        try:
            return self._lookup.find(ids)
        except InputError as error:
            raise UnreachableError(error.code, f"Ids cannot be looked up. {error.message}") from None

    def _is_by_id(self, row: Row, number: int) -> bool:
        if self._preprocessor.shape is not None:
            if row.keys() - self._id_keys:
                raise InputError("bad_rows", f"Row {number} must hold only an id: the model takes no table.")
            return True
        missing = [name for name, key in self._keys.items() if key not in row]
        if missing and self._lookup and row.keys() <= self._id_keys:
            return True
        if missing:
            listed = ", ".join(map(repr, missing[:20])) + (" and more" if len(missing) > 20 else "")
            spare = next((key for key in row if key not in {*self._id_keys, *self._keys.values()}), "")
            other_way = ", or the id alone" if self._lookup else ""
            message = f"Row {number} lacks {listed}. Give every column, with null for a gap{other_way}."
            near = suggestion(spare, missing)
            raise InputError(
                "missing_column", message, detail=f"It has '{spare[:80]}'.{near}" if near else None
            )
        return False

    def _id_columns_of(self, rows: list[Row], looks_up: bool) -> list[str]:
        """The job's own id columns, or plain `id`. Where nothing needs ids, rows without are numbered."""
        for names in (self._id_columns, ["id"]):
            keys = set(map(column_key, names))
            if all(keys <= row.keys() for row in rows):
                return names
        if self._needs_ids or looks_up or any(self._id_keys & row.keys() for row in rows):
            own = " and ".join(map(repr, self._id_columns))
            other_way = "" if self._id_columns == ["id"] else f", or every row {own}"
            raise InputError("bad_ids", f"Give every row an 'id'{other_way}.")
        return []


def _keyed(row: Row, number: int) -> Row:
    keyed = {_key(name[:_LONGEST_NAME]): value for name, value in row.items()}
    if len(keyed) < len(row):
        raise InputError("bad_rows", f"Row {number} names a column twice, spaces and letter case aside.")
    return keyed
