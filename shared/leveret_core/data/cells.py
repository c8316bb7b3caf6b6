"""A table's cells before they are interpreted, from a file, a frame or a list of rows.

Cells stay in Arrow arrays: as text, unless their source already gives them a type.
"""

from __future__ import annotations

import math
import re
import zipfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
import pyarrow as pa

from leveret_core import limits
from leveret_core.data.dataset import bad_data
from leveret_core.data.delimited import SAMPLE_ROWS, header_row, names_the_id, read_delimited
from leveret_core.data.names import column_key, tidy
from leveret_core.data.numbers import decimal_mark
from leveret_core.data.source import Source

_UNNAMED = re.compile(r"Unnamed: \d+")


@dataclass
class Cells:
    """`decimal` and `date_order` settle spellings that could be read two ways. None leaves them open."""

    names: list[str]
    columns: list[pa.ChunkedArray]
    decimal: str | None = "."
    date_order: str | None = None
    skip_empty_rows: bool = True

    def __post_init__(self) -> None:
        self.names = ["" if _UNNAMED.fullmatch(name) else tidy(name) for name in self.names]


def read_cells(
    source: Source,
    name: str,
    id_columns: list[str],
    as_text: Collection[str] = (),
    *,
    header_only: bool = False,
) -> Cells:
    """A file's cells. `id_columns` help to find the header; columns in `as_text` keep their spelling."""
    suffix = source.path.suffix.lower()
    decimal: str | None = source.decimal
    try:
        if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".zip"):
            raise bad_data(name, f"{suffix} files are not read. Save the table as CSV, Parquet or xlsx.")
        if suffix in (".parquet", ".pq"):
            names, columns = _read_parquet(source, name, header_only)
        elif suffix in (".xlsx", ".xlsm"):
            names, columns, decimal = _read_workbook(source, name, id_columns, header_only)
        else:
            names, columns, decimal = read_delimited(source, name, id_columns, as_text, header_only)
    except OSError as error:
        problem = "its file is missing, damaged or cannot be opened. Check its path and permissions."
        raise bad_data(name, problem, f"{source.path}: {error}", "unreadable_dataset") from None
    return Cells(names, columns, decimal, source.date_order)


def frame_cells(frame: pd.DataFrame, id_columns: list[str]) -> Cells:
    """A frame's cells. Its index counts as a column when the id names it."""
    indexed = {column_key(str(level)) for level in frame.index.names if level is not None}
    if indexed & ({*map(column_key, id_columns)} - {column_key(str(name)) for name in frame.columns}):
        frame = frame.reset_index()
    columns = []
    for _, column in frame.items():
        if column.dtype == object:
            columns.append(_texts(column.where(column.notna(), None)))
        else:
            columns.append(pa.table({"cells": column})["cells"])
    return Cells([str(name) for name in frame.columns], columns)


def row_cells(rows: list[dict[str, Any]]) -> Cells:
    """The cells of JSON-like rows. A key that some rows lack is a gap in those rows."""
    names = {key: column_key(str(key)) for row in rows for key in row}
    keyed: list[Mapping[str, Any]] = [{names[key]: value for key, value in row.items()} for row in rows]
    spelling = {key: str(name) for name, key in reversed(names.items())}
    order = list(dict.fromkeys(names.values()))
    columns = [_texts(row.get(key) for row in keyed) for key in order]
    return Cells([spelling[key] for key in order], columns, skip_empty_rows=False)


def _texts(values: Iterable[Any]) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array([_text(value) for value in values], pa.string())])


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float | np.floating):
        # Floats this large have lost digits. The exponent is what makes them unacceptable as ids.
        return "" if math.isnan(value) else f"{value:.17e}" if math.fabs(value) >= 1e15 else str(value)
    return str(value).encode(errors="replace").decode()


