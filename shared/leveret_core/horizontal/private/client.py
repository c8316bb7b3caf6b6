"""A client's side of a job with `differential_privacy`.

It shares no sum with the ordinary client. Once the columns are agreed on, whatever it sends about its rows
goes through `Budget`. No rows are set aside when a client is absent: fresh noise already keeps any two sums
from differing by just that client's part.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from leveret_core.data.labels import positive_index
from leveret_core.data.preprocess import Preprocessor
from leveret_core.horizontal.agreement import agree_on_rows, load_own
from leveret_core.horizontal.client import TWO_CLIENTS
from leveret_core.horizontal.fitting import Fit
from leveret_core.horizontal.job import HorizontalJob
from leveret_core.horizontal.learner import Learner, Part, Problem
from leveret_core.horizontal.participation import about_absences
from leveret_core.horizontal.private import descent
from leveret_core.horizontal.private.budget import Budget
from leveret_core.horizontal.private.clipping import Clipper
from leveret_core.horizontal.private.metrics import METRICS, noisy_scores
from leveret_core.horizontal.private.model import Builder, Model
from leveret_core.horizontal.private.survey import Findings, Survey, note_left_out
from leveret_core.horizontal.private.vetting import made_up, vetted
from leveret_core.horizontal.scores import Scores
from leveret_core.horizontal.team import Team
from leveret_core.jobs.base import Label
from leveret_core.learning.stopping import watched_metrics
from leveret_core.learning.task import Task
from leveret_core.models.bundle import Bundle
from leveret_core.runtime.context import Context

_USUALLY_HELD = 0.2
"""A guess at the size of validation files, which is not released."""


def take_part(ctx: Context, build: Builder) -> Bundle | None:
    with np.errstate(all="ignore"):
        client = _Client(ctx, build)
        bundle = None
        if ctx.order.kind == "check":
            client.check()
        else:
            bundle = client.train()
        client.team.end()
    return bundle


class _Client:
    def __init__(self, ctx: Context, build: Builder) -> None:
        job = ctx.job
        assert isinstance(job, HorizontalJob) and job.private
        self._ctx, self._job, self._settings, self._build = ctx, job, job.private, build
        ctx.report(phase="loading")
        own = ctx.agree(lambda: load_own(ctx, job, job.classifies, job.impute))
        if own.numbered and job.validation_fraction:
            # By their places, one more row would change who is held out among all that follow it.
            secret = ctx.random.unguessable("held out")
            own = replace(own, ids=[f"{row} {secret}" for row in range(len(own))])
        self.team = team = Team(ctx)
        self._state: dict[str, Any] = team.announce(lambda: ctx.resumed or {})
        """What the guest keeps in its checkpoints. Nothing in it is any client's own."""
        self._rows = agree_on_rows(ctx, job, team, own, job.classifies, self._state.get("terms"))
        if len(team.clients) == 2:
            ctx.warn(TWO_CLIENTS)
        if ctx.model and not ctx.model.manifest.differential_privacy:
            ctx.warn("The model under 'warm_start' has no differential privacy, so its rows get none here.")

    def check(self) -> None:
        """It spends nothing, and so learns no row count to estimate from."""
        ctx = self._ctx
        if self._rehearsed().outline() is None:
            ctx.warn(
                "The model's sizes were not checked, as only training finds its classes or categories. "
                "List them under 'differential_privacy'."
            )
        self.team.agree(lambda: ctx.releases.check_account(ctx.progress))
        ctx.report(phase="checked", details={"estimate": None})

    def train(self) -> Bundle:
        ctx, job, team, state = self._ctx, self._job, self.team, self._state
        survey = None if state else self._rehearsed()
        self._budget = budget = Budget(ctx, team, self._settings)
        if survey:
            ctx.report(phase="surveying")
            state |= {"found": survey.run(budget).model_dump(), "terms": self._rows.terms(bool(ctx.model))}
            self._save()
        state["terms"] = self._rows.terms(bool(ctx.model))  # A host may have come since.
        self._found = found = Findings.model_validate(state["found"])
        ctx.report(rows=found.rows)
        note_left_out(ctx, self._rows, found.classes)
        model, clipper, self._task, watched = team.agree(
            lambda: self._built(found.preprocessor, found.classes)
        )
        problem, validation = self._problem(), job.params.validation
        if "plan" not in state:
            scored = 1 + sum(map(validation.due, range(model.epochs - 1)))
            plan = descent.plan_of(budget, model, found, scored, len(problem.reported))
            state["plan"] = team.announce(plan.model_dump)
            self._save()
        self._plan = descent.Plan.model_validate(state["plan"])
        learner = descent.Descent(problem, model, clipper, budget, self._plan, found)
        # What a crash loses stays charged, so every round is saved.
        saving = validation.model_copy(update={"callbacks": ["ModelCheckpoint"], "save_freq": 1})
        fit = Fit(learner, saving, watched, self._score, self._with_fit, 0)
        if "fit" in state:
            fit.restore(state["fit"])
        ctx.report(phase="training", total_steps=learner.rounds * learner.steps_per_round)
        fit.run()
        ctx.report(phase="scoring", steps=learner.taken, total_steps=learner.taken)
        return self._bundle(learner, fit)

    def _rehearsed(self) -> Survey:
        """Find the job's faults while they cost nothing."""
        survey = Survey(self._ctx, self._job, self.team, self._rows)
        if (outline := survey.outline()) is not None:
            self.team.agree(lambda: self._built(outline, survey.classes))
        return survey

    def _built(
        self, preprocessor: Preprocessor, classes: list[Label] | None
    ) -> tuple[Model, Clipper, Task, list[str]]:
        job, parent, none = self._job, self._ctx.model, self._rows.train.take([])
        positive = positive_index(classes, job.positive_label) if classes and len(classes) == 2 else None
        if parent and job.positive_label is None:
            positive = parent.manifest.positive_index
        task = Task(classes, positive, job.params.predict_param.threshold)
        watched = watched_metrics(job.params.validation, METRICS[task.kind], METRICS[task.kind][:1])
        torch.manual_seed(job.seed)
        sample = made_up(torch.as_tensor(preprocessor.inputs(none)[np.arange(0)]))
        model = self._build(self._ctx, preprocessor, sample, task.class_count)
        like = torch.as_tensor(model.inputs(none)[np.arange(0)])
        clipper = vetted(model, self._settings.max_grad_norm or model.max_grad_norm, like, bool(classes))
        return model, clipper, task, watched

    def _problem(self) -> Problem:
        """A part's `pooled` says only whether the job has it."""
        job, found, rows = self._job, self._found, self._rows
        validates = bool(job.validation_fraction or any(one.validation for one in job.parties.values()))
        train, validate = (
            Part(*found.labelled(rows.train), 1),
            Part(*found.labelled(rows.validate), validates),
        )
        weights = found.weights(train.dataset) if job.weighted else None
        if weights is not None and job.class_weight:
            weights = weights * np.array(found.class_weights)[train.targets]
        fold = Part(rows.train.take([]), train.targets[:0], 0)
        labels = self._task.class_count, self._task.positive_index
        return Problem(self._ctx, self.team, train, validate, fold, found.preprocessor, *labels, weights)

    def _score(self, learner: Learner, part: Part) -> Scores:
        budget, charge = self._budget, self._plan.scoring
        if budget.times(descent.METRICS) >= self._plan.scorings:
            self._ctx.warn("Some metrics are missing, as a crash lost them after they had been charged for.")
            return dict.fromkeys(METRICS[self._task.kind])
        given = part.targets, learner.outputs(part), self._found.weights(part.dataset)
        held = self._job.validation_fraction or _USUALLY_HELD
        rows = self._found.rows * (1 if part is learner.problem.train else held / (1 - held))
        total, noise = partial(budget.total, charge), budget.deviation(charge)
        scores = noisy_scores(self._task, *given, total, noise, rows)
        return self.team.announce(lambda: scores)

    def _with_fit(self, fit: dict[str, Any]) -> dict[str, Any]:
        self._state["fit"] = fit
        return self._state if self.team.leads else {}

    def _save(self) -> None:
        self.team.checkpoint(lambda: self._state if self.team.leads else {}, now=True)

    def _bundle(self, learner: descent.Descent, fit: Fit) -> Bundle:
        ctx, budget, course, task = self._ctx, self._budget, fit.course, self._task
        kept, planned = course.best_epoch or len(course.history), learner.rounds * learner.steps_per_round
        if "metrics" not in self._state:
            entry, parts = course.history[kept - 1], learner.problem.reported
            self._state["metrics"] = {
                name: entry.get(name) or self._score(learner, parts[name]) for name in parts
            }
            self._save()
        if learner.taken < planned and learner.affordable:
            # When it stopped depends on the rows, so the bound is that of the whole job.
            noise = math.sqrt(budget.accountant.order / (2 * budget.left)) * 1.0001
            budget.spend(
                self._plan.scoring.model_copy(update={"what": "early stop", "noise_multiplier": noise})
            )
        if (lost := budget.times(self._plan.step.what) - learner.taken) > 0:
            ctx.warn(f"{lost:,} of {planned:,} steps were lost to crashes, and stay charged for.")
        if course.periods:
            ctx.warn(*about_absences(ctx, course.periods, kept, []))
        shown = {"best_epoch": course.best_epoch, "participation": course.periods or None}
        details: dict[str, Any] = {key: value for key, value in shown.items() if value is not None}
        details["differential_privacy"] = budget.spent.model_dump(mode="json")
        ctx.report(details=details, metrics=self._state["metrics"] if self.team.leads else {})
        preprocessor = self._rows.restyled(self._found.preprocessor)
        manifest = ctx.manifest(
            task=task.kind,
            feature_names=list(preprocessor.kinds),
            classes=task.classes,
            positive_index=task.positive_index,
            threshold=task.threshold,
            preprocessing=preprocessor.model_dump(mode="json"),
            metrics=self._state["metrics"],
            details=learner.details(),
            participation=course.periods or None,
            differential_privacy=budget.spent,
        )
        return Bundle(manifest, learner.tensors())
