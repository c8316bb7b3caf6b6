"""What all vertical algorithms declare alike. Each adds its job file, its training and two scorers."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

from leveret_core.algorithms import Algorithm
from leveret_core.jobs.manifest import Privacy
from leveret_core.jobs.statement import Terms, Verdict
from leveret_core.vertical import statement, verdicts

if TYPE_CHECKING:
    from leveret_core.jobs.profile import Profile
    from leveret_core.models.bundle import Bundle
    from leveret_core.runtime.context import Context
    from leveret_core.site.file import Compute
    from leveret_core.site.policy import Policy
    from leveret_core.vertical.scorers import GuestScorer, HostScorer


class VerticalAlgorithm(Algorithm):
    roles = ("guest", "host")
    vertical = True
    shared_disclosures = statement.DISCLOSURES

    def verdicts(self, terms: Terms) -> list[Verdict]:
        return [verdicts.cipher(terms.privacy), *self.leaks(terms.privacy)]

    @abstractmethod
    def leaks(self, privacy: Privacy) -> list[Verdict]:
        """The verdicts on the guest's labels and on the hosts' columns."""

    @abstractmethod
    def guest_scorer(self, part: Bundle, policy: Policy, compute: Compute) -> GuestScorer: ...

    @abstractmethod
    def host_scorer(self, part: Bundle, policy: Policy, compute: Compute) -> HostScorer: ...

    def profile(self, ctx: Context) -> Profile | None:
        from leveret_core.vertical.profile import profile

        return profile(ctx)

    def score(self, ctx: Context) -> bytes | None:
        from leveret_core.vertical.drift import Drift
        from leveret_core.vertical.evaluation import Evaluation
        from leveret_core.vertical.prediction import Prediction

        kinds = {"predict": Prediction, "evaluate": Evaluation, "drift": Drift}
        return kinds[ctx.order.kind](ctx, self).run()
