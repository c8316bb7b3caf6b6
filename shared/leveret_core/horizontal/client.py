"""A client's side of a horizontal job: agree on the rows, cross-validate, train, and describe the model."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leveret_core.data.dataset import Dataset
from leveret_core.data.labels import positive_index
from leveret_core.data.preprocess import Impute, Preprocessor, Scale
from leveret_core.errors import InputError, ProtocolError
from leveret_core.horizontal.agreement import agree_on_rows, load_own
from leveret_core.horizontal.arbiter import serve
from leveret_core.horizontal.estimate import estimate
from leveret_core.horizontal.fitting import Fit, diverged
from leveret_core.horizontal.job import HorizontalJob
from leveret_core.horizontal.learner import Learner, Part, Problem, Tensors
from leveret_core.horizontal.participation import about_absences, resumed_together
from leveret_core.horizontal.reference import reference_of
from leveret_core.horizontal.scores import METRICS, Scores, pooled_scores
from leveret_core.horizontal.set_aside import counted
from leveret_core.horizontal.statistics import fit_preprocessor
from leveret_core.horizontal.team import Team
from leveret_core.jobs.manifest import Task
from leveret_core.learning.fixed import OutOfRange
from leveret_core.learning.folds import fold_numbers, summarise_folds
from leveret_core.learning.links import Floats
from leveret_core.learning.metrics import score
from leveret_core.learning.observing import observed
from leveret_core.learning.special import special_values
from leveret_core.learning.stopping import watched_metrics
from leveret_core.learning.task import Task as Labels
from leveret_core.learning.weights import given_class_weights, training_weights
from leveret_core.models.bundle import Bundle
from leveret_core.runtime.cautions import warn_of_training
from leveret_core.runtime.context import Context

TWO_CLIENTS = (
    "With two clients, each can subtract its own values from a sum and so learn the other's. The masks hide "
    "them from the arbiter only."
)

_FEWEST_REPORTED_ROWS = 20


@dataclass(frozen=True)
class Recipe:
    """How the algorithms differ, as far as this file goes."""

    classifies: bool
    scale: Scale
    impute: Impute
    learner: Callable[[Problem], Learner]


def take_part(
    ctx: Context, recipe: Callable[[HorizontalJob], Recipe], work: Callable[[Client], Bundle | None]
) -> Bundle | None:
    """Do `work` as a client, or add up the clients' values as the arbiter."""
    job = ctx.job
    assert isinstance(job, HorizontalJob)
    if ctx.role == "arbiter":
        serve(ctx)
        return None
    # Overflow and NaN are caught where values are encoded, which can say whose they are.
    with np.errstate(all="ignore"):
        client = Client(ctx, job, lambda: recipe(job))
        bundle = work(client)
        client.team.end()
    return bundle


