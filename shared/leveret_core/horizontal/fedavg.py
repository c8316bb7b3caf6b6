"""HomoNN: each client trains the network on its own rows, and the networks are averaged (FedAvg).

An epoch is cut into the same number of stretches at every client, and a checkpoint is offered after each.
A stretch seeds torch afresh, so a checkpoint needs no generator's state. The optimizer's state stays local.
"""

from __future__ import annotations

import math
import zlib
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from leveret_core.data.dataset import Rows
from leveret_core.errors import InputError
from leveret_core.horizontal.averaging import Averager
from leveret_core.horizontal.fixed import check_range
from leveret_core.horizontal.learner import Cost, Learner, Part, Pause, Problem, Round, Tensors
from leveret_core.jobs.horizontal import NetworkJob
from leveret_core.models.links import Floats
from leveret_core.models.network import load_weights, network_outputs, weights_of
from leveret_core.nn.arguments import blamed_on
from leveret_core.nn.build import build_network, resolve_network
from leveret_core.nn.definitions import is_kind, layers
from leveret_core.nn.losses import build_loss, check_output, fit_target
from leveret_core.nn.optimizers import build_optimizer, check_trainable

STRETCH_WORK = 3e9
"""About a second's training, in weights times rows. A batch's own overhead counts as `_BATCH_WORK`."""
_BATCH_WORK = 3e6
_TRIAL_BATCHES = 3
_DISTANCES = ("mseloss", "l1loss", "smoothl1loss", "huberloss", "poissonnllloss")


def has_classes(job: NetworkJob) -> bool:
    """`auto` means regression where the loss is a distance and the network does not end in probabilities."""
    if job.params.task_type != "auto":
        return job.params.task_type != "regression"
    *_, last = layers(job.model, "model")
    distance = str(job.loss.get("loss_fn")).casefold() in _DISTANCES
    return not distance or is_kind(last.definition, "Sigmoid", "Softmax")


