"""Where a site keeps a dataset and how it is read. Site files import this, so it stays light."""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from leveret_core.errors import InputError
from leveret_core.plain import Settings

Loader = Literal["table", "image", "text", "custom"]
Side = Annotated[int, Field(ge=1, le=8192)]

_TABLE_ENDINGS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")


class Source(Settings):
    """A dataset's path and reading options. A bare path is a source with no options."""

    path: Path
    loader: Loader = "table"
    publish: bool = False

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    text_columns: list[str] = Field(default_factory=list)

    resize: tuple[Side, Side] | None = None
    center_crop: tuple[Side, Side] | None = None
    grayscale: bool = False

    tokenizer: str | None = None
    text_column: str = "text"
    max_length: Side = 128
    padding_side: Literal["left", "right"] = "right"
    pad_token: str | None = None

    module: str | None = None
    class_name: str | None = None
    param: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_bare_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str | Path) else given

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError("is not a known encoding; examples are utf-8, cp1252, gbk and utf-16") from None
        return encoding

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator in ("tab", "\\t"):
            return "\t"
        if separator is not None and (
            len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0'
        ):
            raise ValueError("must be one character, such as ';', or the word tab")
        return separator

    @model_validator(mode="after")
    def _options_fit_the_loader(self) -> Self:
        if (self.loader == "text") != (self.tokenizer is not None):
            raise ValueError("'loader: text' and 'tokenizer' must be set together")
        if {self.module is not None, self.class_name is not None} != {self.loader == "custom"}:
            raise ValueError("'loader: custom', 'module' and 'class_name' must be set together")
        return self

    @property
    def kind(self) -> Loader:
        """The loader that reads this source: a folder holds images unless `loader` says otherwise."""
        return "image" if self.loader == "table" and self.path.is_dir() else self.loader


def find_source(name: str, folder: Path) -> Source | None:
    """The file with this stem, or the sub-folder with this name. A name is never used as a path."""
    paths = _candidates(folder).get(name, [])
    if len(paths) > 1:
        raise InputError(
            "ambiguous_dataset",
            f"More than one file is named '{name}' in the data folder. Rename or remove all but one.",
            detail=", ".join(map(str, paths)),
        )
    return _source(paths[0]) if paths else None


def list_sources(folder: Path) -> dict[str, Source]:
    """Every dataset in a folder, by name, leaving out names that `find_source` refuses."""
    return {name: _source(paths[0]) for name, paths in _candidates(folder).items() if len(paths) == 1}


def fingerprint(source: Source) -> str:
    """SHA-256 of the content and the reading options. Moving or publishing a dataset doesn't change it."""
    options = source.model_dump(mode="json", exclude={"path", "publish", "loader"}, exclude_defaults=True)
    digest = hashlib.sha256(json.dumps([source.kind, options], sort_keys=True).encode())
    try:
        for path in visible_files(source.path) if source.path.is_dir() else [source.path]:
            digest.update(json.dumps(path.relative_to(source.path).as_posix()).encode())
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    except OSError as error:
        message = "A dataset is missing or cannot be opened. Check its path and permissions."
        raise InputError("unreadable_dataset", message, detail=str(error)) from None
    return digest.hexdigest()


def visible_files(folder: Path) -> list[Path]:
    """The files under a folder, in order, without hidden ones."""
    found = []
    for path in _visible(folder):
        found += visible_files(path) if path.is_dir() else [path]
    return found


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$", "__")))


def _candidates(folder: Path) -> dict[str, list[Path]]:
    try:
        paths = _visible(Path(folder))
    except OSError as error:
        message = "The data folder is missing or cannot be opened. Check its path and permissions."
        raise InputError("unreadable_dataset", message, detail=str(error)) from None
    found = defaultdict(list)
    for path in paths:
        if path.is_dir():
            found[path.name].append(path)
        elif ending := next(
            (ending for ending in _TABLE_ENDINGS if path.name.lower().endswith(ending)), None
        ):
            found[path.name[: -len(ending)]].append(path)
    return found


def _source(path: Path) -> Source:
    return Source(path=path, loader="image" if path.is_dir() else "table")
