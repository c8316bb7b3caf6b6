"""HomoLR with one of FATE's optimizers, at torch's default settings.

With whole batches and `aggregate_iters: 1` each step follows the pooled gradient, so the result does not
depend on how the rows are divided. Otherwise each client steps through its own rows, and the weights are
averaged.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from leveret_core.horizontal.learner import Pause, Problem, Round
from leveret_core.horizontal.logistic.job import LogisticJob
from leveret_core.horizontal.logistic.objective import Logistic
from leveret_core.learning.links import Floats


class Descent(Logistic):
    def __init__(self, job: LogisticJob, problem: Problem) -> None:
        super().__init__(job, problem, standardise=False)
        self._params = params = job.params
        self.rounds = params.max_iter or 100
        self.stop_rule, self.tolerance = params.early_stop, 1e-4 if params.tol is None else params.tol
        if not problem.start:
            self.point = self.team.announce(lambda: _start(job, self.point.shape))
        self._shared = self.point
        self._first, self._second = np.zeros_like(self.point), np.zeros_like(self.point)
        self._fading: Floats = np.ones(2)
        batches = 1 if params.batch_size == -1 else math.ceil(len(problem.train.targets) / params.batch_size)
        self._steps = problem.rounds_done * batches

    def state(self) -> dict[str, Any]:
        arrays = [self.point, self._shared, self._first, self._second, self._fading]
        return {"arrays": arrays, "steps": self._steps}

    def restore(self, state: dict[str, Any]) -> None:
        self.point, self._shared, self._first, self._second, self._fading = state["arrays"]
        self._steps = state["steps"]

    def advance(self, index: int, pause: Pause) -> Round:
        params = self._params
        shared = (index + 1) % params.aggregate_iters == 0 or index + 1 == self.rounds
        if params.batch_size == -1 and params.aggregate_iters == 1:
            self._step(self.gradient(self.point, self.margins(self.point)))
        else:
            self._local_epoch()
            if shared:
                self.point = self.team.average(self.point, self.shares.own, self.shares.pooled)
        if not shared:
            # The penalty is that of the last average, so that all clients report one loss.
            return Round(self.objective(self._shared, self.margins(self.point)), shared=False)
        loss = self.objective(self.point, self.margins(self.point))
        moved, self._shared = math.sqrt(math.fsum(((self.point - self._shared) ** 2).flat)), self.point
        return Round(loss, converged=params.early_stop == "weight_diff" and moved < self.tolerance)

    def _local_epoch(self) -> None:
        rows = self.columns.shape[1]
        size = max(rows, 1) if self._params.batch_size == -1 else self._params.batch_size
        for start in range(0, rows, size):
            columns, hits = self.columns[:, start : start + size], self.hits[:, start : start + size]
            residuals = self.chances(self.point @ columns) - hits
            if self.shares.among_own is not None:
                residuals *= self.shares.among_own[start : start + size]
            self._step(residuals @ columns.T / columns.shape[1] + self.l2 * self.point)

    def _step(self, smooth_gradient: Floats) -> None:
        params = self._params
        slowing = 1 + params.decay * self._steps
        rate = params.learning_rate / (math.sqrt(slowing) if params.decay_sqrt else slowing)
        self._steps += 1
        self.point = self.point - rate * self._direction(smooth_gradient + self.l1 * np.sign(self.point))

    def _direction(self, gradient: Floats) -> Floats:
        match self._params.optimizer:
            case "nesterov_momentum_sgd":
                self._first = 0.9 * self._first + gradient
                return gradient + 0.9 * self._first
            case "rmsprop":
                self._second = 0.99 * self._second + 0.01 * gradient**2
                return np.asarray(gradient / (np.sqrt(self._second) + 1e-8))
            case "adagrad":
                self._second = self._second + gradient**2
                return np.asarray(gradient / (np.sqrt(self._second) + 1e-10))
            case "adam":
                self._first = 0.9 * self._first + 0.1 * gradient
                self._second = 0.999 * self._second + 0.001 * gradient**2
                # Running products, since `pow` may round differently at two clients.
                self._fading = self._fading * [0.9, 0.999]
                first, second = 1 - self._fading
                return np.asarray(self._first / first / (np.sqrt(self._second / second) + 1e-8))
        return gradient


def _start(job: LogisticJob, shape: tuple[int, ...]) -> Floats:
    settings, generator = job.params.init_param, np.random.default_rng(job.seed)
    if settings.init_method == "random_uniform":
        return generator.random(shape)
    if settings.init_method == "random_normal":
        return generator.standard_normal(shape)
    return np.full(shape, {"zeros": 0.0, "ones": 1.0, "const": settings.init_const}[settings.init_method])