class FedAvg(Learner):
    def __init__(self, job: NetworkJob, problem: Problem) -> None:
        super().__init__(problem)
        self._job, self._params, self._device = job, job.params, problem.ctx.compute.device
        params, team, rows = job.params, self.team, len(problem.train.targets)
        self.rounds, self.stop_rule, self.tolerance = params.epochs, params.early_stop, params.tol
        self._batch_size = max(rows, 1) if params.batch_size == -1 else params.batch_size
        team.agree(self._build)
        load_weights(self._module, team.announce(self.tensors))
        weight = rows if params.weighted_aggregation else min(rows, 1)
        all_weights, batches = team.count(weight, len(self._batches(0)))
        self._averager = Averager(team, self._module, weight, all_weights)
        self.steps_per_round = math.ceil(batches / len(team.clients))
        # A convolution uses each weight many times, so a wide row counts for more than the weights.
        size = max(sum(map(torch.numel, self._averager.parameters)), 300 * problem.preprocessor.width)
        work = (problem.train.pooled * size + batches * _BATCH_WORK) / len(team.clients)
        self._stretches = min(math.ceil(work / STRETCH_WORK), self.steps_per_round)
        self._stretch, self._loss_sum = 0, 0.0

    def _build(self) -> None:
        job, problem, allowed = self._job, self.problem, self.problem.ctx.policy.custom_modules
        if job.params.task_type == "binary" and problem.class_count != 2:
            raise InputError(
                "bad_labels", f"'task_type' is binary, but there are {problem.class_count} classes."
            )
        self._inputs = {
            part: problem.preprocessor.inputs(part.dataset) for part in (problem.train, problem.validate)
        }
        sample = _sample(self._inputs[problem.train])
        self._details = {
            "network": resolve_network(job.model, sample, allowed_modules=allowed),
            "loss": job.loss,
        }
        torch.manual_seed(job.seed)
        self._module = build_network(self._details["network"], allowed_modules=allowed, sample=sample)
        if problem.ctx.model:
            try:
                self.load(problem.ctx.model.tensors)
            except ValueError as error:
                message = "The model of 'warm_start' has other layers or sizes than this job's. Use the same."
                raise InputError("bad_warm_start", message, detail=str(error)) from None
        self._loss = build_loss(job.loss, allowed_modules=allowed)
        labels = problem.train.targets
        self._labels = torch.as_tensor(labels if problem.class_count else labels.astype(np.float32))
        with torch.no_grad(), blamed_on("model", "it fails on the first rows", private=True):
            output = self._module.eval()(sample)
            check_output(job.loss, job.model, output[0].numel(), problem.class_count)
        with torch.no_grad(), blamed_on("loss", "it fails on the first rows", private=True):
            self._loss_of(output, self._labels.new_zeros(len(output)))
        with blamed_on("compute.device", f"{problem.ctx.party} cannot use '{self._device}'", private=True):
            self._module.to(self._device)
            self._loss.to(self._device)
        check_trainable(job.optimizer)
        self._optimizer = build_optimizer(job.optimizer, self._module.parameters())

    def advance(self, index: int, pause: Pause) -> Round:
        batches = self._batches(index)
        while self._stretch < self._stretches:
            start, end = (len(batches) * at // self._stretches for at in (self._stretch, self._stretch + 1))
            torch.manual_seed(int(self._generator(index, self._stretch + 1).integers(2**63)))
            self._train(batches[start:end])
            self._stretch += 1
            if self._stretch < self._stretches:
                pause(self._stretch / self._stretches)
        (total,) = self.team.totals([self._loss_sum])
        self._stretch, self._loss_sum = 0, 0.0
        shared = (index + 1) % (self._params.aggregate_every_n_epoch or 1) == 0 or index + 1 == self.rounds
        if shared:
            self._averager.average()
        return Round(float(total / self.problem.train.pooled), shared)

    def trial(self) -> Cost:
        batches = self._batches(0)
        self._train(batches[:1])  # The first step pays for what torch loads lazily.
        tried = batches[:_TRIAL_BATCHES]
        local = self.cost_of(lambda: self._train(tried)).seconds * len(batches) / max(len(tried), 1)
        self.team.count(0)  # Waiting for the slowest client is not part of an average's cost.
        average = self.cost_of(self._averager.average)
        every = min(self._params.aggregate_every_n_epoch or 1, self.rounds)
        return Cost(local + average.seconds / every, average.bytes / every)

    def _generator(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._job.seed, zlib.crc32(self.problem.ctx.party.encode()), *purpose])

    def _batches(self, epoch: int) -> list[NDArray[Any]]:
        """A last row that would be alone joins the batch before it: batch norm needs two."""
        count, size = len(self.problem.train.targets), self._batch_size
        order = self._generator(epoch, 0).permutation(count) if self._params.shuffle else np.arange(count)
        return np.split(order, range(size, count - (size > 1), size)) if count else []

    def _train(self, batches: list[NDArray[Any]]) -> None:
        inputs, pull = self._inputs[self.problem.train], self._params.proximal_mu
        summed = getattr(self._loss, "reduction", None) == "sum"
        self._module.train()
        for rows in batches:
            with blamed_on("model", f"it fails on a batch of {self.problem.ctx.party}'s rows", private=True):
                self._optimizer.zero_grad()
                output = self._module(torch.as_tensor(inputs[rows], device=self._device))
                if not output.isfinite().all():
                    self._loss_sum = math.nan
                    break
                loss = self._loss_of(output, self._labels[rows].to(self._device))
                loss.backward()
                if pull:
                    self._pull_towards_average(pull)
                self._optimizer.step()
            self._loss_sum += loss.item() * (1 if summed else len(rows))
        check_range(self._loss_sum)

    def _loss_of(self, output: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        loss: torch.Tensor = self._loss(output, fit_target(self._loss, output, labels))
        return loss

    def _pull_towards_average(self, strength: float) -> None:
        for parameter, anchor in zip(self._averager.parameters, self._averager.anchors, strict=False):
            if parameter.grad is not None:
                parameter.grad = strength * (parameter.detach() - anchor) + parameter.grad

    def outputs(self, part: Part) -> Floats:
        count = self.problem.class_count
        return network_outputs(self._module, self._inputs[part], self._details, count, self._device)

    def tensors(self) -> Tensors:
        return weights_of(self._module)

    def load(self, tensors: Tensors) -> None:
        load_weights(self._module, tensors)

    def details(self) -> dict[str, Any]:
        return self._details

    def state(self) -> dict[str, Any]:
        return {
            "weights": self.tensors(),
            "anchors": self._averager.anchors,
            "optimizer": self._optimizer.state_dict()["state"],
            "position": [self._stretch, self._loss_sum],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.load(state["weights"])
        for anchor, saved in zip(self._averager.anchors, state["anchors"], strict=True):
            anchor.copy_(saved)
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state["optimizer"]})
        self._stretch, self._loss_sum = state["position"]


def _sample(inputs: Rows) -> torch.Tensor:
    """A few rows to try the network on; zeros where a fold leaves this client none."""
    rows = torch.as_tensor(inputs[np.arange(min(len(inputs), 4))])
    return rows if len(rows) else rows.new_zeros(2, *rows.shape[1:])
