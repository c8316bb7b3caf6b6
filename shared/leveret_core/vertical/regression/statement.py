"""The privacy statement of vertical regressions and scorecards."""

from __future__ import annotations

from leveret_core.jobs.manifest import Privacy
from leveret_core.jobs.statement import Disclosure, Verdict
from leveret_core.vertical import verdicts

_EQUATION = "Several models, or columns of few values, can give a host's cells away."

DISCLOSURES = (
    Disclosure(
        "guest",
        "Every coefficient, the correlations among all columns, and at each step the loss and gradient "
        "summed over all rows. For a scorecard, also each bin's count of each class.",
    ),
    Disclosure(
        "guest",
        "In scoring, also of the rows that training measured, each host's part of a row's score, which is an "
        f"exact equation in its cells. {_EQUATION}",
    ),
    Disclosure(
        "host",
        "Its own coefficients at each step, and for a scorecard each of its bins' count of each class. So it "
        "can rank the labels as well as its own columns do. It sees no row's label, residual or score.",
    ),
)


def leaks(privacy: Privacy) -> list[Verdict]:
    means, of = "a host's part of the scores", "its most exposed column"
    return [
        verdicts.labels(privacy.leak_auc, "its own columns and their coefficients"),
        verdicts.columns(privacy.feature_leak_r2, means, of, doubt=_EQUATION),
    ]
