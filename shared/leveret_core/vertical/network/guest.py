"""The guest before and after training: checking its side, setting up each run, and packing its part."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from leveret_core.data.dataset import Dataset
from leveret_core.errors import InputError
from leveret_core.jobs.base import NO_GRADIENT
from leveret_core.learning.pool import Pool
from leveret_core.learning.task import unlike_parent
from leveret_core.learning.weights import training_weights
from leveret_core.models.bundle import Bundle
from leveret_core.nn.arguments import blamed_on
from leveret_core.nn.losses import build_loss, check_output
from leveret_core.nn.weighing import RowLosses, measure
from leveret_core.runtime.context import Context
from leveret_core.site.policy import COAE_ACCEPTED, COAE_REMEDY
from leveret_core.vertical.alone import PREFIX
from leveret_core.vertical.network.confusion import ConfusedLoss
from leveret_core.vertical.network.decoys import decoy_classes, decoy_values, default_epsilon, swap_chance
from leveret_core.vertical.network.design import Cipher, GuestDesign, check_parent
from leveret_core.vertical.network.feature_audit import joint_leak
from leveret_core.vertical.network.guest_learner import LAYER, GuestLearner
from leveret_core.vertical.network.inputs import BatchedRun, NetworkRows, settle_network
from leveret_core.vertical.network.job import HeteroNNJob, LabelProtection
from leveret_core.vertical.network.label_unit import label_unit
from leveret_core.vertical.network.layer import GuestEnds, starting_weights
from leveret_core.vertical.network.messages import Exposure
from leveret_core.vertical.network.networks import (
    GuestNetwork,
    Tensors,
    build_interactive,
    load_weights,
    weights_of,
)
from leveret_core.vertical.network.objective import DecoyObjective, Objective
from leveret_core.vertical.network.seeding import seed_privately, seed_torch
from leveret_core.vertical.network.views import Views
from leveret_core.vertical.rows import task_of

_FEW_VALUES = 10
"""A regression on so few values is a classification by another name, and as much in need of protection."""


class Guest:
    """Construction makes every check that needs no peer."""

    def __init__(self, ctx: Context, job: HeteroNNJob) -> None:
        self._ctx, self._job, self._allowed = ctx, job, ctx.policy.custom_modules
        self.host_terms: dict[str, Any] = {}
        self.watched = [] if job.params.encrypt_param.method == "none" else list(job.binned)
        """The hosts whose outputs this party keeps for the audit."""
        self.rows = rows = NetworkRows(ctx, job)
        self.task = task_of(ctx, job, rows.train, job.params.task_type == "regression")
        self._watched = self.task.watched(job.params.validation)
        labels = self.task.encode(rows.train)
        self.task.encode(rows.validate)
        asked = job.params.label_protection or LabelProtection()
        self._bounds = asked.bounds or (float(labels.min()), float(labels.max()))
        self.epsilon = None
        if job.label_method == "decoy":
            self.epsilon = asked.epsilon or default_epsilon(self.task.class_count)
            ctx.policy.check_epsilon(ctx.party, self.epsilon)
        elif job.label_method is None and len(np.unique(labels)) <= _FEW_VALUES:
            ctx.policy.check_unprotected(ctx.party)
        elif job.label_method == "coae" and ctx.policy.overlooks_coae:
            ctx.warn(f"At {ctx.party}: {COAE_ACCEPTED} {COAE_REMEDY}")
        method, scale = job.label_method or "none", self.task.classes or self._bounds
        self.shown_labels = None
        """What the job is charged in the ledger, unless no host gets a gradient."""
        if method != NO_GRADIENT:
            self.shown_labels = ctx.releases.labels(ctx.progress, method, self.epsilon, scale)
            ctx.releases.check_budget(self.shown_labels)
        elif job.params.coae_param.enable or (job.params.label_protection and asked.method != "none"):
            ctx.warn("The job's label protection has no effect here: binned hosts get no gradient.")
        build_interactive(job.interactive, rows.width, [1])
        joined = torch.zeros(len(rows.sample), job.interactive.out_dim)
        top, output = settle_network(job.top, joined, "top", self._allowed)
        check_output(job.loss, top, output.shape[1], self.task.class_count)
        self._try_loss(output, _as_labels(labels[: len(output)]))
        self.design = GuestDesign(
            cipher=Cipher.of(job),
            bottom=rows.bottom,
            width=rows.width,
            host_widths={},
            interactive=job.interactive,
            top=top,
            loss=job.loss,
            class_count=self.task.class_count,
            confused=job.label_method == "coae",
            label_unit=None if self.task.classes or ctx.began_with == 1 else label_unit(job, labels),
            binned=job.binned,
        )
        self.first_epoch = 0
        if ctx.model:
            parent = GuestDesign.of(ctx.model)
            if parent.binned != job.binned:
                raise unlike_parent("which hosts are binned, or the 'out_dim' of one")
            kept = {"host_widths": parent.host_widths, "label_unit": parent.label_unit}
            self.design = self.design.model_copy(update=kept)
            own = {
                name: one for name, one in ctx.model.tensors.items() if not name.startswith((LAYER, PREFIX))
            }
            check_parent(parent.cipher, own, self.design.cipher, weights_of(self._network()))
            self.first_epoch = parent.epochs

    def _try_loss(self, output: Tensor, labels: Tensor) -> None:
        params, loss = self._job.params, build_loss(self._job.loss, allowed_modules=self._allowed)
        if self.epsilon and self.task.classes is None and isinstance(loss, nn.BCELoss):
            problem = "A regression's decoys leave the range that BCELoss takes. Use BCEWithLogitsLoss."
            raise InputError("bad_network", problem)
        with blamed_on("loss", "it fails on the first rows", private=True):
            whole = measure(loss, output, labels)
        if whole.numel() != 1:
            raise InputError("bad_network", "loss: training needs one number for a batch, such as the mean.")
        if params.selector_param.method:
            RowLosses(loss).check(output, labels, "selector_param ranks rows")
        if self._job.weighted:
            RowLosses(loss).check(output, labels, "rows have weights")

    def check_run(self, run: BatchedRun) -> None:
        if self.task.classes and not run.number and len(np.unique(self.task.encode(run.splits["train"]))) < 2:
            raise InputError(
                "bad_labels", "The shared rows are all of one class, so there is nothing to learn."
            )
        self._weights(run.splits["train"])

    def _weights(self, rows: Dataset) -> Tensor | None:
        weights = training_weights(self._job, Pool(), rows, self.task.encode(rows), self.task.classes)
        return (
            None if weights is None else torch.tensor(weights / weights.mean()).float().to(self.rows.device)
        )

    def learner(
        self, run: BatchedRun, saved: dict[str, Any] | None = None, views: Mapping[str, Views] | None = None
    ) -> GuestLearner:
        """Open the interactive layer with every host, at the start of a run or where it was saved."""
        ctx, cipher = self._ctx, self.design.cipher
        ends = GuestEnds(ctx.link, ctx.peers, cipher, ctx.compute.link_mbps, self.design.binned)
        self.design = self.design.model_copy(update={"host_widths": ends.widths})
        seed_torch(ctx, self._job, run.number)
        network = self._network()
        if tensors := saved["tensors"] if saved else ctx.model and ctx.model.tensors:
            load_weights(network, tensors)
            ends.open({host: tensors[LAYER + host] for host in ctx.peers}, run.load)
        else:
            drawn, cipher_for = network.host_weights.items(), self.design.cipher_for
            ends.open({host: starting_weights(cipher_for(host), one) for host, one in drawn}, run.load)
            self._confuse(network)
        return self._learner(run, network, ends, self._decoys(run.splits["train"]), saved, views or {})

    def audit(self, run: BatchedRun, tensors: Tensors, views: Mapping[str, Views]) -> None:
        """Report what all that each host gave says about its columns."""
        ctx, leaks = self._ctx, {}
        for host in ctx.peers:
            told = ctx.link.receive(host, Exposure)
            r2 = told.r2
            if host in views:
                r2 = joint_leak(ctx.link, host, self.design.cipher, run, told.columns, views[host])
            if r2 is not None:
                leaks[host] = r2
        if ctx.began_with > 1:  # A checkpoint of the first release holds no earlier epoch's outputs.
            ctx.report(details={"feature_leak_r2": leaks})

    @property
    def lone_design(self) -> GuestDesign:
        return self.design.model_copy(update={"confused": False, "binned": {}})

    def lone_learner(self, run: BatchedRun, saved: dict[str, Any] | None) -> GuestLearner:
        """The same networks with no host, and so with the true labels."""
        seed_torch(self._ctx, self._job, run.number)
        network = GuestNetwork(self.lone_design, self._allowed, self.rows.sample)
        if saved:
            load_weights(network, saved["tensors"])
        ends = GuestEnds(self._ctx.link, [], self.design.cipher, None, {})
        return self._learner(run, network, ends, None, saved, {})

    def _network(self) -> GuestNetwork:
        return GuestNetwork(self.design, self._allowed, self.rows.sample)

    def _confuse(self, network: GuestNetwork) -> None:
        if network.confusion is not None:
            with torch.random.fork_rng(devices=[]):
                seed_privately(self._ctx.random.seed("coae"))
                network.confusion.fit(self._job.params.coae_param)

    def _decoys(self, rows: Dataset) -> Tensor | None:
        if self.epsilon is None:
            return None
        key, column = self._ctx.random.lasting_key, self._job.parties[self._ctx.party].label
        assert column is not None
        labels, classes = self.task.encode(rows), self.task.classes
        if classes is None:
            return _as_labels(decoy_values(key, column, rows.ids, labels, self._bounds, self.epsilon))
        return _as_labels(decoy_classes(key, column, rows.ids, labels, classes, self.epsilon))

    def _learner(
        self,
        run: BatchedRun,
        network: GuestNetwork,
        ends: GuestEnds,
        decoys: Tensor | None,
        saved: dict[str, Any] | None,
        views: Mapping[str, Views],
    ) -> GuestLearner:
        device, classes = self.rows.device, self.task.class_count or 0
        network.to(device)
        if network.confusion is None:
            loss = build_loss(self._job.loss, allowed_modules=self._allowed).to(device)
        else:
            loss = ConfusedLoss(network.confusion, network.chances)
        labels = _as_labels(self.task.encode(run.splits["train"])).to(device)
        weights = self._weights(run.splits["train"])
        objective = Objective(loss, labels, weights)
        if decoys is not None and self.epsilon:
            swap = swap_chance(self.epsilon, classes) if classes else 0.0
            objective = DecoyObjective(
                loss, labels, decoys.to(device), swap, classes, network.chances, weights
            )
        return GuestLearner(
            self._ctx, self._job, run, self.task, self._watched, network, objective, ends, saved, views
        )

    @property
    def protection(self) -> dict[str, Any]:
        """The labels' protection as it is applied, defaults filled in."""
        binned = {"binned_hosts": list(self._job.binned)} if self._job.binned else {}
        return {"label_protection": self._job.label_method or "none", "epsilon": self.epsilon, **binned}

    def part(self, run: BatchedRun, tensors: Tensors, epochs: int) -> Bundle:
        progress = self._ctx.progress
        manifest = self._ctx.manifest(
            part=self._ctx.party,
            task=self.task.kind,
            feature_names=list(run.preprocessor.kinds),
            classes=self.task.classes,
            positive_index=self.task.positive_index,
            threshold=self.task.threshold,
            preprocessing=run.preprocessor.model_dump(mode="json"),
            metrics=progress.metrics,
            details={
                "design": self.design.model_copy(update={"epochs": epochs}).model_dump(mode="json"),
                **self.protection,
                "leak_auc": progress.leak_auc,
                "host_terms": self.host_terms,
            },
        )
        return Bundle(manifest, tensors)


def _as_labels(labels: np.ndarray) -> Tensor:
    return torch.tensor(labels, dtype=torch.float32 if labels.dtype.kind == "f" else torch.int64)
