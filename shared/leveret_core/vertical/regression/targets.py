"""What the guest fits: each output's labels, with the rows' weights and offsets."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from leveret_core.data.dataset import Dataset, bad_data
from leveret_core.data.encoding import numbers_in
from leveret_core.data.names import column_key
from leveret_core.learning.links import Floats, apply_link
from leveret_core.learning.pool import Pool
from leveret_core.learning.task import Task
from leveret_core.learning.weights import training_weights
from leveret_core.vertical.regression.families import Family, Linear, Logistic, Poisson
from leveret_core.vertical.regression.job import RegressionJob

FAMILIES: dict[str, Family] = {"logistic": Logistic(), "linear": Linear(), "poisson": Poisson()}


@dataclass(frozen=True)
class Targets:
    labels: Floats
    """By output and row. A linear regression's are less `shift`, and divided by `unit`."""
    weights: Floats
    """Their mean is 1."""
    total: float
    """The rows that the weights stand for."""
    offsets: Floats
    shift: float = 0.0
    unit: float = 1.0


def targets_of(job: RegressionJob, task: Task, rows: Dataset, trained: Targets | None = None) -> Targets:
    """For training; or for measuring what was `trained`, where class weights have no say."""
    encoded = task.encode(rows)
    weights = rows.weights if trained else training_weights(job, Pool(), rows, encoded, task.classes)
    weights = np.ones(len(rows)) if weights is None else weights
    labels = encoded[None] if not task.classes else encoded == np.array(output_classes(task))[:, None]
    if job.family == "poisson" and (labels < 0).any():
        raise bad_data(rows.name, "a Poisson regression needs labels of 0 or more.", code="bad_labels")
    offsets = log_exposure(job, rows)
    if not np.isfinite(offsets).all():
        problem = "every row needs an 'exposure' above 0. Correct or remove those that have none."
        first = rows.ids[int(np.isfinite(offsets).argmin())]
        raise bad_data(rows.name, problem, f"The first is id {first!r}.")
    found = Targets(labels.astype(np.float64), weights / (weights.mean() or 1), float(weights.sum()), offsets)
    if job.family != "linear":
        return found
    shift = float(np.mean(found.weights * encoded)) if job.params.init_param.fit_intercept else 0.0
    unit = float(np.sqrt(np.mean(found.weights * (encoded - shift) ** 2))) or 1.0
    shift, unit = (trained.shift, trained.unit) if trained else (shift, unit)
    return replace(found, labels=(found.labels - shift) / unit, shift=shift, unit=unit)


def output_classes(task: Task) -> list[int]:
    """The class whose log-odds each output is."""
    return [task.positive_index] if task.positive_index is not None else list(range(task.class_count or 1))


def log_exposure(job: RegressionJob, rows: Dataset) -> Floats:
    """NaN where a row's is negative or a gap."""
    if job.exposure is None:
        return np.zeros(len(rows))
    name = exposure_column(job, rows)
    with np.errstate(all="ignore"):
        return np.log(numbers_in(rows.column(name)))


def exposure_column(job: RegressionJob, rows: Dataset) -> str:
    name = next((name for name in rows.columns if column_key(name) == column_key(job.exposure or "")), None)
    if name is None:
        raise bad_data(rows.name, f"it has no column '{job.exposure}' for 'exposure'.", code="missing_column")
    return name


def answers_of(job: RegressionJob, task: Task, margins: Floats) -> Floats:
    """For each row, a probability for each class, or a regression's value."""
    if job.family != "logistic":
        with np.errstate(over="ignore"):
            return apply_link("exp" if job.family == "poisson" else "identity", margins)[:, None]
    if task.positive_index is None:
        return apply_link("ovr", margins)
    return apply_link("sigmoid", margins if task.positive_index else -margins)
