"""Horizontal jobs with many clients, and with one that goes: the cost, and what the others learn of it."""

from __future__ import annotations

import os
import time
import timeit
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

from benchmarks import workloads
from benchmarks.meter import Figures, meter
from benchmarks.stack import Stack
from benchmarks.targets import Rows, middle
from leveret.stack.embedded import Embedded
from leveret_core.crypto.masks import Masks
from leveret_core.horizontal.network.averaging import Averager
from leveret_core.horizontal.set_aside import LEAST_SHARE, MOST_SHARE, set_aside
from leveret_core.learning.binning import bin_cuts
from leveret_core.learning.pool import Pool
from leveret_core.learning.trees.histograms import bin_codes
from leveret_core.runtime.context import Context
from leveret_core.runtime.entry import run
from tests.horizontal.clients import NAMES, breaking, logistic_job, network_job, train, trees_job

_WIDTHS = (32, 800, 800, 10)
_DRAWS = 40
_GONE = [(), NAMES[-1:]]


def clients(_: Stack | None) -> Rows:
    """FedAvg with 30 clients against 3, embedded. Target: 15 times the CPU."""
    with TemporaryDirectory(prefix="leveret-") as name:
        folder, rows = Path(name), {}
        for count in (3, 30):
            names = [f"client{number}" for number in range(count)]
            with Embedded(folder / "home", folder) as workspace:
                found = meter(workspace, workloads.fedavg(folder, names, widths=_WIDTHS), 12)
            rows[f"{count} clients"] = {key: found[key] for key in ("step_seconds", "step_cpu_seconds")}
            rows[f"{count} clients"]["masks_alone_cpu_seconds"] = _masks_alone(names)
    few, many = rows.values()
    return rows | {"growth": {key: many[key] / few[key] for key in few}}


def _masks_alone(names: list[str]) -> float:
    words = np.zeros(sum((ins + 1) * outs for ins, outs in pairwise(_WIDTHS)), np.uint32)
    masks = Masks(names[-1], {name: os.urandom(32) for name in names[:-1]}, os.urandom(32))
    return len(names) * min(timeit.repeat(lambda: masks.hide(words), timer=time.process_time, number=1))


def absence(_: Stack | None) -> Rows:
    """One of five clients goes: what sums with and without it show of it, and what the models lose."""
    with TemporaryDirectory(prefix="leveret-") as name:
        workloads.write_credit(Path(name))
        pooled = pd.concat(workloads.read_table(Path(name), one) for one in workloads.CREDIT_ROWS.values())
    pooled = pooled.sample(frac=1, random_state=0).assign(id=np.arange(len(pooled)))
    test, pooled = pooled.iloc[:4000], pooled.iloc[4000:]
    deals = {"like the others": pooled, "unlike them": pooled.sort_values("x0", kind="stable")}
    rows: Rows = {}
    for kind, frame in deals.items():
        rows[kind] = _from_sums(frame) | {"network_update": _from_averages(_fifths(frame))}
    jobs = logistic_job(), trees_job(num_trees=50, learning_rate=0.1), network_job(epochs=10, batch_size=256)
    for job, halfway in zip(jobs, (3, 25, 5), strict=True):
        job["params"] |= {"min_clients": 4, "callback_param": {"callbacks": ["ModelCheckpoint"]}}
        models = {
            "auc_with_all": train(job, _fifths(pooled)),
            "auc_with_one_gone_halfway": train(job, _fifths(pooled), role=breaking(halfway), absences=_GONE),
        }
        rows[job["algorithm"]] = {
            key: roc_auc_score(test.y, one.outputs(test)[:, 1]) for key, one in models.items()
        }
    return rows


def _fifths(frame: pd.DataFrame) -> list[pd.DataFrame]:
    return [frame.iloc[rows] for rows in np.array_split(np.arange(len(frame)), 5)]


def _likeness(truth: Any, estimate: Any) -> float:
    """The cosine between how the client differs from the pool, and the estimate of that. 1 is exact."""
    return float(truth @ estimate / np.linalg.norm(truth) / np.linalg.norm(estimate))


def _from_sums(frame: pd.DataFrame) -> Figures:
    """At its worst: the same model's sums, with and without the last client. Medians of many draws."""
    columns, labels = frame.drop(columns=["id", "y"]).to_numpy(float), frame.y.to_numpy(float)
    scaled, residuals = (columns - columns.mean(axis=0)) / columns.std(axis=0), labels.mean() - labels
    codes = map(bin_codes, columns.T, bin_cuts(Pool(), columns.T, 32, 0))
    bins = np.hstack([one[:, None] == np.unique(one) for one in codes])
    terms = {
        "column_means": scaled,
        "gradient": scaled * residuals[:, None],
        "root_histogram": bins * residuals[:, None],
    }
    *others, own = _fifths(frame)
    gone, draws = np.arange(len(frame)) >= len(frame) - len(own), []
    for draw in range(_DRAWS):
        aside = [
            set_aside(bytes([draw, at]), NAMES[:-1], one.id.astype(str)) for at, one in enumerate(others)
        ]
        rest = ~np.concatenate([*aside, np.ones(len(own), bool)])
        count = len(frame) - rest.sum() / (1 - (LEAST_SHARE + MOST_SHARE) / 2)
        rate = (labels.sum() - labels[rest].mean() * (len(frame) - count)) / count
        found = {
            "row_count_error": abs(count / len(own) - 1),
            "label_rate_error": abs(rate - labels[gone].mean()),
        }
        found["exact_bins"] = np.mean(~bins[~rest & ~gone].any(axis=0)[bins[gone].any(axis=0)])
        for key, values in terms.items():
            usual = values.mean(axis=0)
            found[key] = _likeness(values[gone].mean(axis=0) - usual, usual - values[rest].mean(axis=0))
        draws.append(found)
    return middle(draws)


def _from_averages(frames: list[pd.DataFrame]) -> float:
    """The second round is averaged with the last client, and then again without it."""
    with TemporaryDirectory(prefix="leveret-") as name:
        folder = Path(name)

        def keeping(ctx: Context) -> Any:
            average: Callable[[Averager], None] = Averager.average
            rounds = iter(range(ctx.link.session.attempt, 100))

            def averaging(averager: Averager) -> None:
                own = torch.nn.utils.parameters_to_vector(averager.parameters).detach().numpy()
                average(averager)
                shared = torch.nn.utils.parameters_to_vector(averager.parameters).detach().numpy()
                np.save(folder / f"{ctx.party} {ctx.link.session.attempt} {next(rounds)}", [own, shared])

            Averager.average = averaging  # type: ignore[method-assign, assignment]
            return run(ctx)

        job = network_job(epochs=3, batch_size=256, min_clients=4)
        train(job, frames, role=breaking(3, then=keeping), absences=_GONE, checkpoint_seconds=1e9)
        (own, with_it), (_, without) = np.load(folder / "west 1 2.npy"), np.load(folder / "bank 2 2.npy")
    return _likeness(own - with_it, with_it - without)
