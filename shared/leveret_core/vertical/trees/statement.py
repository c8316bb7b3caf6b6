"""The privacy statement of vertical trees."""

from __future__ import annotations

from leveret_core.jobs.manifest import Privacy
from leveret_core.jobs.statement import Case, Disclosure, Verdict
from leveret_core.vertical import verdicts

DISCLOSURES = (
    Disclosure(
        "guest",
        "How many columns and bins each host has, sums over them, and each row's path through the trees.",
    ),
    Disclosure(
        "guest",
        "From those it can work out a host's binned table, in which it cannot tell decoy cells from true "
        "ones.",
        Case("With decoy cells", lambda terms: bool(terms.privacy.decoy_rate)),
    ),
    Disclosure(
        "guest",
        "From those it can work out a host's whole binned table, as it truly is.",
        Case("Without decoy cells", lambda terms: not terms.privacy.decoy_rate),
    ),
    Disclosure(
        "guest",
        "In scoring, also of the rows that training held out, each row's exact score on its true cells.",
        Case("One host", lambda terms: terms.hosts == 1),
    ),
    Disclosure(
        "guest",
        "In scoring, also of the rows that training held out, the leaf that a row's true cells reach in each "
        "tree.",
        Case("Several hosts", lambda terms: terms.hosts != 1),
    ),
    Disclosure(
        "host",
        "The number of classes, and which of its splits won, where, and with which side for gaps. So it "
        "knows which of its columns bear on the label, and a node's rows if all splits above it are its own. "
        "It gets no gradient.",
    ),
    Disclosure(
        "host",
        "With reasons, the model averaged over all other parties' columns, which ranks the labels as well as "
        "its own columns can.",
    ),
)


def leaks(privacy: Privacy) -> list[Verdict]:
    rate = privacy.decoy_rate
    columns = (
        verdicts.columns(
            privacy.feature_leak_r2, f"a table with {rate:.0%} decoy cells", "a host's binned columns"
        )
        if rate
        else verdicts.exposed(
            verdicts.COLUMNS, "No decoys protected them, so the guest could work out every cell's bin."
        )
    )
    return [verdicts.labels(privacy.leak_auc, "the best of its own columns that won splits"), columns]
