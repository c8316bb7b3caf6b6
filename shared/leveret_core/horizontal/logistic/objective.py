"""What HomoLR's solver and its named optimizers share: the pooled objective and its derivatives.

A row's terms are rounded to integers before any are added, and come from element-wise arithmetic, never
from a matrix product whose rounding depends on the row's position. So the sums, and the model, are the
same however the rows are divided.

A point has a row for each output: its weights, and then its intercept if there is one.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from leveret_core.errors import InputError
from leveret_core.horizontal.learner import Learner, Part, Problem, Tensors
from leveret_core.horizontal.logistic.job import LogisticJob
from leveret_core.learning.fixed import check_range, scale_for
from leveret_core.learning.links import Floats, Link, apply_link, sigmoid, softmax
from leveret_core.learning.moments import moments

_CHUNK_VALUES = 1 << 20


class Logistic(Learner):
    """With `standardise`, points refer to centred and scaled inputs. The objective stays the job's."""

    def __init__(self, job: LogisticJob, problem: Problem, standardise: bool) -> None:
        super().__init__(problem)
        params, count = job.params, problem.class_count
        assert count is not None
        self.link: Link = "sigmoid" if count == 2 else "ovr" if params.multi_class == "ovr" else "softmax"
        self._intercept = params.init_param.fit_intercept
        self._inputs = self.team.agree(self._encode)
        inputs = np.ascontiguousarray(self._inputs[problem.train].T)
        self._width = len(inputs)
        self.shares = problem.shares()
        self._weights = 1.0 if self.shares.among_all is None else self.shares.among_all
        _, means, stds = np.array(moments(self.team, inputs, self.shares.among_all)).reshape(-1, 3).T
        self._stds = stds
        self._shift = means if standardise and self._intercept else np.zeros(self._width)
        sizes = np.sqrt((means - self._shift) ** 2 + stds**2)
        self._spread = np.where(standardise & (sizes > 1e-12 * np.abs(means)), sizes, 1.0)
        constant = np.ones(int(self._intercept))
        self.columns = np.vstack(
            [
                (inputs - self._shift[:, None]) / self._spread[:, None],
                np.ones((len(constant), inputs.shape[1])),
            ]
        )
        # Residuals are within ±1 and the mean weight is 1, so a column's terms add up to at most the rows
        # times its mean size.
        bounds = problem.train.pooled * np.append(sizes / self._spread, constant)
        self._scales = np.array([scale_for(bound, 61) for bound in bounds])
        classes = np.arange(count)[1:] if count == 2 else np.arange(count)
        self.hits = (problem.train.targets == classes[:, None]).astype(np.float64)
        reach = np.append(1 / self._spread, 0 * constant)
        self.l1 = params.alpha * reach * (params.penalty == "l1")
        self.l2 = params.alpha * reach**2 * (params.penalty == "l2")
        self.point: Floats = np.zeros((len(classes), len(self.columns)))
        if problem.start:
            self.load(problem.start)

    def _encode(self) -> dict[Part, Floats]:
        problem, parent = self.problem, self.problem.ctx.model
        if parent and parent.manifest.details["link"] != self.link:
            raise InputError(
                "bad_warm_start", "The model of 'warm_start' has another 'multi_class'. Use that."
            )
        return {part: problem.preprocessor.transform(part.dataset, np.float64) for part in problem.parts}

    def outputs(self, part: Part) -> Floats:
        model = self.tensors()
        return apply_link(self.link, _product(model["weight"], self._inputs[part].T) + model["bias"][:, None])

    def tensors(self) -> Tensors:
        weight = self.point[:, : self._width] / self._spread
        return {"weight": weight, "bias": self.point[:, self._width :].sum(axis=1) - self._shifted(weight)}

    def load(self, tensors: Tensors) -> None:
        bias = tensors["bias"] + self._shifted(tensors["weight"])
        self.point = np.column_stack([tensors["weight"] * self._spread, *[bias] * self._intercept])

    def _shifted(self, weight: Floats) -> Floats:
        return np.array([math.fsum(row) for row in weight * self._shift])

    def details(self) -> dict[str, Any]:
        return {"link": self.link, "spreads": [float(f"{std:.4g}") for std in self._stds]}

    def margins(self, point: Floats) -> Floats:
        return _product(point, self.columns)

    def chances(self, margins: Floats) -> Floats:
        return softmax(margins) if self.link == "softmax" else sigmoid(margins)

    def objective(self, point: Floats, margins: Floats) -> float:
        """The pooled mean log loss, plus the penalty."""
        if self.link == "softmax":
            lowered = margins - margins.max(axis=0)
            losses = np.log(np.exp(lowered).sum(axis=0)) - (lowered * self.hits).sum(axis=0)
        else:
            losses = np.logaddexp(0, margins * (1 - 2 * self.hits))
        penalties = self.l1 * np.abs(point) + self.l2 / 2 * point**2
        check_range(penalties, 1e300)
        (total,) = self.team.totals([losses * self._weights])
        return float(total / self.problem.train.pooled) + math.fsum(penalties.flat)

    def gradient(self, point: Floats, margins: Floats) -> Floats:
        """Of the pooled objective, without the L1 penalty."""
        residuals = (self.chances(margins) - self.hits) * self._weights
        check_range(residuals)
        sums = np.empty(point.shape, np.int64)
        for at, (column, scale) in enumerate(zip(self.columns, self._scales, strict=True)):
            sums[:, at] = np.rint(residuals * (column * scale)).astype(np.int64).sum(axis=1)
        return np.asarray(self.team.add(sums) / self._scales / self.problem.train.pooled + self.l2 * point)

    def hessian(self, margins: Floats) -> Floats:
        """Of the pooled objective on standardised inputs, to about six digits, which is ample for a step.

        It is a sum of squares of integers that stays below 2^53, where a matrix product is exact.
        """
        (outputs, width), pooled = self.point.shape, self.problem.train.pooled
        scale, chances = scale_for(math.sqrt(pooled), 25), self.chances(margins)
        roots = np.sqrt(chances if self.link == "softmax" else chances * (1 - chances))
        reach = np.broadcast_to(scale * np.sqrt(self._weights), margins.shape[1])
        sums = np.zeros((outputs * width, outputs * width))
        step = max(1, _CHUNK_VALUES // len(sums))
        for start in range(0, margins.shape[1], step):
            rows = slice(start, start + step)
            columns = self.columns[:, rows] * reach[rows]
            for at, root in enumerate(roots):
                block, terms = slice(at * width, (at + 1) * width), np.rint(columns * root[rows])
                sums[block, block] += terms @ terms.T
            if self.link == "softmax":
                terms = np.rint(chances[:, None, rows] * columns).reshape(len(sums), -1)
                sums -= terms @ terms.T
        curvature = self.team.add(sums.astype(np.int64)) / (scale**2 * pooled)
        return np.asarray(curvature + np.diag(np.tile(self.l2, outputs)))


def _product(weights: Floats, columns: Floats) -> Floats:
    margins = np.zeros((len(weights), columns.shape[1]))
    for weight, column in zip(weights.T, columns, strict=True):
        margins += weight[:, None] * column
    return margins
