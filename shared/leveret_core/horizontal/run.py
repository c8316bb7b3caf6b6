"""The entry point of horizontal jobs, at every party."""

from __future__ import annotations

from functools import partial

import numpy as np

from leveret_core.data.preprocess import Impute
from leveret_core.errors import InputError
from leveret_core.horizontal.arbiter import serve
from leveret_core.horizontal.boosting import Boosting
from leveret_core.horizontal.client import Client, Recipe
from leveret_core.horizontal.descent import Descent
from leveret_core.horizontal.solver import Solver
from leveret_core.jobs.horizontal import HorizontalJob, LogisticJob, NetworkJob, TreesJob
from leveret_core.runtime.context import Context, Outcome


def run(ctx: Context) -> Outcome:
    job = ctx.job
    assert isinstance(job, HorizontalJob)
    if ctx.order.kind not in ("train", "check"):
        raise InputError("bad_job", "A horizontal model scores rows locally, without a job.")
    if ctx.role == "arbiter":
        serve(ctx)
        return Outcome()
    # Overflow and NaN are caught where values are encoded, which can say whose they are.
    with np.errstate(all="ignore"):
        client = Client(ctx, job, partial(_recipe, job))
        bundle = None
        if ctx.order.kind == "check":
            client.check()
        else:
            bundle = client.train()
        client.team.end()
    return Outcome(bundle=bundle)


def _recipe(job: HorizontalJob) -> Recipe:
    if isinstance(job, LogisticJob):
        return Recipe(True, job.scale, job.impute, partial(Descent if job.params.optimizer else Solver, job))
    if isinstance(job, TreesJob):
        classifies = job.params.objective.objective == "cross_entropy"
        gaps: Impute = "keep" if isinstance(job.impute, str) else job.impute
        return Recipe(classifies, "none", gaps, partial(Boosting, job))
    assert isinstance(job, NetworkJob)
    from leveret_core.horizontal.fedavg import FedAvg, has_classes  # Only a network needs torch.

    return Recipe(has_classes(job), job.scale, job.impute, partial(FedAvg, job))
