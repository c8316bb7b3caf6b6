"""A host in training: its bottom's forward and backward passes, in step with the guest."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from leveret_core.crypto.shared_layer import check_settings
from leveret_core.learning.task import unlike_parent
from leveret_core.models.bundle import Bundle
from leveret_core.runtime.context import Context
from leveret_core.site.policy import refusal
from leveret_core.vertical.alignment import Positions
from leveret_core.vertical.messages import checked
from leveret_core.vertical.network.bins import Bins, drawn_weights
from leveret_core.vertical.network.design import Cipher, HostDesign, check_parent
from leveret_core.vertical.network.feature_audit import answer_audit, feature_leak
from leveret_core.vertical.network.inputs import BatchedRun, NetworkRows
from leveret_core.vertical.network.job import BINNED, HeteroNNJob
from leveret_core.vertical.network.layer import HostEnd, check_width, starting_weights
from leveret_core.vertical.network.load import Load
from leveret_core.vertical.network.messages import Decision, EpochEnd, Exposure, Selected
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
from leveret_core.vertical.network.views import Views

SHARE = "share"
NOISE_KEY = "noise_key"
"""The secret from which an encrypted host's part draws the noise on its answers."""


class Host:
    """Construction makes every check that needs no peer."""

    def __init__(self, ctx: Context, job: HeteroNNJob) -> None:
        self._ctx, self._job = ctx, job
        self.rows = rows = NetworkRows(ctx, job)
        self.watched = [] if rows.binned else [ctx.party]
        """The hosts whose outputs this party keeps for the audit."""
        self.first_epoch = HostDesign.of(ctx.model).epochs if ctx.model else 0
        self._cipher = Cipher.of(job).narrowed(job.binned.get(ctx.party))
        if rows.binned:
            self._check_binned()
            return
        assert rows.width is not None
        self._check_layer(rows.width, Load(1))
        if ctx.model:
            parent = HostDesign.of(ctx.model)
            own = {
                name: tensor for name, tensor in ctx.model.tensors.items() if name not in (SHARE, NOISE_KEY)
            }
            check_parent(parent.cipher, own, self._cipher, weights_of(self._bottom(None)))
            if parent.width != rows.width:
                raise unlike_parent(f"the width of {ctx.party}'s bottom")

    def _check_binned(self) -> None:
        ctx = self._ctx
        if ctx.model:
            check_parent(HostDesign.of(ctx.model).cipher, {}, self._cipher, {})
        if self._cipher.method == "none":
            if not ctx.policy.allow_unprotected_features:
                raise refusal(ctx.party, "allow_unprotected_features", "does not send its bins in clear")
            ctx.warn(f"Without encryption, the guest reads the bin of each of {ctx.party}'s cells.")

    def check_run(self, run: BatchedRun) -> None:
        self._check_layer(self._width(run), run.load)

    def _width(self, run: BatchedRun) -> int:
        return self.rows.width or Bins(run.bins or {}).width

    def _check_layer(self, width: int, load: Load) -> None:
        check_width(self._ctx.party, width, self._cipher.out_dim)
        if settings := self._cipher.layer(width, load, self._ctx.compute.link_mbps, not self.rows.binned):
            check_settings(settings)

    def learner(
        self, run: BatchedRun, saved: dict[str, Any] | None = None, views: Mapping[str, Views] | None = None
    ) -> HostLearner:
        """Open the interactive layer with the guest, at the start of a run or where it was saved."""
        ctx, cipher, width = self._ctx, self._cipher, self._width(run)
        seed_torch(ctx, self._job, run.number)
        bottom, share = self._bottom(run.bins), None
        if tensors := saved["tensors"] if saved else ctx.model and ctx.model.tensors:
            load_weights(bottom, tensors)
            share = tensors.get(SHARE)
        elif cipher.method != "none":
            share = starting_weights(cipher, self._drawn(width))
        end = HostEnd(ctx.link, ctx.hub, cipher, width, share, ctx.compute.link_mbps, not self.rows.binned)
        own = (views or {}).get(ctx.party)
        return HostLearner(ctx, self._job, run, bottom.to(self.rows.device), end, saved, own)

    def _drawn(self, width: int) -> NDArray[Any]:
        if self.rows.binned:
            return drawn_weights(width, self._cipher.out_dim)
        drawn = build_interactive(self._job.interactive, None, [width]).state_dict()
        return np.asarray(drawn["host_model.0.weight"].numpy().T)

    def _bottom(self, bins: Tensors | None) -> Bottom | Bins:
        if self.rows.bottom is None:
            return Bins(bins or {})
        return Bottom(self.rows.bottom, self._ctx.policy.custom_modules, self.rows.sample)

    @torch.no_grad()
    def audit(self, run: BatchedRun, tensors: Tensors, views: Mapping[str, Views]) -> None:
        """Find what this host's outputs say about its columns. Only its own people hear of single ones."""
        ctx, device = self._ctx, self.rows.device
        if self.rows.binned:
            if self._cipher.method == "none":
                ctx.link.send(ctx.hub, Exposure(r2=1.0))
            else:
                answer_audit(ctx.link, ctx.hub, self._cipher, run, private_generator(ctx, "audit"))
            return
        bottom = self._bottom(None)
        load_weights(bottom, tensors)
        bottom.to(device).eval()

        def output(rows: NDArray[Any]) -> NDArray[Any]:
            return np.asarray(bottom(as_tensor(rows, device)).cpu().numpy())

        leak = feature_leak(run.inputs["train"], run.preprocessor.feature_names, output, views[ctx.party])
        ctx.note("feature_leak", leak)
        ctx.link.send(ctx.hub, Exposure(r2=round(leak["mean_r2"], 2) if leak else None))

    def part(self, run: BatchedRun, tensors: Tensors, epochs: int) -> Bundle:
        bottom, width = self.rows.bottom or BINNED, self._width(run)
        design = HostDesign(
            cipher=self._cipher, epochs=epochs, guest=self._job.guest, bottom=bottom, width=width
        )
        manifest = self._ctx.manifest(
            part=self._ctx.party,
            feature_names=list(run.preprocessor.kinds),
            preprocessing=run.preprocessor.model_dump(mode="json"),
            details={"design": design.model_dump(mode="json")},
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
        bottom: Bottom | Bins,
        end: HostEnd,
        saved: dict[str, Any] | None,
        views: Views | None,
    ) -> None:
        self._views = views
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
        if self._views:
            self._views.close()
        return self._link.receive(self._guest, EpochEnd).score

    @torch.no_grad()
    def score(self, split: str, rows: Positions) -> None:
        self._forward(split, rows, train=False)

    def decide(self) -> Decision:
        if self._views:
            self._views.close()
        return self._link.receive(self._guest, Decision)

    def _forward(self, split: str, rows: Positions, train: bool) -> Tensor:
        set_training(self._bottom, train)
        a: Tensor = self._bottom(as_tensor(self._run.inputs[split][rows], self._device))
        self._end.send(finite(a, "The host's bottom output"), self._rng, train)
        if self._views and split in self._run.places:
            self._views.add(self._run.places[split][rows], a)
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
