"""Reading a party's dataset as its job says, for training or for a model that exists."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from leveret_core.data.dataset import Dataset, bad_data
from leveret_core.data.load import load_dataset
from leveret_core.data.names import column_key
from leveret_core.data.source import Source
from leveret_core.data.style import Style
from leveret_core.errors import InputError
from leveret_core.jobs.base import Job

Purpose = Literal["train", "evaluate", "predict"]


def read_dataset(
    job: Job,
    party: str,
    source: Source,
    name: str,
    purpose: Purpose,
    kinds: Mapping[str, Style] | None = None,
) -> Dataset:
    """Every row, in the order of its file. `kinds` are the columns that are settled already, if they are.

    Ids must be unique where they are matched: in a vertical job, but for the rows that its guest scores.
    """
    own, training, labelled = job.holder(party), purpose == "train", purpose != "predict"
    if training and (kept := {*map(column_key, own.exclude)} & {*map(column_key, kinds or ())}):
        problem = f"The model under 'warm_start' needs '{min(kept)}', which 'exclude' names. Train afresh."
        raise InputError("bad_warm_start", problem)
    try:
        return load_dataset(
            source,
            name=name,
            id=own.id,
            id_optional=not job.vertical and own.id == "id",
            label=own.label if labelled else None,
            features=own.features,
            options=own.dataset_param,
            kinds=kinds,
            unique_ids=job.vertical and (training or party != job.guest),
            exclude=own.exclude,
            exclude_if_present=() if job.vertical else job.parties[job.guest].exclude,
            weight=own.weight if labelled else None,
            scoring=not training,
        )
    except InputError as error:
        if not (training and job.private) or error.code == "missing_column":
            raise
        # The reason may count the faulty rows exactly.
        problem = (
            f"{party} cannot read it. With 'differential_privacy' only {party} is told why, by "
            "`leveret jobs show` or in the error's `detail`."
        )
        raise bad_data(name, problem, f"{error.message} {error.detail or ''}".strip(), error.code) from None
