"""DP-SGD over all clients: each step follows the secure sum of their clipped gradients and their noise.

So all hold one model and one optimizer, and no client's own row count is needed. Steps are charged before
they are taken, a tenth of an epoch at a time. Those that a crash loses stay charged, and training then ends
that much sooner.
"""

from __future__ import annotations

import math
import secrets
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

from leveret_core.horizontal.learner import Learner, Part, Pause, Problem, Round, Tensors
from leveret_core.horizontal.private.budget import TRAINING, Budget, used_up
from leveret_core.horizontal.private.clipping import Clipper
from leveret_core.horizontal.private.model import Model
from leveret_core.horizontal.private.noise import poisson_sample
from leveret_core.horizontal.private.survey import Findings
from leveret_core.jobs.private import Charge
from leveret_core.learning.fixed import check_range
from leveret_core.learning.links import Floats
from leveret_core.nn.arguments import blamed_on

METRICS = "metrics"
_METRICS_SHARE, _VALIDATING_SHARE = 0.05, 0.15
_CHARGES_AN_EPOCH = 10


class Plan(BaseModel, frozen=True):
    """How what the survey left of the budget is spent."""

    step: Charge
    steps_per_epoch: int
    scoring: Charge
    scorings: int
    """How many histograms of scores may be released, by all attempts together."""


def plan_of(budget: Budget, model: Model, found: Findings, rounds_scored: int, parts: int) -> Plan:
    per_epoch = 1 if model.batch_size == -1 else math.ceil(found.rows / found.clients / model.batch_size)
    scorings, accountant = rounds_scored * parts, budget.accountant
    scoring = budget.share(METRICS, (_VALIDATING_SHARE if rounds_scored > 1 else _METRICS_SHARE) / scorings)
    left = budget.left - scorings * accountant.cost(scoring)
    if left <= 0:
        raise used_up(None)
    noise = accountant.noise_for(left, 1 / per_epoch, model.epochs * per_epoch)
    step = Charge(what=TRAINING, noise_multiplier=noise, sample_rate=1 / per_epoch)
    scorings += budget.times(METRICS)
    return Plan(step=step, steps_per_epoch=per_epoch, scoring=scoring, scorings=scorings)


class Descent(Learner):
    def __init__(
        self, problem: Problem, model: Model, clipper: Clipper, budget: Budget, plan: Plan, found: Findings
    ) -> None:
        super().__init__(problem)
        self._model, self._clipper, self._budget, self._plan = model, clipper, budget, plan
        self.rounds, self.steps_per_round = model.epochs, plan.steps_per_epoch
        self._inputs = self.team.agree(
            lambda: {one: model.inputs(one.dataset) for one in problem.reported.values()}
        )
        # The expected batch, since the real one's size is a secret.
        self._batch = found.total_weight * plan.step.sample_rate * len(self.team.clients) / found.clients
        self._position = self.taken = 0
        budget.plan(plan.step, clipper.max_grad_norm)
        torch.manual_seed(secrets.randbits(63))
        self._share()

    @property
    def affordable(self) -> int:
        """The steps that the budget still allows, beside the metrics."""
        budget, plan, cost = self._budget, self._plan, self._budget.accountant.cost
        kept_back = (plan.scorings - budget.times(METRICS)) * cost(plan.scoring)
        return max(0, math.floor((budget.left - kept_back) / cost(plan.step)))

    def advance(self, index: int, pause: Pause) -> Round:
        per_epoch, planned = self.steps_per_round, self.rounds * self.steps_per_round
        while self._position < per_epoch and (left := min(self.affordable, planned - self.taken)):
            steps = min(math.ceil(per_epoch / _CHARGES_AN_EPOCH), per_epoch - self._position, left)
            self._budget.spend(self._plan.step.model_copy(update={"steps": steps}))
            for done in range(steps):
                self._step((left - done) / planned)
            self._position += steps
            if self._position < per_epoch:
                pause(self._position / per_epoch)
        if not self.taken:
            raise used_up(None)
        self._position = 0
        self._share()
        for parameter in self._clipper.parameters:
            check_range(parameter.detach().cpu().numpy().astype(np.float64))
        return Round(None, converged=not self.affordable)

    def _step(self, left: float) -> None:
        train, step, clipper = self.problem.train, self._plan.step, self._clipper
        rows = poisson_sample(len(train.targets), step.sample_rate)
        with blamed_on("model", f"it fails on a batch of {self.problem.ctx.party}'s rows", private=True):
            own = clipper.total(self._inputs[train], train.targets, self.problem.weights, rows)
        total = self._budget.paid_total(own, step.noise_multiplier * clipper.max_grad_norm)
        clipper.set_gradient(total / self._batch)
        self._model.step(self.taken, left)
        self.taken += 1

    def _share(self) -> None:
        """The clients' optimizers may round differently."""
        self.load(self.team.announce(self.tensors))

    def outputs(self, part: Part) -> Floats:
        return self._model.outputs(self._inputs[part])

    def tensors(self) -> Tensors:
        return self._model.tensors()

    def load(self, tensors: Tensors) -> None:
        self._model.load(tensors)

    def details(self) -> dict[str, Any]:
        return self._model.details()

    def state(self) -> dict[str, Any]:
        """All of it follows from the noisy sums, so any client may have it."""
        optimizer = self._model.optimizer.state_dict()["state"]
        return {"weights": self.tensors(), "optimizer": optimizer, "position": [self._position, self.taken]}

    def restore(self, state: dict[str, Any]) -> None:
        self.load(state["weights"])
        optimizer = self._model.optimizer
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state["optimizer"]})
        self._position, self.taken = state["position"]
