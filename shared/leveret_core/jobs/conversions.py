"""What the registry and the converters say to each other.

The registry knows no framework. A converter announces its formats when it starts, and the registry then
puts a `ConversionRequest` in the converters' mailbox for each file that someone wants.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from leveret_core.algorithms import algorithm_named
from leveret_core.jobs.events import Record
from leveret_core.jobs.names import AlgorithmName, Name
from leveret_core.transport.bus import CONVERTER, REQUESTS, Address

MAILBOX = Address(CONVERTER, REQUESTS)

NATIVE = "native"
"""The bundle itself, which needs no converter."""

FormatName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]{0,39}$")]


class Format(Record):
    """A kind of file that a converter writes."""

    name: FormatName
    aliases: list[FormatName] = []
    """Other names for it, such as `torch` for `pytorch`."""
    filename: Name
    """Such as `sklearn.joblib`."""
    folder: bool = False
    """Whether `filename` is a folder. It travels as a zip in which every path starts with that folder."""
    algorithms: list[AlgorithmName]
    available: bool = True
    """False where the converter lacks a library. It is still asked, and answers with what to install."""

    @property
    def download_name(self) -> str:
        return f"{self.filename}.zip" if self.folder else self.filename


class Announcement(Record):
    """All the formats of a converter. The newest announcement replaces the one before."""

    version: Literal[1] = 1
    formats: list[Format] = Field(max_length=100)


class ConversionRequest(Record):
    """A wish for one version in one format, sent as plain JSON. It may come twice."""

    version: Literal[1] = 1
    name: Name
    number: int = Field(ge=1, lt=10**9)
    format: FormatName

    @property
    def model(self) -> str:
        return f"{self.name}/{self.number}"


def default_format(algorithm: str) -> str:
    return next(iter(algorithm_named(algorithm).exports), NATIVE)


def find_format(formats: Iterable[Format], name: str) -> Format | None:
    """The format with this name or alias, in any letter case."""
    wanted = name.strip().lower()
    return next((known for known in formats if wanted in (known.name, *known.aliases)), None)


def recipe_filename(format_name: str) -> str:
    """The name of the program that takes raw rows to a converted file."""
    return f"{format_name}_recipe.py"


def save_manifest(folder: Path, format_name: str, manifest: bytes | None) -> None:
    """Write a converted file's manifest and the recipe in it, or remove those of an earlier file."""
    recipe = json.loads(manifest).get("recipe") if manifest else None
    for name, content in ((manifest_filename, manifest), (recipe_filename, recipe and recipe.encode())):
        if content:
            (folder / name(format_name)).write_bytes(content)
        else:
            (folder / name(format_name)).unlink(missing_ok=True)


def recipe_notice(folder: Path, format_name: str, manifest: bytes | None) -> str | None:
    """What a user must be told of a file that cannot take raw rows by itself."""
    if not (steps := json.loads(manifest).get("outside") if manifest else None):
        return None
    return (
        f"The {format_name} file cannot {', or '.join(steps)}. To score raw rows as `leveret predict` does, "
        f"go through {folder / recipe_filename(format_name)}."
    )


def manifest_filename(format_name: str) -> str:
    """The name of the manifest that lies beside a converted file."""
    return f"{format_name}.manifest.json"
