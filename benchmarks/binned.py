"""A binned host against a trained one with decoys: quality, and what each side gives away.

The parties run without a stack, so that attacks can be given exactly what the guest saw. Rows whose id
is a multiple of 5 validate.
"""

from __future__ import annotations

import tempfile
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.spatial import KDTree
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import r2_score

from benchmarks import workloads
from benchmarks.meter import Figures
from benchmarks.targets import Rows
from benchmarks.workloads import Document
from leveret_core.learning.links import Floats
from leveret_core.runtime.context import Context, Outcome
from leveret_core.vertical.network.bins import Bins
from leveret_core.vertical.network.training import Training
from leveret_core.vertical.network.views import ROWS, Views, audit_order
from tests.support.reference import DATA
from tests.support.roles import run_roles

_SMALL = {"epochs": 30, "batch_size": 64}
_TASKS: dict[str, tuple[str, Document, Document]] = {
    "default_credit": ("auc", {}, {}),
    "vehicle_scale": (
        "accuracy",
        {"top": [{"layer": "Linear", "out_features": 4}], "loss": {"loss_fn": "CrossEntropyLoss"}},
        _SMALL,
    ),
    "motor": (
        "rmse",
        {"top": [{"layer": "Linear", "out_features": 1}], "loss": {"loss_fn": "MSELoss"}},
        _SMALL | {"task_type": "regression"},
    ),
}
_METHODS = ("binned", "decoy", "none")
_SEEDS = {"default_credit": range(100, 108), "vehicle_scale": range(100, 103), "motor": range(100, 103)}
_SEARCHED_ROWS, _MATCHES = 20, 16
_TOLERANCE = 2.0**-13


def binned(_: object = None) -> Rows:
    """Means over seeds. Target on the credit data: AUC 0.78 or more, `feature_leak_r2` 0.5 or less."""
    if not DATA.is_dir():
        print(f"  Nothing was measured, because {DATA} is absent.")
        return {}
    return {f"{name}, {method}": _averaged(name, method) for name in _TASKS for method in _METHODS}


def _averaged(name: str, method: str) -> Figures:
    runs, metric = pd.DataFrame([_measured(name, method, seed) for seed in _SEEDS[name]]), _TASKS[name][0]
    return {**runs.mean().to_dict(), f"{metric}_range": float(np.ptp(runs[metric]))}


def _job(name: str, method: str, seed: int, folder: Path) -> Document:
    """Encryption changes neither the quality nor the figures of a trained host, so that goes without."""
    _, networks, params = _TASKS[name]
    guest, host = (pd.read_csv(DATA / f"{name}_hetero_{role}.csv") for role in ("guest", "host"))
    guest, host = (table.rename(columns={table.columns[0]: "id"}) for table in (guest, host))
    guest, fifth = guest.rename(columns={guest.columns[1]: "y"}), guest["id"] % 5 == 0
    for file, table in {"train": guest[~fifth], "validate": guest[fifth], "host": host}.items():
        table.to_csv(folder / f"{file}.csv", index=False)
    cipher, datasets = "lattice" if method == "binned" else "none", {"bank": "train", "bureau": "host"}
    job = workloads.vertical(cipher, datasets, seed=seed, **params)
    job["parties"]["bank"]["validate"] = "validate"
    if method == "binned":
        job["parties"]["bureau"]["bottom"] = "binned"
    else:
        job["params"] |= {"label_protection": {"method": method}, "baseline": method == "none"}
    return job | networks


def _keeping_the_view(ctx: Context) -> tuple[Outcome, Views | None, Any]:
    """Also the outputs that the audit kept, and this party's inputs for the same rows."""
    training = Training(ctx, ctx.job)  # type: ignore[arg-type]
    outcome = Outcome(bundle=training.run())
    inputs = training._party.rows.run(training._aligned, 0).inputs["train"]
    return outcome, training._views.get("bureau"), inputs[audit_order(len(inputs))[:ROWS]]


def _measured(name: str, method: str, seed: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        ran = run_roles(_keeping_the_view, _job(name, method, seed, Path(folder)), Path(folder))
    metric = _TASKS[name][0]
    progress, (outcome, hosts_view, inputs) = ran["bank"].last, ran["bureau"].returned
    views = hosts_view or ran["bank"].returned[1]
    figures = {
        metric: progress.metrics["validate"][metric],
        "feature_leak_r2": progress.details["feature_leak_r2"]["bureau"],
        "r2_by_trees": _r2_by_trees(views, inputs),
    }
    if progress.leak_auc is not None:
        figures["leak_auc"] = progress.leak_auc
    if "baseline" in progress.details:
        figures[f"guest_alone_{metric}"] = progress.details["baseline"]["validate"][metric]
    if method == "binned":
        figures |= _searched(views, Bins(outcome.bundle.tensors), inputs)
    return figures


def _r2_by_trees(views: Views, inputs: Floats) -> float:
    """Trees on the audit's regressors and on its linear guesses."""
    (known, other), *_ = views.attacks()
    given, hidden = np.array_split((inputs - inputs.mean(axis=0)) / inputs.std(axis=0), 2)
    known, other = (np.hstack([one, one @ known.T @ given]) for one in (known, other))
    trees = ExtraTreesRegressor(50, min_samples_leaf=3, max_features=0.3, random_state=0).fit(known, given)
    return float(r2_score(hidden, trees.predict(other), multioutput="raw_values").clip(0).mean())


def _searched(views: Views, bins: Bins, inputs: Floats) -> Figures:
    """The share of cells whose very bin is found by a guest that knows the bins of half the sample.

    It solves for each pass's weights. The last pass has fixed weights, so only a few sums of bins meet a
    row's `z` in it. Those are found from both ends, and the earlier passes choose among them.
    """
    given, hidden = np.array_split(bins.held(torch.tensor(inputs)).double().numpy(), 2)
    known, other = np.array_split(views.state["closed"].astype(np.float64), 2)
    weights = np.linalg.lstsq(given, known, rcond=1e-9)[0]
    errors = given @ weights - known
    exact = errors.std(axis=0) < _TOLERANCE
    whitening = np.linalg.inv(np.linalg.cholesky(np.cov(errors.T))).T
    columns = np.split(weights[:, exact], bins.starts[1:])
    halves = columns[::2], columns[1::2]
    left, right = (
        reduce(lambda sums, more: (sums[:, None] + more).reshape(-1, exact.sum()), half) for half in halves
    )
    tree, found, whitened = KDTree(left), 0, weights @ whitening
    for z, truth in zip(other[:_SEARCHED_ROWS], hidden, strict=False):
        near = tree.query(z[exact] - right, _MATCHES, p=np.inf, distance_upper_bound=_TOLERANCE)[1]
        rights, nth = np.nonzero(near < len(left))
        places = [
            start + place
            for first, at in enumerate((near[rights, nth], rights))
            for start, place in zip(
                bins.starts[first::2], np.unravel_index(at, [*map(len, halves[first])]), strict=True
            )
        ]
        if len(rights):
            best = np.linalg.norm(sum(whitened[each] for each in places) - z @ whitening, axis=1).argmin()
            found += sum(truth[each[best]] for each in places)
    commonest = [
        start + one.argmax()
        for start, one in zip(bins.starts, np.split(given.sum(axis=0), bins.starts[1:]), strict=True)
    ]
    return {
        "cells_found_by_search": float(found / (_SEARCHED_ROWS * len(columns))),
        "cells_found_by_guessing": float(hidden[:, commonest].mean()),
    }
