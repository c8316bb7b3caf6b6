"""HomoLR without a named optimizer: the pooled problem, solved.

Each iteration the guest proposes a target from the pooled derivatives, and all clients search the line
towards it for a lower objective. Up to `NEWTON_WEIGHTS` weights the target minimises a quadratic model
(Newton's method), which takes about ten iterations. Beyond that a Hessian costs too much, and the target
comes from L-BFGS, kept within one orthant under an L1 penalty (Andrew and Gao, 2007).
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from leveret_core.horizontal.learner import Pause, Problem, Round
from leveret_core.horizontal.logistic.explaining import standard_errors, to_raw, unscaling
from leveret_core.horizontal.logistic.job import LogisticJob
from leveret_core.horizontal.logistic.objective import Logistic
from leveret_core.learning.lasso import lasso_target
from leveret_core.learning.links import Floats

NEWTON_WEIGHTS = 512
_MEMORY = 30
_HALVINGS = 40
_ROUNDING = 1e-15
_LEAST_CURVATURE = 1e-9
_STATIONARY = 1e-5


class Solver(Logistic):
    def __init__(self, job: LogisticJob, problem: Problem) -> None:
        super().__init__(job, problem, standardise=True)
        self.rounds = job.params.max_iter or 1000
        self._flat_enough = 1e-8 if job.params.tol is None else job.params.tol
        self._newton = self.point.size <= NEWTON_WEIGHTS
        self._memory: list[list[Floats]] = []
        self._arrive(self.point, *self._evaluate(self.point))

    @property
    def likely_rounds(self) -> int:
        return min(self.rounds, 10 if self._newton else 150)

    def state(self) -> dict[str, Any]:
        return {"point": self.point, "memory": self._memory}

    def restore(self, state: dict[str, Any]) -> None:
        self._memory = state["memory"]
        self._arrive(state["point"], *self._evaluate(state["point"]))

    def advance(self, index: int, pause: Pause) -> Round:
        point, value, gradient = self.point, self._value, self._gradient
        if self._newton:
            hessian = self.hessian(self._margins)
            target = self.team.announce(lambda: self._newton_target(hessian))
        else:
            target = self.team.announce(self._quasi_newton_target)
        self._search(target)
        if self.team.leads and not self._newton:
            self._memory = [*self._memory, [self.point - point, self._gradient - gradient]][-_MEMORY:]
        flat = np.abs(self._steepest()).max(initial=0) <= self._flat_enough
        converged = bool(flat or value - self._value <= _ROUNDING * value)
        if index + 1 == self.rounds and not converged:
            self.problem.ctx.warn("The solver stopped before it converged. Raise 'max_iter' or 'alpha'.")
        if converged and (absent := self.problem.ctx.absent) and not self.problem.fold.pooled:
            self.problem.ctx.warn(
                f"The solver converged without {', '.join(absent)}, so only the others' rows count."
            )
        return Round(self._value, converged=converged)

    def details(self) -> dict[str, Any]:
        """With standard errors, if the model is the optimum of a smooth likelihood. This is collective."""
        details, problem = super().details(), self.problem
        if not self._newton or self.l1.any() or problem.ctx.job.class_weight:
            return details
        margins = self.margins(self.point)
        if np.abs(self.gradient(self.point, margins)).max(initial=0) > _STATIONARY:
            return details
        rows = problem.train.pooled if problem.weights is None else self.team.totals([problem.weights])[0]
        to_terms = (to_raw(problem.preprocessor) @ unscaling(self._shift, self._spread))[:, : len(self.l2)]
        given = self.hessian(margins), self.l2, float(rows), to_terms, self.link == "softmax"
        return details | {"standard_errors": self.team.announce(lambda: standard_errors(*given))}

    def _evaluate(self, point: Floats) -> tuple[Floats, float]:
        margins = self.margins(point)
        return margins, self.objective(point, margins)

    def _arrive(self, point: Floats, margins: Floats, value: float) -> None:
        self.point, self._margins, self._value = point, margins, value
        self._gradient = self.gradient(point, margins)

    def _search(self, target: Floats) -> None:
        """Halve the step until it gains a fair part of what the slope promises, or stay."""
        way = target - self.point
        slope = math.fsum((self._gradient * way + self.l1 * (np.abs(target) - np.abs(self.point))).flat)
        for halvings in range(_HALVINGS):
            step = 0.5**halvings
            point = self.point + step * way if halvings else target
            margins, value = self._evaluate(point)
            if value <= self._value * (1 + _ROUNDING) + 1e-4 * step * min(slope, 0):
                self._arrive(point, margins, value)
                return

    def _steepest(self) -> Floats:
        """The gradient with the L1 penalty's, which at zero is whatever makes the sum smallest."""
        at_zero = np.sign(self._gradient) * np.maximum(np.abs(self._gradient) - self.l1, 0)
        return np.where(self.point == 0, at_zero, self._gradient + self.l1 * np.sign(self.point))

    def _newton_target(self, hessian: Floats) -> Floats:
        # Rounding, and columns that repeat others, leave directions with no curvature or less.
        units = np.tile((1 + self.l2) ** -0.5, len(self.point))
        curvatures, axes = np.linalg.eigh(hessian * units * units[:, None])
        curvatures = np.maximum(np.abs(curvatures), _LEAST_CURVATURE)
        point, gradient = self.point.reshape(-1), self._gradient.reshape(-1)
        if self.l1.any():
            weights = np.tile(self.l1, len(self.point))
            target = lasso_target((axes * curvatures) @ axes.T, gradient, point, weights)
        else:
            target = point - units * (axes @ (axes.T @ (units * gradient) / curvatures))
        return np.asarray(target).reshape(self.point.shape)

    def _quasi_newton_target(self) -> Floats:
        steepest = self._steepest()
        free = (self.point != 0) | (steepest != 0)
        pairs = [(move * free, change * free) for move, change in self._memory]
        usable = [(move, change, bend) for move, change in pairs if (bend := np.vdot(move, change)) > 0]
        way, parts, diagonal = -steepest, [], 1 / (0.25 + self.l2)
        for move, change, bend in reversed(usable):
            parts.append(np.vdot(move, way) / bend)
            way = way - parts[-1] * change
        if usable:
            _, change, bend = usable[-1]
            diagonal = diagonal * bend / np.vdot(change, diagonal * change)
        way = way * diagonal
        for move, change, bend in usable:
            way = way + (parts.pop() - np.vdot(change, way) / bend) * move
        if not self.l1.any():
            return np.asarray(self.point + way)
        orthant = np.where(self.point == 0, -steepest, self.point)
        for allowed in (way, np.where(way * steepest < 0, way, 0)):
            target = np.where(
                (self.l1 > 0) & ((self.point + allowed) * orthant <= 0), 0, self.point + allowed
            )
            if np.vdot(steepest, target - self.point) <= 0.1 * np.vdot(steepest, way):
                break
        return target
