"""The table's entry for the vertical network."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from leveret_core.jobs.base import NO_GRADIENT, Role
from leveret_core.jobs.manifest import Privacy
from leveret_core.vertical.algorithm import VerticalAlgorithm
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

    def learned(self, privacy: Privacy, parties: Mapping[str, Role]) -> dict[Role, str]:
        if privacy.label_protection == NO_GRADIENT:
            return self._learned_if_binned(privacy)
        outputs = (
            "the output of each host's network for those rows, in clear."
            if privacy.encryption == "none"
            else "a linear image of each host's network output for those rows. Knowing a host's columns for "
            "some rows, it could estimate them for the rest."
        )
        gradients = (
            "It comes from decoy labels, which blur what it says of the true label but do not erase it."
            if privacy.label_protection == "decoy"
            else "A gradient can give the row's label away."
        )
        overlap = "Which of its ids the parties share, and"
        return {
            "guest": f"{overlap} {outputs} {self.guest_learns_by_reasons}",
            "host": f"{overlap} a gradient for each of those rows. {gradients} With reasons, it also "
            "learns which rows are explained, and the gradient of each one's score at its own output. A host "
            "whose bottom is binned gets a gradient only with reasons.",
        }

    def _learned_if_binned(self, privacy: Privacy) -> dict[Role, str]:
        outputs = (
            "the bin of each host's cells in those rows, in clear."
            if privacy.encryption == "none"
            else "a few weighted sums of each host's bins for those rows, anew in each epoch. Knowing a "
            "host's columns for some rows, it could estimate them for the rest, and search out their bins."
        )
        overlap = "Which of its ids the parties share, and"
        return {
            "guest": f"{overlap} {outputs} {self.guest_learns_by_reasons}",
            "host": f"{overlap} when training stops. It gets no gradient in training. With reasons, it also "
            "learns which rows are explained and, up to a scale, what each of its bins would add to each "
            "one's score.",
        }


ALGORITHM = HeteroNN()
