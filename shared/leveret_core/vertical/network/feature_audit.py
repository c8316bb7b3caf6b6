"""How much all that the guest saw, over all epochs, says about a host's columns.

A linear regression from the outputs to each input is fitted on half of a sample of rows and scored on the
other half. That is what a guest could do if it knew the host's columns for those rows.

A trained host does it alone, on its bottom's outputs. The guest sees at most those, so for a linear attack
that is an upper bound. For a binned host the bound would be about 1, and what counts is `z`. That depends on
the labels, so the host must not see it, and the regression's weights are the attack itself, so the guest must
not. The two compute the R² alone, under the guest's key. A search over sums of bins finds far more than that.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leveret_core.crypto.paired_sums import NOISE, GuestSums, HostSums, SumSettings
from leveret_core.data.dataset import Rows
from leveret_core.learning.links import Floats
from leveret_core.transport.link import Link
from leveret_core.vertical.messages import out_of_step
from leveret_core.vertical.network.design import Cipher
from leveret_core.vertical.network.inputs import BatchedRun
from leveret_core.vertical.network.messages import Audit, AuditReply, Exposure
from leveret_core.vertical.network.views import ROWS, Views, audit_order, centred
from leveret_core.vertical.network.windowed import WindowedRows

_LEAST_ROWS = 8
_COLUMNS, _JOINT_COLUMNS = 256, 64
_BATCH = 64
_NOISE_FLOOR = 1e-6


def feature_leak(
    inputs: Rows, names: list[str], bottom: Callable[[NDArray[Any]], NDArray[Any]], views: Views
) -> dict[str, Any] | None:
    """R² for each input that varies, their mean and their worst; None where there are too few rows.

    They are those of the best attack, on the `views` or on all of the finished `bottom`'s output.
    """
    if len(inputs) < _LEAST_ROWS:
        return None
    columns = _chosen(len(names), _COLUMNS)
    values, outputs = [], []
    for batch in _batches(inputs):
        values.append(batch.reshape(len(batch), -1)[:, columns].astype(np.float64))
        outputs.append(np.column_stack([bottom(batch), np.ones(len(batch))]))
    known, unknown = np.array_split(np.concatenate(outputs), 2)
    given, hidden = np.array_split(np.concatenate(values), 2)
    if not (varies := hidden.var(axis=0) > 0).any():
        return None
    guesses = [unknown @ np.linalg.lstsq(known, given, rcond=_NOISE_FLOOR)[0]]
    mean = given.mean(axis=0)
    guesses += [mean + other @ (own.T @ (given - mean)) for own, other in views.attacks()]
    errors = (((guess - hidden) ** 2).mean(axis=0)[varies] for guess in guesses)
    best = max(((1 - error / hidden.var(axis=0)[varies]).clip(0) for error in errors), key=np.mean)
    found = {names[column]: float(r2) for column, r2 in zip(columns[varies], best, strict=True)}
    return {"mean_r2": float(best.mean()), "worst_r2": float(best.max()), "columns": found}


def answer_audit(link: Link, guest: str, cipher: Cipher, run: BatchedRun, rng: np.random.Generator) -> None:
    """A binned host's side of `joint_leak`."""
    values = _targets(run.inputs["train"], run.preprocessor.width)
    link.send(guest, Exposure(columns=values.shape[1]))
    if not values.shape[1]:
        return
    first = link.receive(guest, Audit)
    if not first.groups:
        raise out_of_step(guest)
    sums = HostSums(_settings(cipher, run, values.shape[1], first.groups))
    link.send(guest, AuditReply(payload=sums.masked(first.payload, values)))
    link.send(guest, AuditReply(payload=sums.rest(link.receive(guest, Audit).payload, rng)))


def joint_leak(
    link: Link, host: str, cipher: Cipher, run: BatchedRun, columns: int, views: Views
) -> float | None:
    """The share of the variance of a binned host's inputs, each scaled alike, that the best attack explains.

    With `U` and `F` for an attack's regressors, and `u = Uᵀx` on the known rows, the part of the others' sum
    of squares that it explains is u · (2·Fᵀx − FᵀF·u).
    """
    if not columns:
        return None
    if columns > _JOINT_COLUMNS:
        raise out_of_step(host)
    attacks = views.attacks()
    left = np.hstack([np.vstack([own, 0 * other]) for own, other in attacks])
    right = np.hstack([np.vstack([-own @ (other.T @ other), 2 * other]) for own, other in attacks])
    groups = [own.shape[1] for own, _ in attacks]
    sums = GuestSums(_settings(cipher, run, columns, groups))
    link.send(host, Audit(payload=sums.factors(left, right), groups=groups))
    link.send(host, Audit(payload=sums.shares(link.receive(host, AuditReply).payload)))
    found = sums.sums(link.receive(host, AuditReply).payload)
    # More than all is the sum of an attack so bad that it wrapped round.
    return round(min(float(found[found < 1 + 16 * NOISE].max(initial=0)), 1.0), 2)


def _settings(cipher: Cipher, run: BatchedRun, columns: int, groups: list[int]) -> SumSettings:
    """It takes the half of the layer's bound on leaks that a layer without a gradient leaves."""
    assert cipher.method != "none"
    shape = columns, 2 * sum(groups), min(run.sizes["train"], ROWS)
    return SumSettings(
        cipher.method, *shape, key_length=cipher.key_length, layers=2 * run.load.layers, groups=tuple(groups)
    )


def _targets(inputs: Rows, width: int) -> Floats:
    """The inputs that vary, about the known rows' mean. The other rows' squares add up to 1."""
    if len(inputs) < _LEAST_ROWS:
        return np.zeros((0, 0))
    columns = _chosen(width, _JOINT_COLUMNS)
    values = centred(np.concatenate([batch[:, columns] for batch in _batches(inputs)]))
    given, hidden = np.array_split(values, 2)
    values = (values - given.mean(axis=0))[:, np.ptp(hidden, axis=0) > 0]
    values /= values.std(axis=0)
    return np.asarray((values / (np.linalg.norm(values[len(given) :]) or 1)).clip(-1, 1))


def _chosen(width: int, most: int) -> NDArray[np.int64]:
    return np.sort(np.random.default_rng(0).permutation(width)[:most])


def _batches(inputs: Rows) -> Iterator[NDArray[Any]]:
    order = audit_order(len(inputs))
    if isinstance(inputs, WindowedRows):
        inputs.follow(order)
    rows = order[:ROWS]
    return (inputs[rows[start : start + _BATCH]] for start in range(0, len(rows), _BATCH))
