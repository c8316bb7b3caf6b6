"""`demo`, `run`, `check`, `profile` and `schema`."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from leveret.cli.common import DEFAULT_HOME, Data, Home, Json, OptionalSite, say, say_json, tell
from leveret.cli.render import conclude, say_errors, say_fields
from leveret.text import duration, size
from leveret_core.errors import InputError

if TYPE_CHECKING:
    from leveret_core.jobs.orders import Kind

JobFile = Annotated[Path, typer.Argument(metavar="JOB", help="A YAML or JSON job file.")]


def register(app: typer.Typer) -> None:
    for command in (demo, run, check, profile, schema):
        app.command()(command)


def demo(home: Home = DEFAULT_HOME, as_json: Json = False) -> None:
    """Train on bundled real data, and show the result."""
    from leveret.stack.demo import ALGORITHM, write_demo

    _warm_up(ALGORITHM)
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    job = write_demo(home / "demo")
    tell(
        "A clinic holds the diagnosis of 569 patients and 5 measurements; a lab holds 25 more.\n"
        "They now train one network under encryption. Neither hands over a row.\n"
    )
    summary = _run(job, "train", home, None, job.parent)
    conclude(summary, as_json)
    together, alone = summary["metrics"]["validate"]["auc"], summary["baseline"]["validate"]["auc"]
    where = f"--data {shlex.quote(str(job.parent))}"
    where += "" if home == DEFAULT_HOME else f" --home {shlex.quote(str(home))}"
    (tell if as_json else say)(
        f"\nOn held-out patients the clinic alone reaches an AUC of {alone:.3f}; "
        f"with the lab, {together:.3f}.\n\n"
        f"Next, score rows with the model, or edit the job and run it again:\n"
        f"  leveret predict demo --dataset clinic=clinic --dataset lab=lab {where} --out scores.csv\n"
        f"  leveret run {shlex.quote(str(job))} {where}"
    )


def run(
    job: JobFile,
    data: Data = None,
    detach: Annotated[
        bool, typer.Option("--detach", help="With --site: print the job's id and return.")
    ] = False,
    job_id: Annotated[
        str | None, typer.Option("--id", help="The job's id. The same id runs only once.")
    ] = None,
    home: Home = DEFAULT_HOME,
    site: OptionalSite = None,
    as_json: Json = False,
) -> None:
    """Run a job to its end. Ctrl-C cancels it."""
    if not detach:
        conclude(_run(job, "train", home, site, data, job_id), as_json)
        return
    if site is None:
        raise InputError("bad_option", "--detach needs --site: an embedded job ends with its command.")
    _refuse_data_with_site(site, data)
    from leveret.client.workspace import Federation
    from leveret_core.jobs.parse import read_job

    parsed = read_job(job)
    with Federation(site) as federation:
        queued = federation.submit(parsed, federation.request(parsed, job_id=job_id))
    if as_json:
        say_json({"job": queued, "state": "queued"})
    else:
        say(queued)


def check(
    job: JobFile,
    data: Data = None,
    home: Home = DEFAULT_HOME,
    site: OptionalSite = None,
    as_json: Json = False,
) -> None:
    """Have every party check its side of a job, and estimate its cost."""
    summary = _run(job, "check", home, site, data)
    if as_json:
        conclude(summary, as_json)
    elif summary["state"] != "succeeded":
        say_errors(summary)
        raise typer.Exit(1)
    else:
        estimate = summary["estimate"]
        say(f"{', '.join(summary['parties'])}: nothing is wrong.")
        if estimate:
            say_fields(
                {
                    "rows": f"{summary['rows']:,}",
                    "steps": f"up to {estimate['steps']:,}",
                    "time": f"about {duration(estimate['seconds'])}",
                    "traffic": f"about {size(estimate['bytes'])}",
                }
            )
        else:
            say("No epsilon was spent, so there is no row count to estimate the cost from.")
        for warning in summary["warnings"]:
            tell(f"Warning: {warning}")


def profile(
    job: JobFile,
    data: Data = None,
    bins: Annotated[bool, typer.Option("--bins", help="Also show each column's bins.")] = False,
    home: Home = DEFAULT_HOME,
    site: OptionalSite = None,
    as_json: Json = False,
) -> None:
    """Rank each party's columns by what they say of the label, without training."""
    conclude(_run(job, "profile", home, site, data), as_json, bins)


def schema(_: Json = False) -> None:
    """Print the JSON Schema of job files, for editors."""
    from leveret_core.jobs.parse import job_schema

    say_json(job_schema())


def _warm_up(algorithm: str, private: bool = False) -> None:
    """Have an embedded job's libraries imported while the rest starts."""
    from leveret.party.forking import fork_servers

    fork_servers().start_for(algorithm, private)


def _run(
    path: Path, kind: Kind, home: Path, site: Path | None, data: Path | None, job_id: str | None = None
) -> dict[str, Any]:
    _refuse_data_with_site(site, data)
    from leveret_core.jobs.parse import read_job

    job = read_job(path)
    if site is None:
        if data is None:
            raise InputError("bad_option", "Give --data DIR, the folder with the datasets, or --site FILE.")
        _warm_up(job.algorithm, bool(job.private))
        sys.path.append(str(Path.cwd()))  # so that the job finds the user's own modules
    from leveret.client.profiles import with_profile
    from leveret.client.progress import ProgressDisplay
    from leveret.stack.workspaces import workspace

    with workspace(home, site, data) as space, ProgressDisplay() as display:
        return with_profile(space, space.run(job, space.request(job, kind, job_id), display))


def _refuse_data_with_site(site: Path | None, data: Path | None) -> None:
    if site and data:
        raise InputError(
            "bad_option", "--data is for embedded runs. With --site, each party reads its own datasets."
        )
