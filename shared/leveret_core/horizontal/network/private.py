"""A network as DP-SGD trains it."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from leveret_core.data.dataset import Rows
from leveret_core.data.preprocess import Preprocessor
from leveret_core.horizontal.learner import Tensors
from leveret_core.horizontal.network.job import NetworkJob
from leveret_core.horizontal.network.trainer import Trainer
from leveret_core.horizontal.private.model import Model
from leveret_core.learning.links import Floats
from leveret_core.models.network import load_weights, network_outputs, weights_of
from leveret_core.nn.losses import build_loss
from leveret_core.nn.weighing import RowLosses
from leveret_core.runtime.context import Context


class Network(Model):
    max_grad_norm = 5.0

    def __init__(
        self, ctx: Context, preprocessor: Preprocessor, sample: Tensor, class_count: int | None
    ) -> None:
        super().__init__(preprocessor)
        job = ctx.job
        assert isinstance(job, NetworkJob)
        trainer, self._class_count = Trainer(ctx, job, sample, class_count), class_count
        self.module, self.optimizer, self.device = trainer.module, trainer.optimizer, ctx.compute.device
        self.epochs, self.batch_size = job.params.epochs, job.params.batch_size
        self._details = {"network": trainer.network, "loss": job.loss}
        self._losses = RowLosses(
            build_loss(job.loss, allowed_modules=ctx.policy.custom_modules).to(self.device)
        )
        with torch.no_grad():
            output = self.module.eval()(sample.to(self.device))
            labels = torch.zeros(len(output), dtype=torch.int64 if class_count else None, device=self.device)
            self._losses.check(output, labels, "the job has 'differential_privacy'")
        if ctx.compute.ranks > 1:
            ctx.warn(f"{ctx.party} trains in one process: 'differential_privacy' ignores 'compute.ranks'.")

    def losses(self, output: Tensor, targets: Tensor) -> Tensor:
        """Some losses raise an error at NaN, which would tell that one such row was drawn."""
        return self._losses(output.nan_to_num(), targets if self._class_count else targets.float())

    def step(self, taken: int, left: float) -> None:
        self.optimizer.step()

    def outputs(self, inputs: Rows) -> Floats:
        return network_outputs(self.module, inputs, self._details, self._class_count, self.device)

    def tensors(self) -> Tensors:
        return weights_of(self.module)

    def load(self, tensors: Tensors) -> None:
        load_weights(self.module, tensors)

    def details(self) -> dict[str, Any]:
        return self._details


BUILD = Network
