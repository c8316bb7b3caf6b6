"""The one text form of an id.

An id loses what a program or a locale added to it: quotes, a spreadsheet's apostrophe, marks between
thousands, a trailing `.0`, another script's digits. Letter case and leading zeros are kept. An id whose
digits may be lost, or which could be another person's, is refused. Several columns are joined by `|`, with
`|` and `\\` escaped by `\\`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from leveret_core.data.column import SHEET_ERROR, Column, may_hold, text_cells
from leveret_core.data.dataset import bad_data
from leveret_core.data.names import ascii_digits, ascii_number, composed, unquoted
from leveret_core.data.packed_ids import PackedIds
from leveret_core.errors import InputError

Texts: TypeAlias = pa.ChunkedArray

_NO_ID = pa.array(["", "nan", "NaN", "None", "null", "NULL", "<NA>", "N/A", "#N/A", "\\N"])
_UNSEEN = "\ufeff\u200b\u200e\u200f\u061c\u202a\u202b\u202c\u202d\u202e \u00a0"
_FLOAT = r"^-?[0-9](?:[.,][0-9]+[eE][-+]?|[eE]\+)[0-9]+$|^-?[0-9]{17,}\.0$"
_ZERO_FRACTION = r"^(-?[0-9]+)[.,](?:00?|0000+)$"
_THREE_ZEROS = r"^(-?[0-9]+)[.,]000$"
_GROUPED = "|".join(
    rf"^(-?{groups})(?:[{decimal}]0+)?$"
    for groups, decimal in (
        (r"[1-9][0-9]{0,2}(?:,[0-9]{3})+|-?[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}", "."),
        (r"[1-9][0-9]{0,2}(?:\.[0-9]{3})+", ","),
        (r"[1-9][0-9]{0,2}(?:[ '][0-9]{3})+", ".,"),
    )
)
_MIDNIGHT = r"^([0-9]{4}-[0-9]{2}-[0-9]{2})[ T]00:00:00(?:\.0+)?$"


def read_ids(columns: list[Column], unique: bool) -> Sequence[str]:
    first, pattern = columns[0], columns[0].habits.options.id_pattern
    parts = [_id_texts(column) for column in columns]
    joined = _as_numbers(columns, parts) if pattern is None else _by_pattern(columns, parts, pattern)
    ids: Sequence[str] = (
        joined.to_pylist() if first.habits.unrelated_rows else PackedIds(joined.combine_chunks())
    )
    if unique and (repeats := count_repeats(ids)):
        raise bad_data(
            first.dataset,
            f"each id must appear once, but {repeats} rows repeat an earlier id. Remove or merge them, "
            "or list more columns under 'id'.",
            first_repeat(ids),
            "duplicate_ids",
        )
    return ids


def count_repeats(ids: Sequence[str]) -> int:
    """Sorted hashes nearly always show that there are none, in a fraction of the memory of a set."""
    hashes = np.fromiter(map(hash, ids), np.int64, len(ids))
    hashes.sort()
    return len(ids) - len(set(ids)) if (hashes[1:] == hashes[:-1]).any() else 0


def first_repeat(ids: Sequence[str]) -> str | None:
    first: dict[str, int] = {}
    for row, one in enumerate(ids, 1):
        if first.setdefault(one, row) != row:
            return f"Data rows {first[one]} and {row} both have the id {one[:80]!r}."
    return None


def _id_texts(column: Column) -> Texts:
    """The ids as they are spelled, without what a file wraps them in."""
    texts = _typed_texts(column).cast(pa.large_string())
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pa.chunked_array([column.each(_in_one_script, texts.to_pylist())], pa.large_string())
    if may_hold(texts, "\"'") and _matching(texts, "^[\"'=]").any():
        texts = pa.chunked_array([[_unwrapped(text) for text in texts.to_pylist()]], pa.large_string())
    if may_hold(texts, "#") and (errors := _matching(texts, f"^{SHEET_ERROR}$")).any():
        raise _bad(column, "has a spreadsheet's error, such as #REF!. Correct the sheet.", errors)
    if may_hold(texts, ".,+") and (floats := _matching(texts, _FLOAT)).any():
        raise _rounded(column, floats)
    if (empty := pc.is_in(texts, _NO_ID).to_numpy()).any():
        raise _bad(column, f"is empty in {empty.sum()} rows. Remove them, and any totals or notes.", empty)
    return texts


def _typed_texts(column: Column) -> Texts:
    cells, types = column.cells, pa.types
    if types.is_dictionary(cells.type):
        return _typed_texts(Column(column.dataset, column.name, cells.cast(cells.type.value_type)))
    if types.is_floating(cells.type):
        values = cells.to_numpy()
        rounded = np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)
        if (rounded := rounded | (np.isfinite(values) & (values != np.round(values)))).any():
            raise _rounded(column, rounded)
        return (
            pa.chunked_array([pa.array(values, from_pandas=True)])
            .cast(pa.int64())
            .cast(pa.string())
            .fill_null("")
        )
    if types.is_decimal(cells.type):
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.decimal256(76, 0)).cast(pa.string()).fill_null("")
    try:
        return column.texts()
    except InputError as error:
        if error.code != "bad_data" or not isinstance(cells.drop_null()[0].as_py(), bytes):
            raise
        return text_cells(one and one.hex() for one in cells.to_pylist())


def _in_one_script(text: str) -> str:
    if text.isascii():
        return text
    text = ascii_digits(composed(text.strip(_UNSEEN)))
    return marked if re.fullmatch("[-0-9., ']+", marked := ascii_number(text)) else text


def _unwrapped(text: str) -> str:
    """`="007"` and `'007` are how exports keep a spreadsheet from dropping leading zeros."""
    return unquoted(text[1:] if re.fullmatch('=".*"', text) else text).removeprefix("'")


def _without_marks(column: Column, texts: Texts) -> Texts:
    if may_hold(texts, ":"):
        texts = pc.replace_substring_regex(texts, _MIDNIGHT, r"\1")
    if may_hold(texts, ".,"):
        texts = pc.replace_substring_regex(texts, _ZERO_FRACTION, r"\1")
    if may_hold(texts, "., '") and (marked := _matching(texts, f"{_GROUPED}|{_THREE_ZEROS}")).any():
        texts = _without_thousands(column, texts, marked)
    if pc.max(pc.binary_length(texts)).as_py() > 15:
        _refuse_cut_digits(column, texts)
    return texts


def _without_thousands(column: Column, texts: Texts, marked: NDArray[np.bool_]) -> Texts:
    """`11,000` is 11000 or, with three decimals, 11. Other ids of the column must show which."""
    grouped, zeros = _matching(texts, _GROUPED), _matching(texts, _THREE_ZEROS)
    if (zeros & ~grouped).any() and not (grouped & ~zeros).any():
        return pc.replace_substring_regex(texts, _THREE_ZEROS, r"\1")
    for mark in ".,":
        with_mark = pc.match_substring(texts, mark).to_numpy()
        doubtful = zeros & with_mark
        if doubtful.any() and ((doubtful & ~grouped).any() or not (grouped & with_mark & ~zeros).any()):
            problem = (
                "has ids such as 11,000 or 11.000, which could be 11000 or 11. Write them as plain digits."
            )
            raise _bad(column, problem, doubtful)
    digits = pc.replace_substring_regex(pc.replace_substring_regex(texts, _GROUPED, r"\1\2\3"), "[., ']", "")
    return pc.if_else(marked, digits, texts)


def _refuse_cut_digits(column: Column, texts: Texts) -> None:
    """A spreadsheet keeps 15 digits, and zeros for the rest. Six such zeros are a one in a million chance."""
    long = _matching(texts, "^[1-9][0-9]{15,}$")
    if long.any() and (long == _matching(texts, "^[1-9][0-9]{14}0+$")).all():
        lengths = pc.binary_length(pc.unique(texts.filter(long))).to_numpy()
        if (lengths - 15).sum() >= 6:
            advice = column.habits.options.advice("If these are the true ids, set 'id_pattern' to '(.+)'")
            problem = (
                "has only zeros after its 15th digit, as when a spreadsheet has rounded it. Export the "
                f"column again as text, from the system that it came from. {advice}"
            )
            raise _bad(column, problem.strip(), long)


def _as_numbers(columns: list[Column], parts: list[Texts]) -> Texts:
    return _joined([_without_marks(column, texts) for column, texts in zip(columns, parts, strict=True)])


def _by_pattern(columns: list[Column], parts: list[Texts], pattern: str) -> Texts:
    first, texts, whole = columns[0], _joined(parts), f"^(?:{pattern})$"
    try:
        fits, ids = _matching(texts, whole), pc.replace_substring_regex(texts, whole, r"\1")
    except pa.ArrowInvalid as error:
        problem = "its 'id_pattern' must do without look-arounds and back-references."
        raise bad_data(first.dataset, problem, str(error), "bad_ids") from None
    fits &= pc.not_equal(ids, "").to_numpy()
    if fits.all():
        return ids
    if first.habits.unrelated_rows:  # A request may also give the id itself.
        return pc.if_else(fits, ids, _as_numbers(columns, [pc.if_else(fits, "0", part) for part in parts]))
    problem = (
        f"does not fit 'id_pattern' in {(~fits).sum()} rows. The pattern must match the whole cell, and its "
        "group is the id. Correct the rows or the pattern."
    )
    raise _bad(first, problem, ~fits)


def _joined(parts: list[Texts]) -> Texts:
    if len(parts) == 1:
        return parts[0]
    escaped = [pc.replace_substring_regex(part, r"([|\\])", r"\\\1") for part in parts]
    return pc.binary_join_element_wise(*escaped, pa.scalar("|", pa.large_string()))


def _matching(texts: Texts, pattern: str) -> NDArray[np.bool_]:
    return np.array(pc.match_substring_regex(texts, pattern), bool)


def _rounded(column: Column, faulty: NDArray[np.bool_]) -> InputError:
    problem = (
        "was stored as a floating-point number, so digits may be lost. Export the column again as text, from "
        "the system that it came from."
    )
    return _bad(column, problem, faulty)


def _bad(column: Column, problem: str, faulty: NDArray[np.bool_]) -> InputError:
    return bad_data(column.dataset, f"the id '{column.name}' {problem}", column.where(faulty), "bad_ids")
