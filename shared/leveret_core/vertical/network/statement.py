"""The privacy statement of the vertical network."""

from __future__ import annotations

import math

from leveret_core.jobs.base import NO_GRADIENT
from leveret_core.jobs.manifest import Privacy
from leveret_core.jobs.statement import Case, Disclosure, Verdict
from leveret_core.vertical import verdicts

_ENCRYPTED = Case("Encrypted", lambda terms: terms.privacy.encryption != "none")
_CLEAR = Case("Not encrypted", lambda terms: terms.privacy.encryption == "none")
_DECOYS = Case("With decoys", lambda terms: terms.privacy.label_protection == "decoy")
_TRUE_LABELS = Case(
    "With CoAE, or no label protection",
    lambda terms: terms.privacy.label_protection not in ("decoy", NO_GRADIENT),
)
_TRAINED = Case("A host with a network", lambda terms: terms.privacy.label_protection != NO_GRADIENT)
_BINNED = Case("A binned host", lambda terms: _binned(terms.privacy))

DISCLOSURES = (
    Disclosure(
        "guest",
        "For each row, in every epoch and in scoring, weighted sums of each host's outputs. Knowing a host's "
        "cells for some people, it can estimate them for the rest.",
        _ENCRYPTED,
    ),
    Disclosure(
        "guest",
        "For each row, in every epoch and in scoring, each host's outputs or bins as they are.",
        _CLEAR,
    ),
    Disclosure(
        "host",
        "A gradient for each row. It comes from decoy labels, which blur the true label but do not erase it.",
        _DECOYS,
    ),
    Disclosure("host", "A gradient for each row, which can give the row's label away.", _TRUE_LABELS),
    Disclosure("host", "If selective back-propagation is on, which rows were kept for training.", _TRAINED),
    Disclosure("host", "If it is binned, no gradient in training, but when training stops.", _BINNED),
    Disclosure(
        "host", "With reasons, the gradient of each explained score, which can say much about it.", _TRAINED
    ),
    Disclosure(
        "host",
        "With reasons, if it is binned, what each of its bins would add to an explained score, up to a "
        "scale.",
        _BINNED,
    ),
)


def _binned(privacy: Privacy) -> bool:
    return privacy.label_protection == NO_GRADIENT or bool(privacy.binned_hosts)


def leaks(privacy: Privacy) -> list[Verdict]:
    return [_labels(privacy), _columns(privacy)]


def _labels(privacy: Privacy) -> Verdict:
    method, auc = privacy.label_protection, privacy.leak_auc
    if method == NO_GRADIENT:
        reason = (
            "Every host is binned, so training sent none of them a gradient. Asking for reasons later shows "
            "a host which of its bins go with the label."
        )
        return Verdict(topic=verdicts.LABELS, level="good", headline="Not sent", reason=reason)
    if method == "decoy":
        epsilon, hidden = privacy.epsilon or math.inf, verdicts.LEAK_AUC.hidden
        missed = auc is not None and auc <= hidden and epsilon > math.log(hidden / (1 - hidden))
        doubt = "The decoys themselves may show more than that." * missed
        return verdicts.labels(auc, f"gradients of decoy labels at ε = {epsilon:.3g}", doubt=doubt)
    doubt = (
        "CoAE is no protection: it renames the classes, and shows which people share one."
        if method == "coae"
        else "Nothing protected them."
    )
    if auc is None:
        return verdicts.exposed(
            verdicts.LABELS, f"A row's gradient shows a host how far off its prediction is. {doubt}"
        )
    return verdicts.labels(auc, "the gradients that it got", doubt=doubt)


def _columns(privacy: Privacy) -> Verdict:
    means = "all epochs' outputs and the cells of some people whom it knows"
    found = verdicts.columns(privacy.feature_leak_r2, means, "a host's average column")
    if not _binned(privacy):
        return found
    if privacy.encryption == "none":
        return verdicts.exposed(verdicts.COLUMNS, "Without encryption, the guest saw every cell's bin.")
    reason = (
        f"{found.reason} A search finds far more of a binned host: in trials, over 90% of its cells' bins."
    )
    if found.level == "bad":
        return verdicts.exposed(verdicts.COLUMNS, reason)
    return Verdict(topic=verdicts.COLUMNS, level="warn", headline="Open to a search", reason=reason)
