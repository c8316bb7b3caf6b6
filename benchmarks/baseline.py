"""What Leveret is compared with in this process: Paillier number by number, and LightGBM."""

from __future__ import annotations

import secrets
import statistics
import time
from collections.abc import Callable
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
from phe import paillier
from sklearn.metrics import roc_auc_score

from benchmarks.meter import Figures

_KEY_LENGTH = 2048


def _cpu_seconds_each(action: Callable[[], object], count: int) -> float:
    start = time.process_time()
    for _ in range(count):
        action()
    return (time.process_time() - start) / count


def number_by_number(rows: int = 256, width: int = 32, out_dim: int = 32) -> Figures:
    """A sample of python-paillier's operations on one core, times the number of each in a step."""
    public, private = paillier.generate_paillier_keypair(n_length=_KEY_LENGTH)
    left, right = public.encrypt(secrets.randbits(53)), public.encrypt(secrets.randbits(53))
    encryptions = rows * width + width * out_dim
    decryptions = rows * out_dim + width * out_dim + rows * width
    products = 3 * rows * width * out_dim
    seconds = statistics.median(
        encryptions * _cpu_seconds_each(lambda: public.encrypt(secrets.randbits(53)), 30)
        + decryptions * _cpu_seconds_each(lambda: private.decrypt(left), 60)
        + products * _cpu_seconds_each(lambda: left * (secrets.randbits(22) | 1 << 22) + right, 2000)
        for _ in range(3)
    )
    size = (encryptions + decryptions) * _KEY_LENGTH // 4
    return {"step_seconds": seconds, "step_cpu_seconds": seconds, "step_mb": size / 1e6}


def _columns(pooled: pd.DataFrame) -> np.ndarray:
    return pooled.drop(columns=["id", "y"]).to_numpy()


def _lightgbm(columns: np.ndarray, labels: np.ndarray) -> lightgbm.Booster:
    settings = {
        "objective": "binary",
        "learning_rate": 0.1,
        "max_bin": 32,
        "max_depth": 5,
        "num_leaves": 32,
        "num_threads": 1,
        "verbosity": -1,
    }
    return lightgbm.train(settings, lightgbm.Dataset(columns, labels), 50)


def lightgbm_fit(pooled: pd.DataFrame) -> Figures:
    """The credit job's trees on one thread, binning included: the median of five fits."""
    fit = partial(_lightgbm, _columns(pooled), pooled["y"].to_numpy())
    seconds = statistics.median(_cpu_seconds_each(fit, 1) for _ in range(5))
    return {"train_seconds": seconds, "cpu_seconds": seconds}


def lightgbm_auc(train: pd.DataFrame, test: pd.DataFrame) -> float:
    return roc_auc_score(test["y"], _lightgbm(_columns(train), train["y"].to_numpy()).predict(_columns(test)))
