"""`import-fate`."""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from leveret.cli.common import Json, say, say_json
from leveret_core.errors import InputError


def register(app: typer.Typer) -> None:
    app.command("import-fate")(import_fate)


def import_fate(
    conf: Annotated[Path, typer.Argument(metavar="CONF", help="The job's conf file (DSL version 2).")],
    dsl: Annotated[Path, typer.Argument(metavar="DSL", help="Its DSL file.")],
    out: Annotated[Path, typer.Option("--out", metavar="JOB", help="The job file to write, YAML or JSON.")],
    name: Annotated[str | None, typer.Option(help="The model's name; by default from CONF's.")] = None,
    table: Annotated[
        list[str] | None,
        typer.Option(
            "--table", metavar="NAME=DATASET", help="Read a FATE table as this dataset. Repeatable."
        ),
    ] = None,
    testsuite: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A FATE testsuite, whose `data` maps tables to files.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Turn a FATE 1.x job into a job file, and list where it differs."""
    from leveret.fate.importer import translate
    from leveret.fate.tables import read_testsuite
    from leveret.fate.wiring import Wiring
    from leveret.pipeline.document import write_job
    from leveret_core.plain import read_file

    datasets = read_testsuite(testsuite) if testsuite else {}
    for pair in table or []:
        fate_name, _, dataset = pair.partition("=")
        if not (fate_name and dataset):
            raise InputError("bad_option", f"--table takes NAME=DATASET, not '{pair[:100]}'.")
        datasets = {key: stem for key, stem in datasets.items() if not key.endswith(f".{fate_name}")}
        datasets[fate_name] = dataset
    wiring = Wiring(read_file(conf, "The conf file"), read_file(dsl, "The DSL file"))
    imported = translate(wiring, name or _model_name(conf), datasets)
    paths = [out, *(out.with_stem(f"{out.stem}-{at + 1}") for at in range(1, len(imported.jobs)))]
    if {conf.resolve(), dsl.resolve()} & {path.resolve() for path in paths}:
        raise InputError("bad_option", "--out would overwrite CONF or DSL. Choose another file.")
    comments = [f"Imported from {conf.name}. It differs from FATE's job in these places:"]
    for path, each in zip(paths, imported.jobs, strict=True):
        write_job(each.job, path, comments + [f"- {note}" for note in imported.notes])
    if as_json:
        say_json({"jobs": list(map(str, paths)), "differences": imported.notes})
        return
    say("Differences from FATE:")
    for note in imported.notes:
        say(f"- {note}")
    say(f"\nWrote {', '.join(map(str, paths))}. To train embedded{', in this order' * (len(paths) > 1)}:")
    for path in paths:
        say(f"  leveret run {shlex.quote(str(path))} --data DIR")


def _model_name(conf: Path) -> str:
    stem = re.sub(r"[-_.]?conf$", "", conf.stem)
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", stem).strip("-_.")[:60] or "fate-job"
