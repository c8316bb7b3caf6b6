"""The `leveret` command."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from leveret.cli import (
    converter,
    fate,
    federation,
    jobs,
    models,
    repair,
    running,
    scoring,
    serve,
    services,
    ui,
    validation,
)
from leveret.cli.common import OptionalSite, say, say_json, tell
from leveret_core.errors import InputError, LeveretError

app = typer.Typer(
    name="leveret",
    help="Federated learning: organisations train one model while their rows stay at home.\n\n"
    "Commands work on embedded state in --home, or on a real federation when given a member's --site. "
    "Start with `leveret demo`.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_FOR_USERS = running, scoring, validation, serve, jobs, models
for commands in (*_FOR_USERS, federation, repair, services, ui, converter, fate):
    commands.register(app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"leveret {version('leveret')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    home: Annotated[Path | None, typer.Option(metavar="DIR", is_eager=True, help="Embedded state.")] = None,
    site: OptionalSite = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the release.")
    ] = False,
) -> None:
    if home is not None:
        os.environ["LEVERET_HOME"] = str(home)
        os.environ.pop("LEVERET_SITE", None)
    if site is not None:
        os.environ["LEVERET_SITE"] = str(site)


def main() -> None:
    # Searching the libraries' objects for garbage, as they load and at exit, is a third of a short command.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="leveret")
    except LeveretError as error:
        _complain(error)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        _complain(InputError("file_error", f"{where}{error.strerror or type(error).__name__}."))


def _complain(error: LeveretError) -> None:
    tell(f"Error: {error.message}" + (f"\n{error.detail}" if error.detail else ""))
    if "--json" in sys.argv:
        say_json({"error": {"code": error.code, "party": error.party, "message": error.message}})
    sys.exit(error.exit_status)
