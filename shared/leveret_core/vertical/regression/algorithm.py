"""The table's entries for vertical logistic, linear and Poisson regression."""

from __future__ import annotations

from typing import TYPE_CHECKING

from leveret_core.jobs.manifest import Privacy
from leveret_core.jobs.statement import Verdict
from leveret_core.vertical.algorithm import VerticalAlgorithm
from leveret_core.vertical.regression import statement
from leveret_core.vertical.regression.job import (
    HeteroLinearJob,
    HeteroLogisticJob,
    HeteroPoissonJob,
    RegressionJob,
)

if TYPE_CHECKING:
    from leveret_core.models.bundle import Bundle
    from leveret_core.models.explanation import Explanation, Opened
    from leveret_core.runtime.context import Context
    from leveret_core.site.file import Compute
    from leveret_core.site.policy import Policy
    from leveret_core.vertical.scorers import GuestScorer, HostScorer


class Regression(VerticalAlgorithm):
    own_disclosures = statement.DISCLOSURES

    def __init__(self, title: str, job: type[RegressionJob]) -> None:
        self.title, self.job = title, job

    def train(self, ctx: Context) -> Bundle:
        from leveret_core.vertical.regression.training import train

        assert isinstance(ctx.job, RegressionJob)
        return train(ctx, ctx.job)

    def check(self, ctx: Context) -> None:
        from leveret_core.vertical.regression.trial import check

        assert isinstance(ctx.job, RegressionJob)
        check(ctx, ctx.job)

    def explain(self, opened: Opened) -> Explanation:
        from leveret_core.vertical.regression.explaining import explain

        return explain(opened)

    def guest_scorer(self, part: Bundle, policy: Policy, compute: Compute) -> GuestScorer:
        from leveret_core.vertical.regression.scoring import RegressionGuestScorer

        return RegressionGuestScorer(part)

    def host_scorer(self, part: Bundle, policy: Policy, compute: Compute) -> HostScorer:
        from leveret_core.vertical.regression.scoring import RegressionHostScorer

        return RegressionHostScorer(part, policy)

    def leaks(self, privacy: Privacy) -> list[Verdict]:
        return statement.leaks(privacy)


HETERO_LR = Regression("Vertical logistic regression", HeteroLogisticJob)
HETERO_LINR = Regression("Vertical linear regression", HeteroLinearJob)
HETERO_POISSON = Regression("Vertical Poisson regression", HeteroPoissonJob)
