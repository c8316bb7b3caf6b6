"""A host in training: its bottom's forward and backward passes, in step with the guest."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from leveret_core.crypto.shared_layer import check_settings
from leveret_core.learning.task import unlike_parent
from leveret_core.models.bundle import Bundle
from leveret_core.runtime.context import Context
from leveret_core.vertical.alignment import Positions
from leveret_core.vertical.messages import checked
from leveret_core.vertical.network.design import Cipher, HostDesign, check_parent
from leveret_core.vertical.network.feature_audit import feature_leak
from leveret_core.vertical.network.inputs import BatchedRun, NetworkRows
from leveret_core.vertical.network.job import HeteroNNJob
from leveret_core.vertical.network.layer import HostEnd, check_width, starting_weights
from leveret_core.vertical.network.load import Load
from leveret_core.vertical.network.messages import Decision, EpochEnd, Selected
from leveret_core.vertical.network.networks import (
    Bottom,
    Tensors,
    as_tensor,
    build_interactive,
    finite,
    load_weights,
    optimizer_of,
    restore_optimizer,
    set_training,
    take_step,
    weights_of,
)
from leveret_core.vertical.network.seeding import private_generator, restore_torch, seed_torch, torch_state

SHARE = "share"
NOISE_KEY = "noise_key"
"""The secret from which an encrypted host's part draws the noise on its answers."""


class Host:
    """Construction makes every check that needs no peer."""

    def __init__(self, ctx: Context, job: HeteroNNJob) -> None:
        self._ctx, self._job = ctx, job
        self.rows = rows = NetworkRows(ctx, job)
        assert rows.bottom is not None and rows.width is not None
        self.design = HostDesign(cipher=Cipher.of(job), guest=job.guest, bottom=rows.bottom, width=rows.width)
        check_width(ctx.party, rows.width, job.interactive.out_dim)
        self._check_layer(Load(1))
        self.first_epoch = 0
        if ctx.model:
            parent = HostDesign.of(ctx.model)
            own = {
                name: tensor for name, tensor in ctx.model.tensors.items() if name not in (SHARE, NOISE_KEY)
            }
            check_parent(parent.cipher, own, self.design.cipher, weights_of(self._bottom()))
            if parent.width != rows.width:
                raise unlike_parent(f"the width of {ctx.party}'s bottom")
            self.first_epoch = parent.epochs

    def check_run(self, run: BatchedRun) -> None:
        self._check_layer(run.load)

    def _check_layer(self, load: Load) -> None:
        if settings := self.design.cipher.layer(self.design.width, load, self._ctx.compute.link_mbps):
            check_settings(settings)

    def learner(self, run: BatchedRun, saved: dict[str, Any] | None = None) -> HostLearner:
        """Open the interactive layer with the guest, at the start of a run or where it was saved."""
        ctx, design = self._ctx, self.design
        seed_torch(ctx, self._job, run.number)
        bottom, share = self._bottom(), None
        if tensors := saved["tensors"] if saved else ctx.model and ctx.model.tensors:
            load_weights(bottom, tensors)
            share = tensors.get(SHARE)
        elif design.cipher.method != "none":
            drawn = build_interactive(self._job.interactive, None, [design.width]).state_dict()
            share = starting_weights(design.cipher, drawn["host_model.0.weight"].numpy().T)
        end = HostEnd(ctx.link, ctx.hub, design.cipher, design.width, share, ctx.compute.link_mbps)
        return HostLearner(ctx, self._job, run, bottom.to(self.rows.device), end, saved)

    def _bottom(self) -> Bottom:
        return Bottom(self.design.bottom, self._ctx.policy.custom_modules, self.rows.sample)

    @torch.no_grad()
    def audit(self, run: BatchedRun, tensors: Tensors) -> None:
        """Tell this host's own people what the trained bottom's output says about its columns."""
        bottom, device = self._bottom(), self.rows.device
        load_weights(bottom, tensors)
        bottom.to(device).eval()

        def output(rows: NDArray[Any]) -> NDArray[Any]:
            return np.asarray(bottom(as_tensor(rows, device)).cpu().numpy())

        self._ctx.note(
            "feature_leak", feature_leak(run.inputs["train"], run.preprocessor.feature_names, output)
        )

    def part(self, run: BatchedRun, tensors: Tensors, epochs: int) -> Bundle:
        manifest = self._ctx.manifest(
            part=self._ctx.party,
            feature_names=list(run.preprocessor.kinds),
            preprocessing=run.preprocessor.model_dump(mode="json"),
            details={"design": self.design.model_copy(update={"epochs": epochs}).model_dump(mode="json")},
        )
        if SHARE in tensors:
            key = self._ctx.random.seed("scoring noise").to_bytes(32)
            tensors = {**tensors, NOISE_KEY: np.frombuffer(key, np.uint8)}
        return Bundle(manifest, tensors)


class HostLearner:
    def __init__(
        self,
        ctx: Context,
        job: HeteroNNJob,
        run: BatchedRun,
        bottom: Bottom,
        end: HostEnd,
        saved: dict[str, Any] | None,
    ) -> None:
        self._link, self._guest, self._run, self._bottom, self._end = ctx.link, ctx.hub, run, bottom, end
        self._device = torch.device(ctx.compute.device)
        self._optimizer = optimizer_of(job.optimizer, bottom)
        self._rng = private_generator(ctx, "noise", run.number)
        if saved:
            restore_optimizer(self._optimizer, saved["optimizer"])
            restore_torch(saved["torch"], self._device)
            self._rng.bit_generator.state = saved["rng"]

    def step(self, rows: Positions) -> None:
        a = self._forward("train", rows, train=True)
        gradient = self._end.receive(len(rows))
        if gradient is not None and a.requires_grad:
            a.backward(gradient.to(self._device))
            take_step(self._optimizer)

    def select(self, rows: Positions) -> Positions:
        self.score("train", rows)
        kept = self._link.receive(self._guest, Selected).kept
        return rows.compress(checked(kept, np.bool_, rows.shape, self._guest))

    def end_epoch(self, epoch: int, last: bool) -> bool:
        return self._link.receive(self._guest, EpochEnd).score

    @torch.no_grad()
    def score(self, split: str, rows: Positions) -> None:
        self._forward(split, rows, train=False)

    def decide(self) -> Decision:
        return self._link.receive(self._guest, Decision)

    def _forward(self, split: str, rows: Positions, train: bool) -> Tensor:
        set_training(self._bottom, train)
        a: Tensor = self._bottom(as_tensor(self._run.inputs[split][rows], self._device))
        self._end.send(finite(a, "The host's bottom output"), self._rng, train)
        return a

    def tensors(self) -> Tensors:
        share = self._end.share
        return weights_of(self._bottom) | ({} if share is None else {SHARE: share})

    def state(self) -> dict[str, Any]:
        return {
            "tensors": self.tensors(),
            "optimizer": self._optimizer.state_dict()["state"],
            "torch": torch_state(self._device),
            "rng": self._rng.bit_generator.state,
        }
