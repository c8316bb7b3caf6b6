"""`leveret models`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from leveret.cli.common import (
    DEFAULT_HOME,
    Home,
    Json,
    Model,
    OptionalSite,
    group,
    say,
    say_json,
    say_table,
    tell,
)
from leveret.cli.control import withdraw, withdrawn
from leveret.cli.explanations import say_explanation
from leveret.cli.render import say_fields, say_metrics, say_participation, say_privacy, say_statement, when
from leveret.cli.validation import report
from leveret_core.errors import InputError


def register(app: typer.Typer) -> None:
    models = group("List, explain, report on, download, alias, withdraw and delete model versions.")
    models.command("list")(list_models)
    for command in (show, explain, report, download, alias, describe, withdraw, withdrawn, delete):
        models.command()(command)
    app.add_typer(models, name="models")


def list_models(
    name: Annotated[str | None, typer.Argument(help="List this model's versions.")] = None,
    home: Home = DEFAULT_HOME,
    site: OptionalSite = None,
    as_json: Json = False,
) -> None:
    """List models, or one model's versions."""
    from leveret.stack.workspaces import workspace

    with workspace(home, site) as space:
        listed = space.registry.model(name)["versions"] if name else space.registry.models()
    if as_json:
        say_json(listed)
    elif listed:
        versions = listed if name else [model["latest"] | {"aliases": model["aliases"]} for model in listed]
        say_table(
            ["model", "algorithm", "aliases", "created"],
            (
                [v["model"], v["algorithm"], ", ".join(v["aliases"]) or None, when(v["created_at"])]
                for v in versions
            ),
        )
    else:
        say("No models.")


def show(model: Model, home: Home = DEFAULT_HOME, site: OptionalSite = None, as_json: Json = False) -> None:
    """Show a version: its metrics, privacy and lineage."""
    from leveret.stack.workspaces import workspace

    with workspace(home, site) as space:
        version = space.registry.version(model)
    if as_json:
        say_json(version)
        return
    say_fields(
        {
            **{
                key: version[key]
                for key in ("model", "description", "algorithm", "task", "rows", "job", "parent")
            },
            "parties": ", ".join(f"{name} ({role})" for name, role in version["parties"].items()),
            "aliases": ", ".join(version["aliases"]),
            "tags": ", ".join(f"{key}={value}" for key, value in version["tags"].items()),
            "created": when(version["created_at"]),
        }
    )
    say_participation(version["lineage"].get("participation"))
    say_metrics(version["metrics"])
    say_statement(version["statement"])
    say_privacy(version["privacy"].get("differential_privacy"))
    for warning in version["warnings"]:
        tell(f"Warning: {warning}")


def explain(
    model: Model,
    points: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", dir_okay=False, help="Write a scorecard's points for your columns."),
    ] = None,
    home: Home = DEFAULT_HOME,
    site: OptionalSite = None,
    as_json: Json = False,
) -> None:
    """Show each column's coefficient, points or importance, as far as your part of the model tells."""
    from leveret.client import explaining
    from leveret.stack.workspaces import workspace

    if site is None:
        sys.path.append(str(Path.cwd()))  # so that a network finds the user's own modules
    with workspace(home, site) as space:
        explanation = explaining.explain(space, model)
    if points:
        points.write_bytes(explaining.points_csv(explanation))
    (say_json if as_json else say_explanation)(explanation)
    if points:
        tell(f"Wrote {explanation['model']}'s points to {points}.")


def download(
    model: Model,
    out: Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="The folder to write into.")],
    format: Annotated[
        str | None,
        typer.Option(
            metavar="F", help="sklearn, pytorch, lightgbm, tensorflow, onnx or native; by default its own."
        ),
    ] = None,
    home: Home = DEFAULT_HOME,
    site: OptionalSite = None,
    as_json: Json = False,
) -> None:
    """Write a version to a folder, converted if need be."""
    from leveret.client import models
    from leveret.stack.workspaces import workspace

    warnings: list[str] = []
    with workspace(home, site) as space:
        pinned = space.registry.version(model)["model"]
        paths = [str(path) for path in models.download(space, pinned, format, out, warnings.append)]
    if as_json:
        say_json({"model": pinned, "files": paths, "warnings": warnings})
    else:
        say("\n".join(paths))
        for warning in warnings:
            tell(f"Warning: {warning}")


def alias(
    model: Model,
    name: Annotated[str, typer.Argument(metavar="ALIAS", help="Such as champion.")],
    remove: Annotated[bool, typer.Option("--remove", help="Remove the alias instead.")] = False,
    home: Home = DEFAULT_HOME,
    site: OptionalSite = None,
    as_json: Json = False,
) -> None:
    """Point an alias at a version."""
    from leveret.stack.workspaces import workspace
    from leveret_core.jobs.names import ModelRef

    model_name = ModelRef.parse(model).name
    with workspace(home, site) as space:
        if remove:
            space.registry_as_owner(model).remove_alias(model_name, name)
        moved = (
            {"alias": name, "version": None}
            if remove
            else space.registry_as_owner(model).set_alias(model, name)
        )
    if as_json:
        say_json(moved)
    else:
        say(f"{model_name}@{name} is " + ("removed." if remove else f"now {model_name}/{moved['version']}."))


def describe(
    model: Model,
    text: Annotated[str | None, typer.Argument(metavar="[DESCRIPTION]")] = None,
    tag: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Set a tag; KEY= removes it.")
    ] = None,
    home: Home = DEFAULT_HOME,
    site: OptionalSite = None,
    as_json: Json = False,
) -> None:
    """Set a version's description or tags."""
    from leveret.stack.workspaces import workspace

    if (text is None and not tag) or any("=" not in pair for pair in tag or []):
        raise InputError("bad_option", "Give a description, or tags as --tag KEY=VALUE.")
    tags = {key: value or None for key, value in (pair.split("=", 1) for pair in tag or [])}
    with workspace(home, site) as space:
        version = space.registry_as_owner(model).describe(model, text, tags)
    if as_json:
        say_json(version)
    else:
        say(f"Updated {version['model']}.")


def delete(
    model: Annotated[str, typer.Argument(metavar="NAME/VERSION")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    home: Home = DEFAULT_HOME,
    site: OptionalSite = None,
    as_json: Json = False,
) -> None:
    """Delete a version for good."""
    from leveret.stack.workspaces import workspace
    from leveret_core.jobs.names import ModelRef

    if not ModelRef.parse(model).version.isdigit():
        raise InputError("bad_model", "Name the version to delete by its number, as in name/3.")
    if not yes:
        typer.confirm(f"Delete {model} for good?", abort=True, err=True)
    with workspace(home, site) as space:
        space.registry_as_owner(model).delete_version(model)
    if as_json:
        say_json({"deleted": model})
    else:
        say(f"Deleted {model}.")
