"""The one text form of an id.

An id is trimmed and put in Unicode NFC. Letter case and leading zeros are kept. A whole number loses a
trailing `.0`, which only shows that some program held it as a float. An id whose digits may already have
been rounded away is refused. Several columns are joined by `|`, with `|` and `\\` escaped by `\\`.
"""

from __future__ import annotations

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leveret_core.data.dataset import bad_data
from leveret_core.data.values import Column

_EXPONENT = r"^-?[0-9]([.,][0-9]+)?[eE]\+[0-9]+$"


def read_ids(columns: list[Column], unique: bool) -> list[str]:
    parts = [_id_texts(column) for column in columns]
    if len(parts) > 1:
        escaped = [pc.replace_substring_regex(part, r"([|\\])", r"\\\1") for part in parts]
        parts = [pc.binary_join_element_wise(*escaped, pa.scalar("|", pa.large_string()))]
    repeats = 0
    if unique:
        repeats = len(parts[0]) - len(pc.unique(parts[0]))
        pa.default_memory_pool().release_unused()  # Its scratch space would stay beside the list.
    ids: list[str] = parts[0].to_pylist()
    if repeats:
        raise bad_data(
            columns[0].dataset,
            f"each id must appear once, but {repeats} rows repeat an earlier id. Remove or merge them, "
            "or list more columns under 'id'.",
            first_repeat(ids),
            "duplicate_ids",
        )
    return ids


def _id_texts(column: Column) -> pa.ChunkedArray:
    if pa.types.is_floating(column.cells.type):
        values = column.cells.to_numpy()
        rounded = np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)
        rounded |= np.isfinite(values) & (values != np.round(values))
        texts = pa.chunked_array([pa.array(np.where(rounded, 0, values), from_pandas=True)])
        texts = texts.cast(pa.int64()).cast(pa.large_string()).fill_null("")
    else:
        texts = column.texts().cast(pa.large_string())
        rounded = pc.match_substring_regex(texts, _EXPONENT).to_numpy()
    if rounded.any():
        problem = (
            f"the id '{column.name}' was stored as a floating-point number, so digits may be lost. "
            "Export the column again as text."
        )
        raise bad_data(column.dataset, problem, column.where(rounded), "bad_ids")
    if (empty := pc.equal(texts, "").to_numpy()).any():
        problem = (
            f"the id '{column.name}' is empty in {empty.sum()} rows. Remove them, and any totals or notes."
        )
        raise bad_data(column.dataset, problem, column.where(empty), "bad_ids")
    # The second form is how exports keep a spreadsheet from dropping leading zeros.
    texts = pc.replace_substring_regex(texts, r'^(?:(-?[0-9]+)[.,]0+|="(.+)")$', r"\1\2")
    if pc.all(pc.string_is_ascii(texts)).as_py():
        return texts
    composed = [unicodedata.normalize("NFC", text.strip("\ufeff\u200b")) for text in texts.to_pylist()]
    return pa.chunked_array([composed], pa.large_string())


def first_repeat(ids: list[str]) -> str | None:
    first: dict[str, int] = {}
    for row, one in enumerate(ids, 1):
        if first.setdefault(one, row) != row:
            return f"Data rows {first[one]} and {row} both have the id {one[:80]!r}."
    return None
