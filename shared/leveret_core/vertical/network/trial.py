"""`check`: all that training does before its first step, then a few timed steps on blank rows.

The trial's inputs are zeros and its labels are all the same, so no party learns anything about a real row.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leveret_core.data.dataset import Dataset, Rows
from leveret_core.runtime.context import Context
from leveret_core.vertical.blame import located
from leveret_core.vertical.costs import cost, total_bytes
from leveret_core.vertical.network.guest import Guest
from leveret_core.vertical.network.host import Host
from leveret_core.vertical.network.inputs import BatchedRun
from leveret_core.vertical.network.job import HeteroNNJob
from leveret_core.vertical.network.selection import kept_share
from leveret_core.vertical.network.training import agreed_run, planned_steps, prepare
from leveret_core.vertical.rows import Aligned, run_sizes

_TRIAL = -1
"""A run of its own, with its own private randomness, so that it shows nothing of the real one's."""
_TRIAL_ROWS = 1024
_TRIAL_STEPS = {"none": 20, "lattice": 3, "paillier": 1}


@dataclass(frozen=True)
class _Blank:
    """Real rows, read at their real cost, with every value replaced by zero."""

    rows: Rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, indices: NDArray[Any]) -> NDArray[Any]:
        return np.zeros_like(self.rows[indices])


def check(ctx: Context, job: HeteroNNJob) -> None:
    party, aligned = prepare(ctx, job)
    run = agreed_run(ctx, party, aligned, 0)
    ctx.report(phase="estimating")
    rows = np.arange(min(run.batch_rows, _TRIAL_ROWS))
    repeats = _TRIAL_STEPS[job.params.encrypt_param.method]
    learner = party.learner(_trial_run(party, run, rows, repeats))
    with located(ctx.party, lambda: "in a trial step"):
        learner.step(rows)  # The first is slow.
        before = total_bytes(ctx)
        step = cost(ctx, repeats, lambda: learner.step(rows)) / len(rows)
        forward = cost(ctx, repeats, lambda: learner.score("train", rows)) / len(rows)
    if isinstance(party, Guest):
        trained, passed = _planned_rows(job, aligned, party.first_epoch)
        seconds, size = trained * step + passed * forward
        estimate = {
            "steps": planned_steps(job, aligned),
            "seconds": float(seconds),
            "bytes": before + int(size),
        }
        ctx.report(details={"estimate": estimate})


def _trial_run(party: Guest | Host, run: BatchedRun, rows: NDArray[np.int64], repeats: int) -> BatchedRun:
    labels = None
    if isinstance(party, Guest):
        labels = np.full(len(rows), party.task.classes[0] if party.task.classes else 0.0)
    blank = Dataset("trial", [f"trial row {row}" for row in rows.tolist()], labels)
    inputs: dict[str, Rows] = {"train": _Blank(run.inputs["train"])}
    load = run.load._replace(batch_rows=len(rows), steps=max(run.load.steps, 1 + 2 * repeats))
    return BatchedRun(_TRIAL, {"train": blank}, run.preprocessor, inputs, load, bins=run.bins)


def _planned_rows(job: HeteroNNJob, aligned: Aligned, first_epoch: int) -> tuple[float, float]:
    """How many rows are trained on, and how many only passed forwards, if no run stops early."""
    params, sizes = job.params, run_sizes(job, aligned)
    visited = params.epochs * sum(sizes.values())
    scorings = 1 + sum(map(params.validation.due, range(first_epoch, first_epoch + params.epochs - 1)))
    scored = scorings * len(sizes) * sum(len(rows) for rows in aligned.values())
    selector = params.selector_param
    if selector.method is None:
        return visited, scored
    return visited * kept_share(selector), visited + scored
