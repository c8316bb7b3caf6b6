"""The table's entry for the vertical network."""

from __future__ import annotations

from typing import TYPE_CHECKING

from leveret_core.jobs.manifest import Privacy
from leveret_core.jobs.statement import Verdict
from leveret_core.vertical.algorithm import VerticalAlgorithm
from leveret_core.vertical.network import statement
from leveret_core.vertical.network.job import HeteroNNJob

if TYPE_CHECKING:
    from leveret_core.models.bundle import Bundle
    from leveret_core.models.explanation import Explanation, Opened
    from leveret_core.runtime.context import Context
    from leveret_core.site.file import Compute
    from leveret_core.site.policy import Policy
    from leveret_core.vertical.scorers import GuestScorer, HostScorer


class HeteroNN(VerticalAlgorithm):
    title = "Vertical neural network"
    job = HeteroNNJob
    uses_torch = True
    cuts_tails = True
    own_disclosures = statement.DISCLOSURES

    def train(self, ctx: Context) -> Bundle:
        from leveret_core.vertical.network.training import Training

        assert isinstance(ctx.job, HeteroNNJob)
        return Training(ctx, ctx.job).run()

    def check(self, ctx: Context) -> None:
        from leveret_core.vertical.network.trial import check

        assert isinstance(ctx.job, HeteroNNJob)
        check(ctx, ctx.job)

    def guest_scorer(self, part: Bundle, policy: Policy, compute: Compute) -> GuestScorer:
        from leveret_core.vertical.network.scoring import NetworkGuestScorer

        return NetworkGuestScorer(part, policy, compute)

    def host_scorer(self, part: Bundle, policy: Policy, compute: Compute) -> HostScorer:
        from leveret_core.vertical.network.scoring import NetworkHostScorer

        return NetworkHostScorer(part, policy, compute)

    def explain(self, opened: Opened) -> Explanation:
        from leveret_core.vertical.network.explaining import explain

        return explain(opened)

    def leaks(self, privacy: Privacy) -> list[Verdict]:
        return statement.leaks(privacy)


ALGORITHM = HeteroNN()
