"""HomoNN: each client trains the network on its own rows, and the networks are averaged (FedAvg).

An epoch is cut into the same number of stretches at every client, and a checkpoint is offered after each.
A stretch seeds torch afresh, so a checkpoint needs no generator's state.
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
from leveret_core.horizontal.learner import Cost, Learner, Part, Pause, Problem, Round, Tensors
from leveret_core.horizontal.network.averaging import Averager
from leveret_core.horizontal.network.job import NetworkJob
from leveret_core.horizontal.network.trainer import Trainer
from leveret_core.learning.fixed import OutOfRange
from leveret_core.learning.links import Floats
from leveret_core.models.network import load_weights, network_outputs, weights_of

STRETCH_WORK = 3e9
"""About a second's training, in weights times rows. A batch's own overhead counts as `_BATCH_WORK`."""
_BATCH_WORK = 3e6
_TRIAL_BATCHES = 3
_STEPS_TO_RESTART = 20
"""With fewer steps between averages, an optimizer that started afresh would never build up momentum."""


class FedAvg(Learner):
    def __init__(self, job: NetworkJob, problem: Problem) -> None:
        super().__init__(problem)
        self._job, self._params = job, job.params
        params, team, rows = job.params, self.team, len(problem.train.targets)
        self.rounds, self.stop_rule, self.tolerance = params.epochs, params.early_stop, params.tol
        self._batch_size = max(rows, 1) if params.batch_size == -1 else params.batch_size
        team.agree(self._build)
        self.load(problem.handed or team.announce(self.tensors))
        shares = problem.shares()
        self._mean_weight = 1.0 if shares.among_all is None else shares.among_all.sum() / max(rows, 1)
        self._weights = None if shares.among_own is None else torch.tensor(shares.among_own).float()
        weight = shares.own if params.weighted_aggregation else min(shares.own, 1)
        all_weights, batches = team.count(weight, len(self._batches(0)))
        self._averager = Averager(team, self._trainer.module, weight, all_weights)
        self._trainer.anchors = self._averager.anchors
        self.steps_per_round = math.ceil(batches / len(team.clients))
        # A convolution uses each weight many times, so a wide row counts for more than the weights.
        size = max(sum(map(torch.numel, self._averager.parameters)), 300 * problem.preprocessor.width)
        work = (problem.train.pooled * size + batches * _BATCH_WORK) / len(team.clients)
        self._stretches = min(math.ceil(work / STRETCH_WORK), self.steps_per_round)
        self._stretch, self._loss_sum = 0, 0.0
        self._every = min(params.aggregate_every_n_epoch or 1, params.epochs)
        brief = self._every * self.steps_per_round < _STEPS_TO_RESTART
        self._keeps_state = brief if params.keep_optimizer_state is None else params.keep_optimizer_state

    def _build(self) -> None:
        job, problem = self._job, self.problem
        if job.params.task_type == "binary" and problem.class_count != 2:
            message = f"'task_type' is binary, but there are {problem.class_count} classes. Leave it out."
            raise InputError("bad_labels", message)
        labels = problem.train.targets
        self._inputs = {part: problem.preprocessor.inputs(part.dataset) for part in problem.parts}
        self._labels = torch.as_tensor(labels if problem.class_count else labels.astype(np.float32))
        self._trainer = Trainer(problem.ctx, job, _sample(self._inputs[problem.train]), problem.class_count)

    def advance(self, index: int, pause: Pause) -> Round:
        batches = self._batches(index)
        while self._stretch < self._stretches:
            start, end = (len(batches) * at // self._stretches for at in (self._stretch, self._stretch + 1))
            self._trainer.seed(int(self._generator(index, self._stretch + 1).integers(2**63)))
            self._train(batches[start:end])
            self._stretch += 1
            if self._stretch < self._stretches:
                pause(self._stretch / self._stretches)
        (total,) = self.team.totals([self._loss_sum * self._mean_weight])
        self._stretch, self._loss_sum = 0, 0.0
        shared = (index + 1) % self._every == 0 or index + 1 == self.rounds
        if shared:
            self._averager.average()
            if not self._keeps_state:
                self._trainer.restart()
        return Round(float(total / self.problem.train.pooled), shared)

    def trial(self) -> Cost:
        batches = self._batches(0)
        self._train(batches[:1])  # The first step pays for what torch loads lazily.
        tried = batches[:_TRIAL_BATCHES]
        local = self.cost_of(lambda: self._train(tried)).seconds * len(batches) / max(len(tried), 1)
        self.team.count(0)  # Waiting for the slowest client is not part of an average's cost.
        average = self.cost_of(self._averager.average)
        return Cost(local + average.seconds / self._every, average.bytes / self._every)

    def _generator(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._job.seed, zlib.crc32(self.problem.ctx.party.encode()), *purpose])

    def _batches(self, epoch: int) -> list[NDArray[Any]]:
        """A last row that would be alone joins the batch before it: batch norm needs two."""
        count, size = len(self.problem.train.targets), self._batch_size
        order = self._generator(epoch, 0).permutation(count) if self._params.shuffle else np.arange(count)
        return np.split(order, range(size, count - (size > 1), size)) if count else []

    def _train(self, batches: list[NDArray[Any]]) -> None:
        inputs = self._inputs[self.problem.train]
        for rows in batches:
            weights = None if self._weights is None else self._weights[rows]
            self._loss_sum += self._trainer.step(torch.as_tensor(inputs[rows]), self._labels[rows], weights)
            if not math.isfinite(self._loss_sum):
                raise OutOfRange

    def outputs(self, part: Part) -> Floats:
        count, device = self.problem.class_count, self.problem.ctx.compute.device
        return network_outputs(self._trainer.module, self._inputs[part], self.details(), count, device)

    def tensors(self) -> Tensors:
        return weights_of(self._trainer.module)

    def load(self, tensors: Tensors) -> None:
        load_weights(self._trainer.module, tensors)

    def details(self) -> dict[str, Any]:
        return {"network": self._trainer.network, "loss": self._job.loss}

    def state(self) -> dict[str, Any]:
        return {
            "weights": self.tensors(),
            "anchors": self._averager.state(),
            "optimizer": self._trainer.optimizer.state_dict()["state"],
            "position": [self._stretch, self._loss_sum],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.load(state["weights"])
        self._averager.restore(state["anchors"])
        optimizer = self._trainer.optimizer
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state["optimizer"]})
        self._stretch, self._loss_sum = state["position"]

    def close(self) -> None:
        self._trainer.close()


def _sample(inputs: Rows) -> torch.Tensor:
    """A few rows to try the network on; zeros where a fold leaves this client none."""
    rows = torch.as_tensor(inputs[np.arange(min(len(inputs), 4))])
    return rows if len(rows) else rows.new_zeros(2, *rows.shape[1:])
