"""The table's entry for vertical boosted trees."""

from __future__ import annotations

from typing import TYPE_CHECKING

from leveret_core.jobs.manifest import Privacy
from leveret_core.jobs.statement import Verdict
from leveret_core.vertical.algorithm import VerticalAlgorithm
from leveret_core.vertical.trees import statement
from leveret_core.vertical.trees.job import HeteroTreesJob

if TYPE_CHECKING:
    from leveret_core.models.bundle import Bundle
    from leveret_core.models.explanation import Explanation, Opened
    from leveret_core.runtime.context import Context
    from leveret_core.site.file import Compute
    from leveret_core.site.policy import Policy
    from leveret_core.vertical.scorers import GuestScorer, HostScorer


class HeteroSecureBoost(VerticalAlgorithm):
    title = "Vertical boosted trees"
    job = HeteroTreesJob
    scales = False
    own_disclosures = statement.DISCLOSURES

    def train(self, ctx: Context) -> Bundle:
        from leveret_core.vertical.trees.training import train

        assert isinstance(ctx.job, HeteroTreesJob)
        return train(ctx, ctx.job)

    def check(self, ctx: Context) -> None:
        from leveret_core.vertical.trees.trial import check

        assert isinstance(ctx.job, HeteroTreesJob)
        check(ctx, ctx.job)

    def guest_scorer(self, part: Bundle, policy: Policy, compute: Compute) -> GuestScorer:
        from leveret_core.vertical.trees.scoring import TreesGuestScorer

        return TreesGuestScorer(part)

    def host_scorer(self, part: Bundle, policy: Policy, compute: Compute) -> HostScorer:
        from leveret_core.vertical.trees.scoring import TreesHostScorer

        return TreesHostScorer(part, policy)

    def explain(self, opened: Opened) -> Explanation:
        from leveret_core.vertical.trees.explaining import explain

        return explain(opened.own)

    def leaks(self, privacy: Privacy) -> list[Verdict]:
        return statement.leaks(privacy)


ALGORITHM = HeteroSecureBoost()
