"""A party's own rows: loaded and checked, aligned, and split for each run of training."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from leveret_core.data.dataset import Dataset, bad_data, held_out
from leveret_core.data.packed_ids import ids_at
from leveret_core.data.preprocess import Impute, Preprocessor, Scale, TextColumn
from leveret_core.data.source import Source
from leveret_core.errors import InputError
from leveret_core.learning.folds import equal_folds, summarise_folds
from leveret_core.learning.observing import observed
from leveret_core.learning.pool import Pool, QuickPool
from leveret_core.learning.special import special_values
from leveret_core.learning.task import Task, unlike_parent
from leveret_core.learning.weights import given_class_weights
from leveret_core.models.bundle import Bundle
from leveret_core.models.reading import Purpose, read_dataset
from leveret_core.plain import validate
from leveret_core.runtime.cautions import warn_of_training
from leveret_core.runtime.context import Context
from leveret_core.runtime.entry import SPENT_SECONDS
from leveret_core.runtime.stopwatch import Stopwatch
from leveret_core.vertical.alignment import Positions, compare_id_forms, intersect, no_shared_rows
from leveret_core.vertical.job import VerticalJob

Aligned = dict[str, Positions]
"""The shared rows of `train` and, if there are any, of `validate`."""


@dataclass(frozen=True)
class Run:
    """The rows of one training from start to end: number 0 on all rows, or that of a fold, from 1.

    Its splits are `train`, perhaps `validate`, and a fold's `held_out`. Each is in order of id.
    """

    number: int
    splits: dict[str, Dataset]
    preprocessor: Preprocessor

    @property
    def sizes(self) -> dict[str, int]:
        return {name: len(split) for name, split in self.splits.items()}


def read_own(
    job: VerticalJob, party: str, source: Source, name: str, purpose: Purpose, like: Preprocessor | None
) -> Dataset:
    """One of a party's datasets, with the columns that `like` was fitted on, if given."""
    return read_dataset(
        job, party, source, name, purpose, like.settled if like and like.shape is None else None
    )


def task_of(ctx: Context, job: VerticalJob, rows: Dataset, regression: bool) -> Task:
    parent, threshold = ctx.model.manifest if ctx.model else None, job.params.predict_param.threshold
    task = Task.of(rows, regression, job.positive_label, threshold, parent)
    given_class_weights(job, task.classes)
    return task


def preprocessor_of(bundle: Bundle) -> Preprocessor:
    return validate(Preprocessor, bundle.manifest.preprocessing, "The model's preprocessing", "bad_model")


