"""CSV and its relatives: the first lines show the layout, and Arrow reads the rest.

Columns whose first lines are plain numbers are parsed straight into floats, which is the fast and lean
path. If a later cell breaks that, the file is read again as text, where the cell can be explained.
"""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.csv as arrow_csv

from leveret_core.data.dataset import bad_data
from leveret_core.data.names import column_key
from leveret_core.data.numbers import decimal_mark
from leveret_core.data.source import Source
from leveret_core.errors import InputError

SAMPLE_ROWS = 100

_SAMPLE_CHARACTERS = 1 << 20
_PLAIN_NUMBER = re.compile(r"(-?\d+\.?\d*([eE][-+]?\d+)?)?")
_PLAIN_GAPS = ["", "NA", "N/A", "NULL", "null"]


def read_delimited(
    source: Source, name: str, id_columns: list[str], as_text: Collection[str], header_only: bool
) -> tuple[list[str], list[pa.ChunkedArray], str | None]:
    """The header, the columns and the decimal mark."""
    lines = _first_lines(source, name)
    separator = source.separator or _separator(lines, id_columns)
    sample = _parse(lines, separator)
    start = header_row(list(sample.values()), id_columns, name)
    header_end = list(sample)[start]
    names, *rows = list(sample.values())[start:]
    # A separator may end the header alone, or every row but the header.
    named = max(index for index, cell in enumerate(names) if cell.strip()) + 1
    width = max(named, _usual_width(rows))
    names = (names + [""] * width)[:width]
    decimal = source.decimal or decimal_mark(rows, None if separator == ";" else ".")
    if header_only:
        return names, [pa.chunked_array([], pa.string()) for _ in names], decimal

    spelled = {"", *map(column_key, [*id_columns, *as_text])}
    whole = [row for row in rows if len(row) == width]
    numeric = [
        decimal == "."
        and column_key(column) not in spelled
        and all(row[index] in _PLAIN_GAPS or _PLAIN_NUMBER.fullmatch(row[index]) for row in whole)
        for index, column in enumerate(names)
    ]
    try:
        try:
            columns = _read(source, name, separator, header_end, numeric)
        except pa.ArrowInvalid:
            columns = _read(source, name, separator, header_end, [False] * width)
    except (pa.ArrowInvalid, UnicodeError) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise _undecodable(source, name) from None
        if "Empty CSV" in str(error) or "Could not skip" in str(error):
            raise bad_data(name, "it has no rows.", code="empty_dataset") from None
        raise _unclosed_quote(name, str(error)) from None
    # A quote left open in the last column swallows every later row without upsetting the parser.
    last = columns[-1][-1].as_py() if len(columns[-1]) else None
    if isinstance(last, str) and last.count(separator) >= width - 1 and re.search("[\r\n]", last):
        raise _unclosed_quote(name, f"It opens in data row {len(columns[-1])}.")
    return names, columns, decimal


def header_row(rows: list[list[str]], id_columns: list[str], name: str) -> int:
    """Which of these non-empty rows is the header. Those above it are titles and notes."""
    if not rows:
        raise bad_data(name, "its file is empty.", code="empty_dataset")
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    wide = [index for index, count in enumerate(filled) if 2 * count > max(filled)]
    # Further down, a row with numbers is data that happens to hold the id's name, such as the state ID.
    naming = [
        index
        for index, row in enumerate(rows)
        if names_the_id(row, id_columns)
        and (index <= wide[0] or not any(cell and _PLAIN_NUMBER.fullmatch(cell) for cell in row))
    ]
    return next((index for index in wide if index in naming), (naming or wide)[0])


def names_the_id(row: list[str], id_columns: list[str]) -> bool:
    return bool(id_columns) and {*map(column_key, id_columns)} <= {*map(column_key, row)}


def _first_lines(source: Source, name: str) -> list[str]:
    lines: list[str] = []
    size = 0
    try:
        with io.TextIOWrapper(pa.input_stream(source.path), source.encoding, newline="") as text:
            for line in islice(iter(lambda: text.readline(_SAMPLE_CHARACTERS), ""), SAMPLE_ROWS):
                lines.append(line if lines else line.removeprefix("\ufeff"))
                if (size := size + len(line)) >= _SAMPLE_CHARACTERS:
                    break
    except UnicodeError:
        raise _undecodable(source, name) from None
    if lines and "\0" in lines[0]:
        raise _undecodable(source, name)
    return lines


def _parse(lines: list[str], separator: str) -> dict[int, list[str]]:
    """The non-empty rows, by the number of the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    rows = {}
    try:
        for row in reader:
            if any(cell.strip() for cell in row):
                rows[reader.line_num] = row
    except csv.Error:
        pass  # A cell too long for this parser ends the sample. Arrow still reads it.
    return rows


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _separator(lines: list[str], id_columns: list[str]) -> str:
    """The one that shows the id in a header, and then the one that splits most lines alike."""

    def merit(separator: str) -> tuple[bool, int, bool]:
        rows = list(_parse(lines, separator).values())
        widths = Counter(len(row) for row in rows if len(row) > 1)
        alike = max(widths.values(), default=0)
        shows_the_id = any(len(row) > 1 and names_the_id(row, id_columns) for row in rows)
        return shows_the_id, alike, not alike and separator == ","

    return max("\t;|,", key=merit)


def _read(source: Source, name: str, separator: str, skip: int, numeric: list[bool]) -> list[pa.ChunkedArray]:
    ragged = []

    def on_ragged_row(row: Any) -> str:
        text = row.text.strip(separator + ' \t\r\n"\x1a')
        if not text or (text.startswith("#") and row.actual_columns == 1):
            return "skip"
        ragged.append(row)
        return "error"

    types = {str(index): pa.float64() if plain else pa.string() for index, plain in enumerate(numeric)}
    try:
        table = arrow_csv.read_csv(
            source.path,
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=4 << 20,
                skip_rows=skip,
                column_names=list(types),
                encoding=source.encoding,
            ),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged_row
            ),
            arrow_csv.ConvertOptions(column_types=types, null_values=_PLAIN_GAPS),
            # Arrow's own pool would keep each column's memory after the column is converted and dropped.
            memory_pool=pa.system_memory_pool(),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        problem = (
            f"a row has {row.actual_columns} cells where the table has {row.expected_columns}. Look for "
            "a cut-off row, a note below the table, an unclosed quote, or an unquoted separator."
        )
        raise bad_data(name, problem, f"Row {row.number} of the file: {row.text[:200]!r}.") from None
    return list(table.columns)


def _undecodable(source: Source, name: str) -> InputError:
    problem = (
        f"its file is not {source.encoding} text. Save it as UTF-8, or set 'encoding' for this dataset in "
        "the site file, for example cp1252, gbk or utf-16."
    )
    return bad_data(name, problem, str(source.path), "bad_encoding")


def _unclosed_quote(name: str, detail: str) -> InputError:
    return bad_data(
        name, "its file cannot be split into rows. Look for a quote that is never closed.", detail
    )
