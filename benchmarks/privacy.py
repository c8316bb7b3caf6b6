"""What differential privacy costs on the credit data, beside Opacus on the pooled rows."""

from __future__ import annotations

import math
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import torch
from opacus import PrivacyEngine
from sklearn.metrics import log_loss, roc_auc_score
from threadpoolctl import threadpool_limits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from benchmarks import workloads
from benchmarks.meter import Figures
from benchmarks.targets import Rows, middle
from leveret_core.plain import read_file
from leveret_core.runtime.entry import run
from tests.horizontal.clients import Trained
from tests.support.reference import DATA, JOBS
from tests.support.roles import run_roles

_EPSILONS, _DELTA, _RUNS = (1, 3, 8), 1e-5, 3


@threadpool_limits.wrap(1)  # The parties are forked, which OpenMP's threads do not survive.
def measure(names: tuple[str, ...] = ("logistic", "network"), runs: int = _RUNS) -> Rows:
    """Test AUC and log loss of the reference jobs at epsilon 1, 3 and 8. Medians of three runs."""
    test = workloads.read_table(DATA, "default_credit_homo_test")
    with TemporaryDirectory(prefix="leveret-") as folder:
        workloads.write_credit(Path(folder))
        pooled = pd.concat(workloads.read_table(Path(folder), one) for one in workloads.CREDIT_ROWS.values())
    rows: Rows = {}
    for name in names:
        job = read_file(JOBS / f"credit-{name}.yaml", "job")
        rows[f"{name}, no privacy"] = _figures(test, Trained(run_roles(run, job, DATA)).outputs(test)[:, 1])
        for epsilon in _EPSILONS:
            job["params"]["differential_privacy"] = {"epsilon": epsilon, "delta": _DELTA}
            trained = [Trained(run_roles(run, job, DATA)) for _ in range(runs)]
            spent = trained[0].progress.details["differential_privacy"]
            rows[f"{name}, epsilon {epsilon}"] = middle(
                [_figures(test, one.outputs(test)[:, 1]) for one in trained]
            )
            ours = spent["noise_multiplier"] * math.sqrt(len(job["parties"]))
            for peer, noise in {"Opacus": None, "Opacus with our noise": ours}.items():
                found = [_opacus(job, spent, pooled, test, noise) for _ in range(runs)]
                rows[f"{name}, epsilon {epsilon}, {peer}"] = middle(
                    [_figures(test, scores) | {"noise": used} for scores, used in found]
                )
    return rows


def _figures(test: pd.DataFrame, scores: Any) -> Figures:
    return {"auc": roc_auc_score(test.y, scores), "log_loss": log_loss(test.y, scores)}


def _opacus(
    job: dict[str, Any], spent: dict[str, Any], pooled: pd.DataFrame, test: pd.DataFrame, noise: float | None
) -> tuple[Any, float]:
    """Scores and noise multiplier, with the same steps, sample rate, clipping and optimizer.

    Unless `noise` is given, all of epsilon goes to training, by the PRV accountant. Exact scaling is free.
    """
    columns = test.columns.drop(["id", "y"])
    inputs, new = (
        torch.tensor(((rows[columns] - pooled[columns].mean()) / pooled[columns].std()).to_numpy(np.float32))
        for rows in (pooled, test)
    )
    batches = round(1 / spent["sample_rate"])
    epochs, linear = spent["steps"] // batches, "model" not in job
    model = nn.Linear(23, 1) if linear else nn.Sequential(nn.Linear(23, 64), nn.ReLU(), nn.Linear(64, 1))
    rate = 0.1 if linear else job["optimizer"]["lr"]
    adam = torch.optim.Adam(model.parameters(), rate, weight_decay=job["params"].get("alpha", 0))
    labels = torch.tensor(pooled.y.to_numpy(np.float32))[:, None]
    with warnings.catch_warnings(action="ignore"):
        engine = PrivacyEngine()
        target = {"target_epsilon": spent["promised_epsilon"], "target_delta": _DELTA, "epochs": epochs}
        make = (
            partial(engine.make_private, noise_multiplier=noise)
            if noise
            else partial(engine.make_private_with_epsilon, **target)
        )
        private, optimizer, loader = make(
            module=model,
            optimizer=adam,
            data_loader=DataLoader(TensorDataset(inputs, labels), -(-len(inputs) // batches)),
            max_grad_norm=spent["max_grad_norm"],
        )
        for epoch in range(epochs):
            adam.param_groups[0]["lr"] = rate * (1 - epoch / epochs if linear else 1)
            for rows in map(torch.tensor, loader.batch_sampler):
                optimizer.zero_grad()
                nn.functional.binary_cross_entropy_with_logits(private(inputs[rows]), labels[rows]).backward()
                optimizer.step()
    return model.eval()(new).sigmoid().detach().double().numpy()[:, 0], optimizer.noise_multiplier
