"""The verdicts on a vertical job. A leak's follows its measured figure, and never a protection's name."""

from __future__ import annotations

from typing import Literal, NamedTuple

from leveret_core.jobs.manifest import Privacy
from leveret_core.jobs.statement import Verdict

LABELS, COLUMNS = "The guest's labels", "The hosts' columns"
_STRONG_KEY_BITS = 2048


class Scale(NamedTuple):
    """The highest figure that counts as hidden, and as partly exposed."""

    hidden: float
    partly: float


LEAK_AUC, LEAK_R2 = Scale(0.6, 0.85), Scale(0.25, 0.75)
_HEADLINES = {"good": "Mostly hidden", "warn": "Partly exposed", "bad": "Exposed"}


def cipher(privacy: Privacy) -> Verdict:
    level: Literal["good", "warn", "bad"] = "good"
    reason = (
        "Each party computed on the others' values without seeing them. What it decrypted is judged below."
    )
    if privacy.encryption == "lattice":
        headline = "Lattice encryption"
    elif privacy.encryption == "paillier":
        headline = f"Paillier, {privacy.key_length} bits"
        if (privacy.key_length or 0) < _STRONG_KEY_BITS:
            level, reason = "bad", f"A key of under {_STRONG_KEY_BITS} bits is too short to rely on."
    else:
        level, headline, reason = "bad", "Not encrypted", "The parties saw each other's intermediate values."
    return Verdict(topic="Encryption", level=level, headline=headline, reason=reason)


def labels(auc: float | None, means: str, *, doubt: str = "") -> Verdict:
    """`means` is what a host has to go on. `doubt` is a known way to do better than the audit did."""
    if auc is None:
        return _unmeasured(LABELS, f"A host could try to guess labels from {means}. {doubt}")
    reason = (
        f"From {means}, a host shown two people with different labels could say who has which "
        f"{100 * auc:.0f} times in 100, where a guess gets 50 (leak AUC {auc:.2f})."
    )
    return _measured(LABELS, auc, LEAK_AUC, reason, doubt)


def columns(r2: float | None, means: str, of: str, *, doubt: str = "") -> Verdict:
    """`of` names the columns that the figure is about."""
    if r2 is None:
        return _unmeasured(COLUMNS, f"The guest could try to work out cells from {means}. {doubt}")
    reason = f"From {means}, the guest could account for {r2:.0%} of how people differ in {of} (R² {r2:.2f})."
    return _measured(COLUMNS, r2, LEAK_R2, reason, doubt)


def exposed(topic: str, reason: str) -> Verdict:
    return Verdict(topic=topic, level="bad", headline=_HEADLINES["bad"], reason=reason)


def _unmeasured(topic: str, reason: str) -> Verdict:
    return Verdict(topic=topic, level="warn", headline="Not measured", reason=reason.strip())


def _measured(topic: str, figure: float, scale: Scale, reason: str, doubt: str) -> Verdict:
    level: Literal["good", "warn", "bad"] = "warn" if figure <= scale.partly else "bad"
    if figure <= scale.hidden and not doubt:
        level = "good"
    return Verdict(topic=topic, level=level, headline=_HEADLINES[level], reason=f"{reason} {doubt}".strip())
