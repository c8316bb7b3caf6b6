"""The guest's side of each exchange in a run of training.

A host waits for its gradient, so that is computed and sent first. The guest's own backward pass and its
optimizer then run while the hosts work. A binned host gets none, so its weights count among the guest's own,
and learn from the true labels.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from leveret_core.learning.stopping import Monitor
from leveret_core.learning.task import Task
from leveret_core.runtime.context import Context
from leveret_core.runtime.stopwatch import Stopwatch
from leveret_core.vertical.alignment import Positions
from leveret_core.vertical.network.host_terms import HostTerms
from leveret_core.vertical.network.inputs import BatchedRun
from leveret_core.vertical.network.job import HeteroNNJob
from leveret_core.vertical.network.label_audit import LabelAudit
from leveret_core.vertical.network.layer import GuestEnds
from leveret_core.vertical.network.messages import Decision, EpochEnd, Selected
from leveret_core.vertical.network.networks import (
    GuestNetwork,
    Tensors,
    as_tensor,
    finite,
    optimizer_of,
    restore_optimizer,
    set_training,
    take_step,
    weights_of,
)
from leveret_core.vertical.network.objective import DecoyObjective, Objective
from leveret_core.vertical.network.seeding import private_generator, restore_torch, torch_state
from leveret_core.vertical.network.selection import Selector
from leveret_core.vertical.network.views import Views
from leveret_core.vertical.reference import keep_answers

LAYER = "layer."
"""Before a host's name, the name of the guest's matrix or share for that host."""
_GRADIENT = "The gradient at the interactive layer"


class GuestLearner:
    def __init__(
        self,
        ctx: Context,
        job: HeteroNNJob,
        run: BatchedRun,
        task: Task,
        watched: list[str],
        network: GuestNetwork,
        objective: Objective,
        ends: GuestEnds,
        saved: dict[str, Any] | None,
        views: Mapping[str, Views],
    ) -> None:
        self._ctx, self._params, self._run, self._task = ctx, job.params, run, task
        self._network, self._objective, self._ends, self._views = network, objective, ends, views
        unit = network.design.label_unit
        self._pace = unit.pace(job) if unit else 1.0
        self._device = torch.device(ctx.compute.device)
        self._optimizer = optimizer_of(job.optimizer, network.top, network.bottom, network.lifts)
        self._plain = list(network.interactive.parameters())
        self._labels = {name: task.encode(split) for name, split in run.splits.items()}
        self._relative_weights = {
            name: split.weights / (split.weights.mean() or math.nan)
            for name, split in run.splits.items()
            if split.weights is not None
        }
        self._rngs = {host: private_generator(ctx, "rounding", run.number, host) for host in ends.widths}
        self._selector = None
        if (selection := job.params.selector_param).method:
            rng = private_generator(ctx, "selection", run.number)
            self._selector = Selector(selection, run.sizes["train"], rng)
        audited = task.classes and ends.trained
        self.audit = LabelAudit(self._labels["train"], job.interactive.out_dim) if audited else None
        history = saved["history"] if saved else []
        self.monitor = Monitor(job.params.validation, watched, job.params.tolerance, history)
        self._loss_sum, self._updates, self._selections = 0.0, 0, 0
        self._updating, self._selecting = Stopwatch(), Stopwatch()
        self._scores: dict[str, list[tuple[float, np.ndarray]]] = {}
        self.host_terms = HostTerms(run.sizes["train"], saved.get("host_terms") if saved else None)
        if saved:
            self._restore(saved)

    def step(self, rows: Positions) -> None:
        with self._updating:
            loss = self._step(rows)
        self._updates += 1
        if self._selector is None:
            self._loss_sum += loss * len(rows)

    def _step(self, rows: Positions) -> float:
        network, objective, chosen = self._network, self._objective, as_tensor(rows, self._device)
        set_training(network, True)
        own = network.own_term(as_tensor(self._run.inputs["train"][rows], self._device))
        terms = self._receive("train", rows, train=True)
        narrow = {host: self._ends.last_terms[host].requires_grad_() for host in network.design.binned}
        own = sum(network.lifted(narrow).values(), own)
        # The gradient at `terms` is also that at `own`. Their sum's would be wrong under an in-place layer.
        output = network(own.detach() + terms.requires_grad_())
        if isinstance(objective, DecoyObjective):
            weights = as_tensor(self._selector.weights[rows], self._device) if self._selector else None
            (d,) = torch.autograd.grad(
                objective.hosts_loss(output, chosen, weights) * self._pace, terms, retain_graph=True
            )
            self._send(rows, d + objective.restraint(terms.detach()))
            ((loss := objective.loss(output, chosen, weights)) * self._pace).backward()
        else:
            ((loss := objective.loss(output, chosen)) * self._pace).backward()
            assert terms.grad is not None
            self._send(rows, terms.grad)
        finite(loss, "The loss")
        if own.requires_grad:
            own.backward(terms.grad)
        if narrow:
            d_of = {host: finite(z.grad, _GRADIENT) for host, z in narrow.items() if z.grad is not None}
            self._ends.send(d_of, self._params.binned_layer_lr, self._rngs)
        take_step(self._optimizer)
        with torch.no_grad():
            for weight in self._plain:
                assert weight.grad is not None
                weight.sub_(weight.grad, alpha=self._params.interactive_layer_lr)
                weight.grad = None
        return loss.item()

    def _send(self, rows: Positions, d: Tensor) -> None:
        d = finite(d, _GRADIENT).cpu()
        self._ends.send(dict.fromkeys(self._ends.trained, d), self._params.interactive_layer_lr, self._rngs)
        if self.audit:
            self.audit.sent(rows, d.numpy())

    @torch.no_grad()
    def select(self, rows: Positions) -> Positions:
        assert self._selector is not None
        with self._selecting:
            output, chosen = self._forward("train", rows), as_tensor(rows, self._device)
            kept = self._selector.keep(rows, self._objective.shown_losses(output, chosen).cpu().numpy())
            self._ends.tell(Selected(kept=kept))
        self._selections += 1
        self._loss_sum += finite(self._objective.loss(output, chosen), "The loss").item() * len(rows)
        if self.audit:
            self.audit.selected(rows[kept])
        return rows[kept]

    def end_epoch(self, epoch: int, last: bool) -> bool:
        score = self.monitor.close_epoch(epoch, self._loss_sum / len(self._labels["train"]), last)
        self._loss_sum = 0.0
        self._ends.tell(EpochEnd(score=score))
        for views in self._views.values():
            views.close()
        return score

    @torch.no_grad()
    def score(self, split: str, rows: Positions) -> None:
        output = self._forward(split, rows)
        if split == "train":
            terms = self._ends.last_terms
            self.host_terms.add(rows, terms | self._network.lifted(terms))
        weights = self._relative_weights[split][rows] if split in self._relative_weights else None
        loss_sum = self._objective.mean_loss(output, self._labels[split][rows], weights) * len(rows)
        self._scores.setdefault(split, []).append((loss_sum, self._network.answers(output)))

    def decide(self) -> Decision:
        metrics, given = {}, {}
        for split, batches in self._scores.items():
            labels, answers = self._labels[split], np.concatenate([answers for _, answers in batches])
            loss, given[split] = sum(loss_sum for loss_sum, _ in batches) / len(labels), answers
            metrics[split] = {
                **self._task.metrics(labels, answers, self._run.splits[split].weights),
                "loss": loss if math.isfinite(loss) else None,
            }
        self._scores = {}
        best, stop = self.monitor.decide(metrics)
        kept = bool(metrics) and self.monitor.kept is self.monitor.history[-1]
        self.host_terms.close(keep=kept)
        for split, answers in given.items() if kept and self._ends.widths and not self._run.number else ():
            keep_answers(self._ctx, self._task, split, answers)
        decision = Decision(best=best, stop=stop)
        self._ends.tell(decision)
        for views in self._views.values():
            views.close()
        if self.audit:
            self.audit.end_epoch()
        return decision

    def _forward(self, split: str, rows: Positions) -> Tensor:
        set_training(self._network, False)
        own = self._network.own_term(as_tensor(self._run.inputs[split][rows], self._device))
        joined = own + self._receive(split, rows, train=False)
        output: Tensor = self._network(sum(self._network.lifted(self._ends.last_terms).values(), joined))
        return output

    def _receive(self, split: str, rows: Positions, train: bool) -> Tensor:
        """The sum of the trained hosts' terms."""
        terms = self._ends.receive(len(rows), train)
        for host, views in self._views.items() if split in self._run.places else ():
            views.add(self._run.places[split][rows], self._ends.last_terms[host])
        return terms.to(self._device)

    def selection_report(self) -> dict[str, Any]:
        """What selection saved against a step on every batch, at the speed of the steps that were taken."""
        spent = self._selecting.seconds + self._updating.seconds
        unselective = self._updating.seconds * self._selections / max(self._updates, 1)
        return {
            "batches": self._selections,
            "updates": self._updates,
            "seconds": spent,
            "seconds_saved": unselective - spent if self._updates else None,
        }

    def tensors(self) -> Tensors:
        layers = {LAYER + host: weights for host, weights in self._ends.weights.items()}
        return weights_of(self._network) | layers

    def state(self) -> dict[str, Any]:
        return {
            "tensors": self.tensors(),
            "optimizer": self._optimizer.state_dict()["state"],
            "torch": torch_state(self._device),
            "rngs": {host: rng.bit_generator.state for host, rng in self._rngs.items()},
            "selector": self._selector and self._selector.state(),
            "audit": self.audit and self.audit.state(),
            "history": self.monitor.history,
            "counts": [self._loss_sum, self._updates, self._selections],
            "seconds": [self._updating.seconds, self._selecting.seconds],
            "scores": self._scores,
            "host_terms": self.host_terms.state,
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        restore_optimizer(self._optimizer, saved["optimizer"])
        restore_torch(saved["torch"], self._device)
        for host, rng in self._rngs.items():
            rng.bit_generator.state = saved["rngs"][host]
        if self._selector:
            self._selector.restore(saved["selector"])
        if self.audit:
            self.audit.restore(saved["audit"])
        self._loss_sum, self._updates, self._selections = saved["counts"]
        self._updating, self._selecting = map(Stopwatch, saved["seconds"])
        self._scores = saved["scores"]
