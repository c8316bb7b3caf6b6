"""Each row's gradient, clipped and added up by Opacus."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer
from torch import Tensor, nn

from leveret_core.data.dataset import Rows
from leveret_core.horizontal.private.model import Model
from leveret_core.learning.links import Floats

_VALUES_AT_ONCE = 1 << 24


class Clipper:
    """Opacus adds no noise here: its secure source, torchcsprng, does not run with this torch."""

    def __init__(self, model: Model, max_grad_norm: float) -> None:
        self._model, self.max_grad_norm = model, max_grad_norm
        for part in model.module.modules():
            if getattr(part, "inplace", False):  # Torch forbids it after a layer with a backward hook.
                vars(part)["inplace"] = False
        warnings.filterwarnings("ignore", "Full backward hook is firing")
        GradSampleModule(model.module, loss_reduction="sum")
        self._opacus = DPOptimizer(
            model.optimizer,
            noise_multiplier=0.0,
            max_grad_norm=max_grad_norm,
            expected_batch_size=None,
            loss_reduction="sum",
        )
        self.parameters: list[Any] = self._opacus.params
        self._sizes = [parameter.numel() for parameter in self.parameters]
        self._paddings: list[tuple[Any, int]] = [
            (part.weight, part.padding_idx)
            for part in model.module.modules()
            if isinstance(part, nn.Embedding) and part.padding_idx is not None and part.weight.requires_grad
        ]
        """Torch never trains an embedding's padding. Opacus would, and so would the noise."""

    def backward(self, inputs: Tensor, targets: Tensor) -> None:
        """Leave each row's gradient in the parameters' `grad_sample`."""
        model = self._model
        self._opacus.zero_grad(set_to_none=True)
        model.losses(model.module.train()(inputs.to(model.device)), targets.to(model.device)).sum().backward()
        for weight, at in self._paddings:
            weight.grad_sample[:, at] = 0

    def total(
        self, inputs: Rows, targets: NDArray[Any], weights: Floats | None, rows: NDArray[Any]
    ) -> Floats:
        """The sum over `rows`, to which none adds more than `max_grad_norm`. `weights` are at most 1."""
        total = np.zeros(sum(self._sizes))
        size = max(1, _VALUES_AT_ONCE // max(len(total), 100 * self._model.preprocessor.width))
        for start in range(0, len(rows), size):
            some = rows[start : start + size]
            self.backward(torch.as_tensor(inputs[some]), torch.as_tensor(targets[some]))
            self._weigh(None if weights is None else torch.as_tensor(weights[some]))
            self._opacus.clip_and_accumulate()
            total += torch.cat(
                [one.summed_grad.reshape(-1).cpu().double() for one in self.parameters]
            ).numpy()
        return total

    def set_gradient(self, gradient: Floats) -> None:
        for parameter, part in zip(
            self.parameters, torch.from_numpy(gradient).split(self._sizes), strict=True
        ):
            parameter.grad = part.view(parameter.shape).to(parameter)
        for weight, at in self._paddings:
            weight.grad[at] = 0

    def _weigh(self, weights: Tensor | None) -> None:
        """A weight scales the clipped gradient, as clipping would undo it. A row with NaN adds nothing."""
        samples = [parameter.grad_sample for parameter in self.parameters]
        lengths = torch.stack([one.reshape(len(one), -1).norm(dim=1) for one in samples]).norm(dim=0)
        finite = lengths.isfinite()
        if weights is None and finite.all():
            return
        factors = (self.max_grad_norm / lengths).clamp(max=1) * (
            1 if weights is None else weights.to(lengths)
        )
        for one in samples:
            one.nan_to_num_().mul_(factors.where(finite, 0).view(-1, *[1] * (one.dim() - 1)))
