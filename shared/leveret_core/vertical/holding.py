"""A party's own rows and bottom network: loaded and checked, aligned, and split for each run of training."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from leveret_core.data.dataset import Dataset, Rows, bad_data, held_out
from leveret_core.data.load import load_dataset
from leveret_core.data.preprocess import Preprocessor, TextColumn
from leveret_core.errors import InputError
from leveret_core.jobs.vertical import VerticalJob
from leveret_core.models.bundle import Bundle
from leveret_core.nn.build import build_network, resolve_network
from leveret_core.nn.definitions import Network
from leveret_core.nn.optimizers import check_trainable
from leveret_core.plain import validate
from leveret_core.runtime.context import Context
from leveret_core.vertical.alignment import Positions, compare_id_forms, intersect, no_shared_rows
from leveret_core.vertical.design import unlike_parent
from leveret_core.vertical.networks import device_named

_SAMPLE_ROWS = 7

Aligned = dict[str, Positions]
"""The shared rows of `train` and, if there are any, of `validate`."""


@dataclass(frozen=True)
class Run:
    """The rows of one training from start to end: number 0 on all rows, or that of a fold, from 1.

    Its splits are `train`, perhaps `validate`, and a fold's `held_out`. Each is in order of id.
    """

    number: int
    splits: dict[str, Dataset]
    preprocessor: Preprocessor
    inputs: dict[str, Rows]
    batch_rows: int

    @property
    def sizes(self) -> dict[str, int]:
        return {name: len(split) for name, split in self.splits.items()}


def read_own(
    ctx: Context,
    job: VerticalJob,
    name: str,
    like: Preprocessor | None,
    labelled: bool,
    unique_ids: bool = True,
) -> Dataset:
    """One of this party's datasets, with the columns that `like` was fitted on, if given."""
    party = job.parties[ctx.party]
    return load_dataset(
        ctx.source(name),
        name=name,
        id=party.id,
        label=party.label if labelled else None,
        features=[] if job.bottom(ctx.party) is None else party.features,
        options=job.params.dataset if party.dataset_param is None else party.dataset_param,
        kinds=like.kinds if like and like.shape is None else None,
        unique_ids=unique_ids,
    )


def preprocessor_of(bundle: Bundle) -> Preprocessor:
    return validate(Preprocessor, bundle.manifest.preprocessing, "The model's preprocessing", "bad_model")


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


class Holding:
    """Construction reads the party's data and makes every check on it that needs no peer."""

    def __init__(self, ctx: Context, job: VerticalJob) -> None:
        self._ctx, self._job = ctx, job
        party = job.parties[ctx.party]
        assert party.dataset is not None
        self.device = device_named(ctx.compute.device)
        check_trainable(job.optimizer)
        if ctx.model and list(ctx.model.manifest.parties.items()) != list(job.roles.items()):
            raise unlike_parent("their parties, or the order of them")
        inherited = preprocessor_of(ctx.model) if ctx.model else None
        self.train = read_own(ctx, job, party.dataset, inherited, labelled=True).sorted_by_id()
        self._preprocessor = inherited or Preprocessor.fit(self.train, job.scale, job.impute)
        self.validate = self.train
        """The rows among which validation rows are looked for."""
        if party.validation:
            self.validate = read_own(ctx, job, party.validation, self._preprocessor, True).sorted_by_id()
        pa.default_memory_pool().release_unused()  # Reading leaves it more than the rows themselves take.
        first = np.arange(min(len(self.train), _SAMPLE_ROWS))
        self.sample = torch.from_numpy(self._preprocessor.inputs(self.train.view(first))[first])
        self.bottom: Network | None = None
        self.width: int | None = None
        if (bottom := job.bottom(ctx.party)) is not None:
            self._settle_bottom(bottom)

    def _settle_bottom(self, definition: Network) -> None:
        party = self._ctx.party
        if not self._preprocessor.width:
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

    def align(self) -> Aligned:
        """Find the shared rows, together with the other parties."""
        ctx, job = self._ctx, self._job
        compare_id_forms(ctx, self.train.ids)
        shared = intersect(ctx, self.train.ids)
        aligned = {"train": shared}
        if job.parties[job.guest].validation:
            aligned["validate"] = intersect(ctx, self.validate.ids)
        elif job.validation_fraction:
            out = held_out((self.train.ids[row] for row in shared.tolist()), job.validation_fraction)
            aligned = {"train": shared[~out], "validate": shared[out]}
        ctx.agree(lambda: self._check_overlap(len(shared), aligned))
        return aligned

    def _check_overlap(self, shared: int, aligned: Aligned) -> None:
        job, cv = self._job, self._job.params.cv_param
        if not shared:
            raise no_shared_rows("dataset")
        self._ctx.policy.check_intersection(self._ctx.party, len(aligned["train"]) or shared)
        if job.validation_fraction and not all(len(rows) for rows in aligned.values()):
            problem = f"validation_fraction leaves none of the {shared} shared rows on one side. Change it."
            raise InputError("too_few_rows", problem)
        if "validate" in aligned and not len(aligned["validate"]):
            raise no_shared_rows("'validate' dataset")
        if cv.need_cv and len(aligned["train"]) < 2 * cv.n_splits:
            problem = (
                f"{len(aligned['train'])} shared rows are too few for {cv.n_splits} folds. Lower n_splits."
            )
            raise InputError("too_few_rows", problem)

    def run(self, aligned: Aligned, number: int) -> Run:
        rows, job = aligned["train"], self._job
        splits = {"train": self.train.view(rows)}
        if "validate" in aligned:
            splits["validate"] = self.validate.view(aligned["validate"])
        if number:
            out = fold_of(job, len(rows)) == number
            splits |= {"train": self.train.view(rows[~out]), "held_out": self.train.view(rows[out])}
        preprocessor = self._preprocessor if self._ctx.model else self._refit(splits["train"])
        inputs = {name: preprocessor.inputs(split) for name, split in splits.items()}
        return Run(number, splits, preprocessor, inputs, batch_rows(job, len(splits["train"])))

    def _refit(self, rows: Dataset) -> Preprocessor:
        """Scale by the rows trained on. Categories stay those of the file, so the bottom's width holds."""
        whole = self._preprocessor
        if rows.frame is None:
            return whole
        numeric = [column.name for column in whole.columns if not isinstance(column, TextColumn)]
        fitted = Preprocessor.fit(replace(rows, frame=rows.frame[numeric]), self._job.scale, self._job.impute)
        by_name = {column.name: column for column in fitted.columns}
        return whole.model_copy(update={"columns": [by_name.get(old.name, old) for old in whole.columns]})


def batch_rows(job: VerticalJob, rows: int) -> int:
    return rows if job.params.batch_size == -1 else min(job.params.batch_size, rows)


def fold_of(job: VerticalJob, rows: int) -> Positions:
    """The fold, from 1, that holds each row out."""
    cv = job.params.cv_param
    folds = 1 + np.arange(rows) * cv.n_splits // rows
    return np.random.default_rng(cv.random_seed).permutation(folds) if cv.shuffle else folds


def run_sizes(job: VerticalJob, aligned: Aligned) -> dict[int, int]:
    """Each run's number, in the order in which they are trained, with its count of training rows."""
    rows, cv = len(aligned["train"]), job.params.cv_param
    held = np.bincount(fold_of(job, rows))[1:].tolist() if cv.need_cv else []
    return {number: rows - count for number, count in enumerate(held, 1)} | {0: rows}