def _read_parquet(source: Source, name: str, header_only: bool) -> tuple[list[str], list[pa.ChunkedArray]]:
    import pyarrow.parquet as parquet

    try:
        with parquet.ParquetFile(source.path) as file:
            table = file.schema_arrow.empty_table() if header_only else _by_columns(file)
    except pa.ArrowException as error:
        raise bad_data(name, "its file is not valid Parquet. Export it again.", str(error)) from None
    table = table.drop_columns(
        [column for column in table.column_names if column.startswith("__index_level_")]
    )
    return table.column_names, table.columns


def _by_columns(file: Any) -> pa.Table:
    """Reading all columns at once would hold each one's buffers too, which triples a wide table."""
    names = file.schema_arrow.names
    return pa.Table.from_arrays([file.reader.read_column(place) for place in range(len(names))], names)


def _read_workbook(
    source: Source, name: str, id_columns: list[str], header_only: bool
) -> tuple[list[str], list[pa.ChunkedArray], str | None]:
    import openpyxl

    try:
        with source.path.open("rb") as file:
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > limits.WORKBOOK_BYTES:
                problem = (
                    f"its workbook unpacks to over {limits.WORKBOOK_BYTES // limits.MIB} MiB. Save it as CSV."
                )
                raise bad_data(name, problem, code="too_large")
            sheet = _choose_sheet(
                openpyxl.load_workbook(file, read_only=True, data_only=True), source, name, id_columns
            )
            rows = list(islice(_sheet_rows(sheet), SAMPLE_ROWS if header_only else None))
    except (zipfile.BadZipFile, KeyError, ValueError, ParseError) as error:
        problem = "its file is not a valid xlsx workbook. Save it again, without a password."
        raise bad_data(name, problem, str(error)) from None
    rows = rows[header_row(rows[:SAMPLE_ROWS], id_columns, name) :]
    columns = list(zip_longest(*rows, fillvalue=""))
    cells = [pa.chunked_array([pa.array(column[1:], pa.string())]) for column in columns]
    return [column[0] for column in columns], cells, source.decimal or decimal_mark(rows[1:SAMPLE_ROWS], ".")


def _sheet_rows(sheet: Any) -> Iterable[list[str]]:
    sheet.reset_dimensions()
    for row in sheet.iter_rows():
        texts = [_sheet_text(cell) for cell in row]
        if any(text.strip() for text in texts):
            yield texts


def _sheet_text(cell: Any) -> str:
    if type(cell.value) is float and re.fullmatch(r"-?\d+\.\d{3}", str(cell.value)):
        return f"{cell.value}0"  # So that its point cannot be taken for a thousands mark.
    if type(cell.value) is not int:
        return _text(cell.value)
    if abs(cell.value) >= 1e15:
        return _text(float(cell.value))
    # A format such as 00000 is how a sheet keeps an id's leading zeros.
    return str(cell.value).zfill(0 if cell.number_format.strip("0") else len(cell.number_format))


def _choose_sheet(book: Any, source: Source, name: str, id_columns: list[str]) -> Any:
    if source.sheet is not None:
        sheets = [sheet for sheet in book.worksheets if column_key(sheet.title) == column_key(source.sheet)]
    else:
        starts = {
            sheet: list(islice(_sheet_rows(sheet), SAMPLE_ROWS))
            for sheet in book.worksheets
            if sheet.sheet_state == "visible"
        }
        tables = [sheet for sheet, rows in starts.items() if any(len(row) > 1 for row in rows)]
        with_id = [sheet for sheet in starts if any(names_the_id(row, id_columns) for row in starts[sheet])]
        sheets = with_id or tables or book.worksheets[:1]
    if len(sheets) != 1:
        cause = "several sheets with data" if sheets else "no sheet of that name"
        problem = f"its workbook has {cause}. Set 'sheet' for this dataset in the site file."
        raise bad_data(name, problem, f"Its sheets are: {', '.join(book.sheetnames)}.")
    return sheets[0]
