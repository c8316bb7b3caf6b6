"""From FATE's tables to the names of datasets."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath

from pydantic import BaseModel

from leveret.pipeline.uploads import Table
from leveret_core.plain import read_file, validate


class _Upload(BaseModel):
    file: str
    table_name: str
    namespace: str


class _Testsuite(BaseModel):
    data: list[_Upload]


def read_testsuite(path: Path) -> dict[str, str]:
    """The stem of each table's file, by `namespace.name`."""
    suite = validate(_Testsuite, read_file(path, "The testsuite"), "The testsuite", "bad_fate_job")
    return {
        f"{one.namespace}.{one.table_name}": re.sub(r"\.\w+(\.gz)?$", "", PurePosixPath(one.file).name)
        for one in suite.data
    }


def dataset_names(tables: Collection[Table], chosen: Mapping[str, str]) -> dict[Table, str]:
    """A table keeps its name, with its namespace only if that alone tells it from another.

    `chosen` gives other names, by `namespace.name` or by name.
    """
    names = {}
    for table in tables:
        full = ".".join(table)
        ambiguous = any(other.name == table.name and other != table for other in tables)
        names[table] = chosen.get(full) or chosen.get(table.name) or (full if ambiguous else table.name)
    return names
