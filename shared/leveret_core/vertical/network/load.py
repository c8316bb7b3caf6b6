"""How much a job asks of each encrypted layer, from which the cipher is sized for the whole job's leak."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from leveret_core.vertical.network.job import HeteroNNJob

SCORED_ROWS = 1 << 36
"""What one scoring job or online session is planned for: seven months at 3,500 rows a second."""


class Load(NamedTuple):
    """The fields of these names in `LayerSettings`."""

    batch_rows: int
    trains: bool = True
    steps: int = 1
    layers: int = 1


def training_load(job: HeteroNNJob, sizes: Mapping[str, int], batch_rows: int, attempt: int) -> Load:
    """Of a run whose splits have these sizes, if every epoch is scored. A pass forwards counts as a step."""
    params = job.params
    rows = sizes["train"] * (2 if params.selector_param.method else 1) + sum(sizes.values())
    runs = 1 + (params.cv_param.n_splits if params.cv_param.need_cv else 0)
    steps = params.epochs * (rows // batch_rows + 2)
    return Load(batch_rows, True, steps, _parts(attempt) * runs * len(job.hosts))


def scoring_load(hosts: int, batch_rows: int, attempt: int) -> Load:
    return Load(batch_rows, False, SCORED_ROWS // batch_rows, _parts(attempt) * max(hosts, 1))


def _parts(attempt: int) -> int:
    """Work that is done again leaks again, so attempt k gets 1/(k(k+1)) of the bound. Those add up to 1."""
    return attempt * (attempt + 1)
