"""Evaluations, drift checks and reports that the user starts from the pages.

One runs at a time, on a thread. The newest of each kind for a version is kept until the command ends.
"""

from __future__ import annotations

import secrets
import threading
import time
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from leveret.client.workspace import Summary, Watcher, Workspace
from leveret.ui.guard import problem_of
from leveret_core.jobs.names import DatasetName, PartyName
from leveret_registry.api.common import Body
from leveret_registry.problems import Problem

Kind = Literal["evaluation", "drift", "report"]
Check = dict[str, Any]


class Wanted(Body):
    datasets: DatasetName | dict[PartyName, DatasetName] | None = None
    """A report without any shows the evaluation that training kept."""
    against: list[str] = Field([], max_length=5)
    segment: str | None = Field(None, max_length=500)
    held_out: bool = False


class Checks:
    def __init__(self, space: Workspace, folder: Path) -> None:
        self._space, self._folder = space, folder
        self._newest: dict[tuple[str, Kind], Check] = {}
        self._turn = threading.Lock()

    def newest(self, model: str, kind: Kind) -> Check | None:
        return self._newest.get((model, kind))

    def report_file(self, key: str) -> Path:
        return self._folder / f"report-{key}.html"

    def start(self, model: str, kind: Kind, wanted: Wanted) -> Check:
        if wanted.datasets is None and kind != "report":
            raise Problem(422, "bad_datasets", "Name the rows to use: each party's dataset.")
        check = {"kind": kind, "state": "running", "asked": wanted.model_dump(), "at": time.time()}
        with self._turn:
            for (other, what), one in self._newest.items():
                if one["state"] == "running":
                    end = f", or end it with `leveret jobs cancel {one['job']}`" if "job" in one else ""
                    raise Problem(
                        409, "busy", f"The {what} of {other} is still being made. Wait for it{end}."
                    )
            self._newest[model, kind] = check
        threading.Thread(
            target=self._run, args=(model, kind, wanted, check), name="check", daemon=True
        ).start()
        return check

    def _run(self, model: str, kind: Kind, wanted: Wanted, check: Check) -> None:
        def watch(summary: Summary) -> None:
            self._newest[model, kind] = check | {key: summary[key] for key in ("job", "waiting")}

        try:
            ending = {"state": "succeeded", "result": self._result(model, kind, wanted, watch)}
        except Exception as error:
            ending = {"state": "failed", "error": problem_of(error).message}
        self._newest[model, kind] = check | ending

    def _result(self, model: str, kind: Kind, wanted: Wanted, watch: Watcher) -> dict[str, Any]:
        # These bring pandas and matplotlib, which the other pages do without.
        from leveret.client import drifting, evaluating

        asked = evaluating.Asked(tuple(wanted.against), wanted.segment, held_out=wanted.held_out)
        if kind == "report":
            from leveret.report import write_report

            key = secrets.token_hex(32)
            write_report(self._space, model, self.report_file(key), wanted.datasets, asked, watch)
            return {"address": f"reports/{key}"}
        assert wanted.datasets is not None
        if kind == "drift":
            return drifting.drift(self._space, model, wanted.datasets, drifting.THRESHOLD, watch)
        return evaluating.evaluate(self._space, model, wanted.datasets, asked, watch)
