"""The privacy statement of horizontal jobs."""

from __future__ import annotations

import math

from leveret_core.jobs.private import OUTSIDE_PARENT
from leveret_core.jobs.statement import SUMMARY, Case, Disclosure, Terms, Verdict

STRONG_EPSILON, STRONG_DELTA = 3, 1e-4
_SUMS, _ROWS = "Each client's sums", "Any one row"

EXACT = Case("Without differential privacy", lambda terms: not terms.privacy.differential_privacy)
_NOISY = Case("With differential privacy", lambda terms: not EXACT.holds(terms))

DISCLOSURES = (
    Disclosure("client", "Each other client's column names, and how it writes numbers and dates."),
    Disclosure(
        "client", "Each other client's classes and categories, rare ones too, but not their counts.", EXACT
    ),
    Disclosure(
        "client",
        "Of the pooled rows: their number, each column's mean, spread, range and distribution, and the "
        "losses and scores by label. A sum over few rows describes those rows.",
        EXACT,
    ),
    Disclosure(
        "client",
        "Pooled statistics, metrics, and each step's summed gradient, all with every client's own noise. The "
        "guarantee holds even against all other parties together.",
        _NOISY,
    ),
    Disclosure(
        "client",
        "Where only two are summed, the other's own sums, by subtracting its share.",
        Case("Two clients, or `min_clients: 2`", lambda terms: terms.fewest_clients == 2),
    ),
    Disclosure(
        "client",
        "If a client missed some rounds, an estimate of its row count, averages and update, from sums with "
        "and without it. That is not exact, because the others then set aside some rows in secret.",
        Case(
            "With `min_clients` alone", lambda terms: bool(terms.privacy.min_clients) and EXACT.holds(terms)
        ),
    ),
    Disclosure(
        "arbiter",
        "In training, the number, size and timing of messages. It adds masked values, and can read none of "
        "them, nor their sum.",
    ),
    Disclosure(
        "everyone",
        "The model itself, with its column names, classes, categories, counts and ranges. The registry keeps "
        "it unencrypted.",
    ),
    SUMMARY,
    Disclosure("everyone", "Each client's own metrics, to three digits.", EXACT),
)


def verdicts(terms: Terms) -> list[Verdict]:
    return [_sums(terms), _rows(terms)]


def _sums(terms: Terms) -> Verdict:
    fewest, exact = terms.fewest_clients, EXACT.holds(terms)
    subtracts = "Of two clients, each can subtract its share of a sum and read the other's."
    if terms.hosts == 1:
        if exact:
            return Verdict(topic=_SUMS, level="bad", headline="Exposed to the other", reason=subtracts)
        return Verdict(topic=_SUMS, level="warn", headline="Seen with noise", reason=subtracts)
    reason = f"Secure aggregation showed only sums over {fewest} clients or more."
    doubts = [subtracts] * (fewest == 2)
    if exact and fewest <= terms.hosts:
        doubts.append("If a client missed some rounds, its own can be estimated.")
    if doubts:
        reason = " ".join([reason, *doubts])
        return Verdict(topic=_SUMS, level="warn", headline="Masked while all stay", reason=reason)
    return Verdict(topic=_SUMS, level="good", headline="Masked", reason=reason)


def _rows(terms: Terms) -> Verdict:
    spent = terms.privacy.differential_privacy
    if not spent:
        reason = "Without differential privacy, the sums and the model can give single rows away."
        return Verdict(topic=_ROWS, level="warn", headline="No guarantee", reason=reason)
    factor = math.exp(min(spent.epsilon, 20))
    effect = (
        f"Leaving a row out or in makes no outcome more than {math.ceil(10 * factor) / 10:,g} times as likely"
        if factor < 1e5
        else "A row can make an outcome over 100,000 times as likely"
    )
    reason = (
        f"{effect} (differential privacy at ε = {spent.epsilon:g}, except with a chance δ = {spent.delta:g})."
    )
    inherited = OUTSIDE_PARENT in spent.outside
    reason += " That leaves out what the model that it started from reveals." * inherited
    if spent.epsilon <= STRONG_EPSILON and spent.delta <= STRONG_DELTA and not inherited:
        return Verdict(topic=_ROWS, level="good", headline="Guaranteed", reason=reason)
    return Verdict(topic=_ROWS, level="warn", headline="Weak guarantee", reason=reason)
