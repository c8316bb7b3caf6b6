"""A party's warnings about its rows and about the job, in words that its peers may read."""

from __future__ import annotations

from leveret_core.data.dataset import Dataset
from leveret_core.data.preprocess import Preprocessor
from leveret_core.data.review import Review
from leveret_core.jobs.idle import idle_settings
from leveret_core.jobs.manifest import Task
from leveret_core.learning.cautions import about_columns, about_metrics, about_repeats, about_rows
from leveret_core.learning.pool import Pool
from leveret_core.learning.special import absent_values
from leveret_core.runtime.context import Context

_SPLITS = {"train": "the training rows", "validate": "the validation rows"}


def warn_of_training(
    ctx: Context, pool: Pool, preprocessor: Preprocessor, train: Dataset, validate: Dataset | None
) -> None:
    """This is collective in a horizontal job, whose clients all say the same."""
    ctx.warn(*about_columns(preprocessor, _Names(ctx, preprocessor)))
    if not ctx.model and (absent := absent_values(ctx.job, ctx.party, preprocessor)):
        whose = f" of {ctx.party}" * ctx.job.vertical
        ctx.warn(f"No training row{whose} has these 'special_values': {', '.join(absent[:10])}.")
    if validate is not None:
        warn_of_rows(ctx, Review(preprocessor, validate), "validation rows", pool)
        if validate.labels is not None:
            ctx.warn(*about_repeats(preprocessor, pool, train, validate))


def warn_of_rows(ctx: Context, review: Review, what: str, pool: Pool | None = None) -> None:
    """A party that keeps its columns' names says only how many rows, and notes the rest for itself."""
    pool, what = pool or Pool(), f"{ctx.party}'s {what}" if ctx.job.vertical else f"the {what}"
    if ctx.policy.share_column_names or not ctx.job.vertical:
        ctx.warn(*about_rows(review, pool, what, _Names(ctx, review.preprocessor)))
        return
    ctx.warn(*about_rows(review, pool, what, None))
    if private := about_rows(review, pool, what, repr):
        ctx.note("unlike_rows", " ".join(private))


def warn_of_job(ctx: Context, task: Task | None) -> None:
    """At the lead, once the job is done. A check has no `task`."""
    job = ctx.job
    ctx.warn(*idle_settings(job, task, ctx.model.manifest.job if ctx.model else None))
    if job.class_weight:
        ctx.warn(
            "'class_weight' shifts the scores towards the heavier classes. They still rank the rows, but are "
            "no longer the classes' real probabilities."
        )
    if job.has_weight_column:
        ctx.report(details={"weighted": True})
    for split, what in _SPLITS.items():
        ctx.warn(*about_metrics(ctx.progress.metrics.get(split, {}), what, noisy=bool(job.private)))


class _Names:
    """Names a column in a warning. The party's own people get a note of the codes that were used."""

    def __init__(self, ctx: Context, preprocessor: Preprocessor) -> None:
        self._ctx, self._shown = ctx, ctx.policy.shown_names(preprocessor.kinds)
        self._used: dict[str, str] = {}

    def __call__(self, name: str) -> str:
        ctx, shown = self._ctx, self._shown[name]
        if not ctx.job.vertical:
            return f"'{name}'"
        if shown != name:
            self._used[shown] = name
            ctx.note("column_codes", dict(self._used))
        return f"{ctx.party}:{shown}"
