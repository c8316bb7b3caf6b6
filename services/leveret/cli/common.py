"""The options and output that commands share.

Command modules import everything heavy inside their functions, so that `leveret --help` is instant.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from leveret.text import printable
from leveret_core.errors import InputError

DEFAULT_HOME = Path(".leveret")


def _unless_home_is_typed(context: typer.Context, site: Path | None) -> Path | None:
    """Whoever types --home means embedded state, even with LEVERET_SITE set."""
    sources = (context.get_parameter_source(name) for name in ("home", "site"))
    home_typed, site_typed = (source is not None and source.name == "COMMANDLINE" for source in sources)
    if home_typed and site_typed:
        raise InputError("bad_option", "Give --home for embedded state or --site for a federation, not both.")
    return None if home_typed else site


Home = Annotated[
    Path, typer.Option("--home", envvar="LEVERET_HOME", metavar="DIR", is_eager=True, help="Embedded state.")
]
_SITE = typer.Option(
    "--site",
    envvar="LEVERET_SITE",
    metavar="FILE",
    callback=_unless_home_is_typed,
    help="A federation member's site file.",
)
SiteFile = Annotated[Path, _SITE]
OptionalSite = Annotated[Path | None, _SITE]
Data = Annotated[
    Path | None,
    typer.Option(
        "--data",
        exists=True,
        file_okay=False,
        metavar="DIR",
        help="The folder in which a dataset's name is a file's stem.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="name, name/3 or name@alias.")]


def group(description: str) -> typer.Typer:
    return typer.Typer(help=description, no_args_is_help=True, rich_markup_mode=None)


def say(text: object) -> None:
    print(printable(text), flush=True)


def tell(text: object) -> None:
    """Progress and complaints, on standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def say_json(value: Any) -> None:
    print(json.dumps(value, indent=2), flush=True)


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip())


def cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.4g}" if isinstance(value, float) else str(value).replace("\n", " ")