class Client:
    def __init__(self, ctx: Context, job: HorizontalJob, recipe: Callable[[], Recipe]) -> None:
        def prepare() -> tuple[Recipe, Dataset]:
            chosen = recipe()
            return chosen, load_own(ctx, job, chosen.classifies, chosen.impute)

        self._ctx, self._job = ctx, job
        ctx.report(phase="loading")
        self._recipe, own = ctx.agree(prepare)
        self.team = Team(ctx)
        self._resumed = resumed_together(ctx, self.team)
        terms = self._resumed.get("terms")
        self._rows = agree_on_rows(ctx, job, self.team, own, self._recipe.classifies, terms)
        classes = self._rows.classes
        self._task: Task = "regression" if classes is None else "binary" if len(classes) == 2 else "multi"
        self._positive, self._watched = self.team.agree(self._settings_for_the_task)
        self._threshold = job.params.predict_param.threshold
        self._fold_count = job.params.cv_param.n_splits if job.params.cv_param.need_cv else 0
        self._folds: list[dict[str, Any]] = self._resumed.get("folds", [])
        self._steps: int = self._resumed.get("steps", 0)
        ctx.report(rows=self.team.count(len(counted(ctx, self._rows.train)))[0])
        if len(self.team.clients) == 2:
            ctx.warn(TWO_CLIENTS)

    def check(self) -> None:
        with self._learner() as learner:
            found = estimate(learner, self._score, self._job.params.validation, 1 + self._fold_count)
        self._ctx.report(phase="checked", details={"estimate": found})

    def train(self) -> Bundle:
        if self._fold_count:
            self._cross_validate()
        with self._learner() as learner:
            course = self._fit(learner, "training").course
            self._ctx.report(phase="scoring", total_steps=self._steps)
            outputs = {name: learner.outputs(part) for name, part in learner.problem.reported.items()}
            metrics, reference = self._report_metrics(learner.problem, outputs), None
            if self._ctx.began_with > 1:
                labels = Labels(self._rows.classes, self._positive, self._threshold)
                reference = reference_of(learner.problem, labels, outputs, metrics).model_dump()
            tensors, details = learner.tensors(), learner.details()
        self._confirm(tensors)
        if course.periods:
            kept = course.best_epoch or len(course.history)
            self._ctx.warn(*about_absences(self._ctx, course.periods, kept, self._folds))
        shown = {
            "converged": course.converged,
            "best_epoch": course.best_epoch,
            "participation": course.periods or None,
            "feature_importance": details.get("feature_importance"),
        }
        self._ctx.report(details={key: value for key, value in shown.items() if value is not None})
        preprocessor = learner.problem.preprocessor
        manifest = self._ctx.manifest(
            task=self._task,
            feature_names=list(preprocessor.kinds),
            classes=self._rows.classes,
            positive_index=self._positive,
            threshold=self._threshold,
            preprocessing=preprocessor.model_dump(mode="json"),
            metrics=metrics,
            details=details,
            reference=reference,
            participation=course.periods or None,
        )
        return Bundle(manifest, tensors)

    def _settings_for_the_task(self) -> tuple[int | None, list[str]]:
        job, classes, parent = self._job, self._rows.classes, self._ctx.model
        given_class_weights(job, classes)
        watched = watched_metrics(job.params.validation, METRICS[self._task], METRICS[self._task][:1])
        if classes is None or len(classes) != 2:
            return None, watched
        if parent and job.positive_label is None:
            return parent.manifest.positive_index, watched
        return positive_index(classes, job.positive_label), watched

    def _cross_validate(self) -> None:
        numbers = fold_numbers(self._rows.train.ids, self._job.params.cv_param)
        for fold in range(len(self._folds), self._fold_count):
            with self._learner(left_out=numbers == fold) as learner:
                held = learner.problem.fold
                if not held.pooled:
                    raise InputError("too_few_rows", "A fold has no rows. Lower 'cv_param.n_splits'.")
                periods = self._fit(learner, f"fold {fold + 1} of {self._fold_count}").course.periods
                found = {"fold": fold + 1, "rows": held.pooled, "metrics": self._score(learner, held)}
                absences = {"participation": periods, "uncounted": self._ctx.absent}
                self._folds.append(found | {key: value for key, value in absences.items() if value})
        self._ctx.report(details={"cv": summarise_folds(self._folds)})

    @contextmanager
    def _learner(self, left_out: NDArray[np.bool_] | None = None) -> Iterator[Learner]:
        """Preprocessing is fitted on the rows that are trained on, so a fold's scores are honest."""
        ctx, agreed, recipe = self._ctx, self._rows, self._recipe
        rows = agreed.train if left_out is None else agreed.train.take(~left_out)
        held = agreed.train.take([] if left_out is None else left_out)
        datasets = [counted(ctx, dataset) for dataset in (rows, agreed.validate, held)]
        counts = self.team.count(*map(len, datasets))
        train, validate, fold = map(Part, datasets, map(agreed.targets, datasets), counts)
        if not train.pooled:
            raise InputError("too_few_rows", "No rows are left to train on. Hold fewer out for validation.")
        if self._job.params.validation.early_stopping_rounds and not validate.pooled:
            if not ctx.absent:
                raise InputError("too_few_rows", "Early stopping has no rows to validate on. Hold more out.")
            ctx.warn(f"Early stopping had no rows to validate on without {', '.join(ctx.absent)}.")
        rows, settled = train.dataset, self._resumed.pop("settled", {})
        if settled:
            preprocessor = agreed.restyled(Preprocessor.model_validate(settled["preprocessor"]))
        else:
            preprocessor = self._preprocessor(rows)
            settled["preprocessor"] = preprocessor.model_dump()
            if left_out is None:
                warn_of_training(
                    ctx, self.team, preprocessor, rows, validate.dataset if validate.pooled else None
                )
        class_count = len(agreed.classes) if agreed.classes else None
        weights = training_weights(self._job, self.team, rows, train.targets, agreed.classes)
        problem = Problem(
            *(ctx, self.team, train, validate, fold, preprocessor, class_count, self._positive, weights),
            handed=self._resumed.pop("model", None),
            rounds_done=len(self._resumed["fit"]["course"]["history"]) if "fit" in self._resumed else 0,
            settled=settled,
        )
        try:
            with closing(recipe.learner(problem)) as learner:
                yield learner
        except OutOfRange:
            raise diverged(self._ctx.party, max(1, len(self._ctx.progress.history))) from None

    def _preprocessor(self, rows: Dataset) -> Preprocessor:
        ctx, recipe, kinds = self._ctx, self._recipe, self._rows.kinds
        if ctx.model:
            fitted = Preprocessor.model_validate(ctx.model.manifest.preprocessing)
        else:
            special = special_values(self._job, ctx.party, kinds)
            fitted = fit_preprocessor(self.team, rows, kinds, recipe.scale, recipe.impute, special)
        return (
            fitted if ctx.began_with == 1 else observed(self._job, self.team, fitted, rows, bool(ctx.model))
        )

    def _fit(self, learner: Learner, phase: str) -> Fit:
        def job_state(fit_state: dict[str, Any]) -> dict[str, Any]:
            state = {"folds": self._folds, "steps": self._steps, "fit": fit_state}
            if self._ctx.order.quorum and self.team.leads:
                terms = self._rows.terms(warm_start=bool(self._ctx.model))
                state |= {"terms": terms, "settled": learner.problem.settled, "model": learner.tensors()}
            return state

        fit = Fit(learner, self._job.params.validation, self._watched, self._score, job_state, self._steps)
        if resumed := self._resumed.pop("fit", None):
            fit.restore(resumed)
        fits_left = 1 + self._fold_count - len(self._folds)
        total = self._steps + fits_left * learner.rounds * learner.steps_per_round
        self._ctx.report(phase=phase, total_steps=total)
        fit.run()
        self._steps = fit.steps
        return fit

    def _score(self, learner: Learner, part: Part) -> Scores:
        return self._pooled_scores(part, learner.outputs(part))

    def _pooled_scores(self, part: Part, outputs: Floats) -> Scores:
        weights = part.dataset.weights
        if weights is None and self._job.has_weight_column:
            weights = np.ones(len(outputs))
        settings = self._positive, self._threshold, weights
        return pooled_scores(self.team, self._task, part.targets, outputs, *settings)

    def _report_metrics(self, problem: Problem, given: dict[str, Floats]) -> dict[str, Scores]:
        """A host reports those of its own rows. The guest's are the job's, so it reports the pooled ones."""
        pooled, own = {}, {}
        for name, part in problem.reported.items():
            outputs, settings = given[name], (self._positive, self._threshold)
            pooled[name] = self._pooled_scores(part, outputs)
            # These leave unmasked. Exact ones would give away counts, and those of a few rows the rows.
            if len(part.targets) >= _FEWEST_REPORTED_ROWS:
                exact = score(
                    part.targets, outputs, self._rows.classes, *settings, weights=part.dataset.weights
                )
                own[name] = {key: value and float(f"{value:.3g}") for key, value in exact.items()}
        if self.team.leads:
            self._ctx.report(metrics=pooled, details={"local_metrics": own})
        else:
            self._ctx.report(metrics=own)
        return pooled

    def _confirm(self, tensors: Tensors) -> None:
        digest = hashlib.sha256()
        for name in sorted(tensors):
            digest.update(np.ascontiguousarray(tensors[name]).data)
        if self.team.announce(digest.digest) != digest.digest():
            party = self._ctx.party
            problem = f"{party} ended with another model than the guest. Check that both run one release."
            raise ProtocolError("out_of_step", problem, party)
