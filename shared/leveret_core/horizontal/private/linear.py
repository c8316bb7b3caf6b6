"""Logistic regression as DP-SGD trains it. The model that it makes needs no torch."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch import Tensor, nn, optim
from torch.nn import functional

from leveret_core.data.dataset import Dataset, Rows
from leveret_core.data.encoding import NumericColumn
from leveret_core.data.preprocess import Preprocessor
from leveret_core.errors import InputError
from leveret_core.horizontal.learner import Tensors
from leveret_core.horizontal.private.model import Model
from leveret_core.learning.links import Floats, Link, apply_link
from leveret_core.runtime.context import Context

if TYPE_CHECKING:
    from leveret_core.horizontal.logistic.job import LogisticJob

_OPTIMIZERS: dict[str | None, Any] = {
    None: optim.Adam,
    "sgd": optim.SGD,
    "nesterov_momentum_sgd": partial(optim.SGD, momentum=0.9, nesterov=True),
    "rmsprop": optim.RMSprop,
    "adam": optim.Adam,
    "adagrad": optim.Adagrad,
}
_EPOCHS, _RATE = 100, 0.1


class Linear(Model):
    """Without an `optimizer`, Adam's rate falls to 0, so that the last steps average the noise out."""

    def __init__(self, ctx: Context, preprocessor: Preprocessor, _: Tensor, class_count: int | None) -> None:
        super().__init__(preprocessor)
        assert class_count is not None
        self._job = job = cast("LogisticJob", ctx.job)
        params, outputs = job.params, 1 if class_count == 2 else class_count
        self._link: Link = "sigmoid" if outputs == 1 else "ovr" if params.multi_class == "ovr" else "softmax"
        self.epochs, self.batch_size = params.max_iter or _EPOCHS, params.batch_size
        # The length of a usual row, and so of its gradient if it is scored quite wrongly. Cutting many
        # gradients would push the scores away from the real probabilities.
        self.max_grad_norm = math.sqrt(1 + (len(preprocessor.columns) or preprocessor.width))
        self.module = self._layer = nn.Linear(
            preprocessor.width, outputs, params.init_param.fit_intercept, dtype=torch.float64
        )
        self.load(ctx.model.tensors if ctx.model else self._zeros())
        if ctx.model and ctx.model.manifest.details["link"] != self._link:
            raise InputError(
                "bad_warm_start", "The model of 'warm_start' has another 'multi_class'. Use that."
            )
        named = params.optimizer or "learning_rate" in params.model_fields_set
        self._rate = params.learning_rate if named else _RATE
        self.optimizer = _OPTIMIZERS[params.optimizer](self.module.parameters(), lr=self._rate)

    def inputs(self, rows: Dataset) -> Rows:
        return self.preprocessor.transform(rows, np.float64)

    def losses(self, output: Tensor, targets: Tensor) -> Tensor:
        if self._link == "softmax":
            return functional.cross_entropy(output, targets, reduction="none")
        hits = targets[:, None] if self._link == "sigmoid" else functional.one_hot(targets, output.shape[1])
        return functional.binary_cross_entropy_with_logits(output, hits.to(output), reduction="none").sum(1)

    def step(self, taken: int, left: float) -> None:
        params, weight = self._job.params, self._layer.weight
        assert weight.grad is not None
        if params.penalty in ("l1", "l2"):
            weight.grad += params.alpha * (
                weight.detach().sign() if params.penalty == "l1" else weight.detach()
            )
        slowing = (1 + params.decay * taken) ** (0.5 if params.decay_sqrt else 1)
        self.optimizer.param_groups[0]["lr"] = self._rate * (1 / slowing if params.optimizer else left)
        self.optimizer.step()

    def outputs(self, inputs: Rows) -> Floats:
        model = self.tensors()
        return apply_link(self._link, model["weight"] @ np.asarray(inputs).T + model["bias"][:, None])

    def tensors(self) -> Tensors:
        return self._zeros() | {name: one.numpy().copy() for name, one in self.module.state_dict().items()}

    def load(self, tensors: Tensors) -> None:
        for name, own in self.module.state_dict().items():
            own.copy_(torch.tensor(tensors[name]).reshape(own.shape))

    def details(self) -> dict[str, Any]:
        """Only an amount's spread is ever read. A range reaches 10 of them either way."""
        spreads = []
        for column in self.preprocessor.columns:
            ends = column.seen.range if column.seen and self._job.scale != "standard" else None
            own = (
                (ends[1] - ends[0]) / 20 / column.scale if ends and isinstance(column, NumericColumn) else 1.0
            )
            spreads += [own] * len(column.input_names)
        return {"link": self._link, "spreads": spreads or [1.0] * self.preprocessor.width}

    def _zeros(self) -> Tensors:
        return {"weight": np.zeros(self._layer.weight.shape), "bias": np.zeros(self._layer.out_features)}


BUILD = Linear
