"""Where every party enters a job."""

from __future__ import annotations

from leveret_core.algorithms import algorithm_named
from leveret_core.runtime.cautions import warn_of_job
from leveret_core.runtime.context import Context, Outcome

SPENT_SECONDS = "spent_seconds"
"""In a check's `ctx.kept`: the time of work that it did in full, as the job will. The estimate adds it."""


def run(ctx: Context) -> Outcome:
    algorithm = algorithm_named(ctx.job.algorithm)
    if ctx.order.scores:
        return Outcome(output=algorithm.score(ctx))
    if ctx.order.kind == "profile":
        return Outcome(profile=algorithm.profile(ctx))
    bundle = None
    if ctx.order.kind == "check":
        algorithm.check(ctx)
        if estimate := ctx.progress.details.get("estimate"):
            seconds = estimate["seconds"] + ctx.kept.get(SPENT_SECONDS, 0.0)
            ctx.report(details={"estimate": estimate | {"seconds": seconds}})
    else:
        bundle = algorithm.train(ctx)
    if ctx.role == "guest":
        warn_of_job(ctx, bundle.manifest.task if bundle else None)
    return Outcome(bundle=bundle)
