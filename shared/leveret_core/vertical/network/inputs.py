"""A party's own rows as the inputs of its bottom network, which is tried on a few of them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from leveret_core.data.dataset import Dataset, Rows, bad_data
from leveret_core.data.preprocess import Preprocessor
from leveret_core.errors import InputError
from leveret_core.learning.folds import equal_folds
from leveret_core.learning.task import unlike_parent
from leveret_core.nn.build import build_network, resolve_network
from leveret_core.nn.definitions import Network
from leveret_core.nn.optimizers import check_trainable
from leveret_core.runtime.context import Context
from leveret_core.vertical.alignment import Positions
from leveret_core.vertical.network.bins import fit_bins
from leveret_core.vertical.network.design import HostDesign
from leveret_core.vertical.network.job import BINNED, HeteroNNJob
from leveret_core.vertical.network.load import Load, training_load
from leveret_core.vertical.network.networks import Tensors, device_named
from leveret_core.vertical.network.windowed import WindowedRows, is_large
from leveret_core.vertical.rows import Aligned, OwnRows, Run

_SAMPLE_ROWS = 7


@dataclass(frozen=True)
class BatchedRun(Run):
    inputs: dict[str, Rows]
    load: Load
    places: dict[str, Positions] = field(default_factory=dict)
    """For the splits of the whole job's training rows, each row's place among those."""
    bins: Tensors | None = None
    """At a binned host."""

    @property
    def batch_rows(self) -> int:
        return self.load.batch_rows

    def follow(self, order: Positions) -> None:
        """Say in which order the training rows come next."""
        if isinstance(inputs := self.inputs["train"], WindowedRows):
            inputs.follow(order)


class NetworkRows(OwnRows):
    _job: HeteroNNJob

    def __init__(self, ctx: Context, job: HeteroNNJob) -> None:
        self.device = device_named(ctx.compute.device)
        check_trainable(job.optimizer)
        self.binned = ctx.party in job.binned
        if ctx.model and ctx.role == "host" and (HostDesign.of(ctx.model).bottom == BINNED) != self.binned:
            raise unlike_parent(f"whether {ctx.party}'s bottom is binned")
        if self.binned:
            self._read_for_bins(ctx, job)
        else:
            super().__init__(ctx, job, job.scale, job.impute)
        first = np.arange(min(len(self.train), _SAMPLE_ROWS))
        self.sample = torch.from_numpy(self.preprocessor.inputs(self.train.view(first))[first])
        self.bottom: Network | None = None
        self.width: int | None = None
        if (bottom := job.bottom(ctx.party)) is not None:
            self._settle_bottom(bottom)

    def _read_for_bins(self, ctx: Context, job: HeteroNNJob) -> None:
        """Bins need the amounts as they are, and the gaps."""
        super().__init__(ctx, job.model_copy(update={"scale": "none"}), "none", "keep")
        if not self.preprocessor.columns:
            problem = (
                f"a binned host needs a table with feature columns. Give {ctx.party} some, or a 'bottom' of "
                "layers."
            )
            raise bad_data(self.train.name, problem)
        if job.impute == "none" and not ctx.model:
            self.preprocessor = self.preprocessor.model_copy(update={"refuse_gaps": True})

    def _settle_bottom(self, definition: Network) -> None:
        party = self._ctx.party
        if not self.preprocessor.width:
            remedy = "Remove 'bottom' to bring labels only." if party == self._job.guest else "Add some."
            raise bad_data(self.train.name, f"it has no feature columns for {party}'s bottom. {remedy}")
        where = f"{party}'s bottom"
        self.bottom, output = settle_network(definition, self.sample, where, self._ctx.policy.custom_modules)
        self.width = output.shape[1]
        if (stated := self._job.stated_width(party)) not in (None, self.width):
            raise InputError(
                "bad_network",
                f"{where} gives {self.width} values a row, but 'interactive' expects {stated}. Leave "
                "'guest_dim' and 'host_dim' out, and they are inferred.",
            )

    def run(self, aligned: Aligned, number: int) -> BatchedRun:
        run, rows, bins = self._batched(super().run(aligned, number)), len(aligned["train"]), None
        places = {"train": np.arange(rows)}
        if number:
            out = equal_folds(rows, self._job.params.cv_param) == number
            places = {"train": np.flatnonzero(~out), "held_out": np.flatnonzero(out)}
        if self.binned:
            parent = self._ctx.model
            bins = parent.tensors if parent else fit_bins(run.preprocessor, run.splits["train"])
        return replace(run, places=places, bins=bins)

    def own_run(self) -> BatchedRun:
        return self._batched(super().own_run())

    def _batched(self, run: Run) -> BatchedRun:
        inputs = {name: self._inputs(run.preprocessor, split) for name, split in run.splits.items()}
        size = batch_rows(self._job, run.sizes["train"])
        load = training_load(self._job, run.sizes, size, self._ctx.link.session.attempt)
        return BatchedRun(run.number, run.splits, run.preprocessor, inputs, load)

    def _inputs(self, preprocessor: Preprocessor, rows: Dataset) -> Rows:
        """Encoding a row again in each epoch costs little only beside an encrypted step."""
        if is_large(preprocessor, rows) and self._job.params.encrypt_param.method != "none":
            return WindowedRows(preprocessor, rows)
        return preprocessor.inputs(rows)


def settle_network(
    definition: Network, sample: Tensor, where: str, allowed: list[str]
) -> tuple[Network, Tensor]:
    """The definition with its sizes filled in, and a trial network's output for `sample`, a vector a row."""
    resolved = resolve_network(definition, sample, where=where, allowed_modules=allowed)
    network = build_network(resolved, where=where, allowed_modules=allowed, sample=sample)
    with torch.no_grad():
        output = network.eval()(sample.clone())
    if not isinstance(output, Tensor) or output.shape[:1] != sample.shape[:1]:
        raise InputError("bad_network", f"{where}: it must give one tensor, with the rows as its first axis.")
    return resolved, output.reshape(len(sample), -1)


def batch_rows(job: HeteroNNJob, rows: int) -> int:
    return rows if job.params.batch_size == -1 else min(job.params.batch_size, rows)