class OwnRows:
    """Construction reads the party's data and makes every check on it that needs no peer."""

    def __init__(self, ctx: Context, job: VerticalJob, scale: Scale, impute: Impute) -> None:
        self._ctx, self._job, self._scale, self._impute = ctx, job, scale, impute
        party = job.parties[ctx.party]
        assert party.dataset is not None
        if ctx.model and list(ctx.model.manifest.parties.items()) != list(job.roles.items()):
            raise unlike_parent("their parties, or the order of them")
        inherited = preprocessor_of(ctx.model) if ctx.model else None
        self.train = self._read(party.dataset, inherited)
        self._special = {} if inherited else special_values(job, ctx.party, self.train.kinds)
        self.preprocessor = inherited or Preprocessor.fit(self.train, scale, impute, self._special)
        if job.params.fallback and ctx.role == "guest" and not self.preprocessor.width:
            raise bad_data(
                self.train.name, "'fallback' needs columns of the guest's own. Add some, or remove it."
            )
        self.validate = self.train
        """The rows among which validation rows are looked for."""
        if party.validation:
            self.validate = self._read(party.validation, self.preprocessor)
        pa.default_memory_pool().release_unused()  # Reading leaves it more than the rows themselves take.

    def _read(self, name: str, like: Preprocessor | None) -> Dataset:
        return read_own(
            self._job, self._ctx.party, self._ctx.source(name), name, "train", like
        ).sorted_by_id()

    def align(self) -> Aligned:
        """Find the shared rows, together with the other parties. A resumed job has them in its checkpoint."""
        ctx = self._ctx
        if not ctx.resumed:
            ctx.report(phase="aligning")
            with Stopwatch() as clock:
                aligned = self._intersect()
            if ctx.order.kind == "check":
                ctx.kept[SPENT_SECONDS] = clock.seconds
            ctx.report(rows=len(aligned["train"]))
            ctx.checkpoint(lambda: {"aligned": aligned}, now=True)
            return aligned
        saved: Aligned = dict(ctx.resumed["aligned"])
        if ctx.began_with == 1:
            # That release read some ids differently, so its positions may now pair different people.
            found = self._intersect()
            ctx.agree(lambda: _check_same_rows(saved, found))
        self._check_policy(saved)  # It may have changed since.
        return saved

    def _intersect(self) -> Aligned:
        ctx, job = self._ctx, self._job
        compare_id_forms(ctx, self.train.ids)
        shared = intersect(ctx, self.train.ids)
        aligned = {"train": shared}
        if job.parties[job.guest].validation:
            aligned["validate"] = intersect(ctx, self.validate.ids)
        elif job.validation_fraction:
            out = held_out(ids_at(self.train.ids, shared), job.validation_fraction)
            aligned = {"train": shared[~out], "validate": shared[out]}
        ctx.agree(lambda: self._check_overlap(len(shared), aligned))
        return aligned

    def _check_policy(self, aligned: Aligned) -> None:
        ctx, rows = self._ctx, sum(map(len, aligned.values()))
        ctx.policy.check_intersection(ctx.party, len(aligned["train"]) or rows)
        if ctx.model:  # A warm start runs the stored part on all of them.
            ctx.policy.check_scored_rows(ctx.party, rows)

    def _check_overlap(self, shared: int, aligned: Aligned) -> None:
        job, cv = self._job, self._job.params.cv_param
        if not shared:
            raise no_shared_rows("dataset")
        self._check_policy(aligned)
        if job.validation_fraction and not all(len(rows) for rows in aligned.values()):
            problem = f"validation_fraction leaves none of the {shared} shared rows on one side. Change it."
            raise InputError("too_few_rows", problem)
        if "validate" in aligned and not len(aligned["validate"]):
            raise no_shared_rows("'validate' dataset")
        if cv.need_cv and len(aligned["train"]) < 2 * cv.n_splits:
            problem = (
                f"{len(aligned['train'])} shared rows are too few for {cv.n_splits} folds. Lower n_splits."
            )
            raise InputError("too_few_rows", problem)

    def run(self, aligned: Aligned, number: int) -> Run:
        rows, job = aligned["train"], self._job
        splits = {"train": self.train.view(rows)}
        if "validate" in aligned:
            splits["validate"] = self.validate.view(aligned["validate"])
        if number:
            out = equal_folds(len(rows), job.params.cv_param) == number
            splits |= {"train": self.train.view(rows[~out]), "held_out": self.train.view(rows[out])}
        preprocessor = self._fitted(splits["train"])
        if not number:
            warn_of_training(self._ctx, Pool(), preprocessor, splits["train"], splits.get("validate"))
        return Run(number, splits, preprocessor)

    def own_splits(self) -> dict[str, Dataset]:
        """At the guest: all of its rows, shared or not. The same ids are held out as among the shared."""
        if self._job.parties[self._ctx.party].validation:
            return {"train": self.train, "validate": self.validate}
        if not self._job.validation_fraction:
            return {"train": self.train}
        out = held_out(self.train.ids, self._job.validation_fraction)
        return {"train": self.train.view(~out), "validate": self.train.view(out)}

    def own_run(self) -> Run:
        splits = self.own_splits()
        return Run(0, splits, self._fitted(splits["train"]))

    def _fitted(self, rows: Dataset) -> Preprocessor:
        ctx = self._ctx
        preprocessor = self.preprocessor if ctx.model else self._refit(rows)
        if ctx.began_with == 1:
            return preprocessor
        return observed(self._job, QuickPool(), preprocessor, rows, bool(ctx.model))

    def _refit(self, rows: Dataset) -> Preprocessor:
        """Scale by the rows trained on. Indicators stay those of the file, so the inputs' width holds."""
        whole = self.preprocessor
        if rows.frame is None:
            return whole
        numeric = {one.name: one.indicators for one in whole.columns if not isinstance(one, TextColumn)}
        rows = replace(rows, frame=rows.frame[list(numeric)])
        fitted = Preprocessor.fit(rows, self._scale, self._impute, self._special).columns
        by_name = {one.name: one.model_copy(update={"indicators": numeric[one.name]}) for one in fitted}
        return whole.model_copy(update={"columns": [by_name.get(old.name, old) for old in whole.columns]})


def _check_same_rows(saved: Aligned, found: Aligned) -> None:
    if not all(np.array_equal(rows, found[name]) for name, rows in saved.items()):
        raise InputError(
            "data_changed",
            "This job began under a release that read some of its ids differently, such as those with "
            "thousands marks, so it cannot go on from its checkpoint. Submit it again.",
        )


def run_sizes(job: VerticalJob, aligned: Aligned) -> dict[int, int]:
    """Each run's number, in the order in which they are trained, with its count of training rows."""
    rows, cv = len(aligned["train"]), job.params.cv_param
    held = np.bincount(equal_folds(rows, cv))[1:].tolist() if cv.need_cv else []
    return {number: rows - count for number, count in enumerate(held, 1)} | {0: rows}


def report_fold(ctx: Context, run: Run, metrics: dict[str, float | None]) -> None:
    fold = {"fold": run.number, "rows": run.sizes["held_out"], "metrics": metrics}
    folds = [*ctx.progress.details.get("cv", {}).get("folds", []), fold]
    ctx.report(details={"cv": summarise_folds(folds)})
