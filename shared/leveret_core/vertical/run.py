"""Where every party enters a vertical job."""

from __future__ import annotations

from leveret_core.jobs.vertical import VerticalJob
from leveret_core.runtime.context import Context, Outcome
from leveret_core.vertical.estimate import check
from leveret_core.vertical.prediction import Prediction
from leveret_core.vertical.training import Training


def run(ctx: Context) -> Outcome:
    job = ctx.job
    assert isinstance(job, VerticalJob)
    if ctx.order.kind == "train":
        return Outcome(bundle=Training(ctx, job).run())
    if ctx.order.kind == "check":
        check(ctx, job)
        return Outcome()
    return Outcome(output=Prediction(ctx, job).run())
