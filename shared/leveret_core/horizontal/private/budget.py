"""The one way by which anything about a client's rows leaves it: charged first, and with fresh noise.

No noise is ever used twice, so whatever an attempt does again is charged again. The charges are in the site's
ledger and not in a checkpoint, which goes back in time. Every client adds all of the noise itself and checks
its own account, so its guarantee rests on no other party.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri

from leveret_core.errors import InputError
from leveret_core.horizontal.private.accounting import Accountant
from leveret_core.horizontal.private.noise import noised, unit
from leveret_core.horizontal.team import Team
from leveret_core.jobs.private import OUTSIDE, OUTSIDE_PARENT, Charge, DifferentialPrivacy, Spent
from leveret_core.learning.links import Floats
from leveret_core.runtime.context import Context

TRAINING = "training"


class Budget:
    """Its constructor, `total` and `common_names` are collective. All clients make the same charges."""

    def __init__(self, ctx: Context, team: Team, settings: DifferentialPrivacy) -> None:
        self._ctx, self._team, self._settings = ctx, team, settings
        self.accountant = Accountant(settings.epsilon, settings.delta)
        self._training: dict[str, float] = {}
        own = team.agree(lambda: ctx.releases.open_account(ctx.progress))
        # A client that was away, or whose site was restored to an earlier time, learns what it has missed.
        told = team.exchange([one.model_dump() for one in own]).values()
        accounts = ([Charge.model_validate(one) for one in account] for account in told)
        self.charges: list[Charge] = []
        self._keep(max(accounts, key=lambda account: self.accountant.cost(*account)))

    @property
    def left(self) -> float:
        return self.accountant.limit - self.accountant.cost(*self.charges)

    def times(self, what: str) -> int:
        return sum(one.steps for one in self.charges if one.what == what)

    def share(self, what: str, share: float) -> Charge:
        """One sum over all rows that costs this share of the whole budget."""
        return Charge(what=what, noise_multiplier=self.accountant.noise_for(share * self.accountant.limit))

    def deviation(self, charge: Charge, sensitivity: float = 1.0) -> float:
        """Of all clients' noise together."""
        return charge.noise_multiplier * sensitivity * math.sqrt(len(self._team.clients))

    def spend(self, charge: Charge) -> None:
        """The guest makes the plan, so its figures are checked here: no charge may give anything back."""
        if not 0 < self.accountant.cost(charge) <= self.left:
            raise used_up(self._ctx.party)
        alike = (one for one in self.charges if one.model_copy(update={"steps": charge.steps}) == charge)
        if earlier := next(alike, None):
            joined = charge.model_copy(update={"steps": earlier.steps + charge.steps})
            self._keep([joined if one is earlier else one for one in self.charges])
        else:
            self._keep([*self.charges, charge])

    def total(self, charge: Charge, values: Floats, sensitivity: float = 1.0) -> Floats:
        """The clients' noisy sum. One row moves `values` by a length of at most `sensitivity`."""
        self.spend(charge.model_copy(update={"sample_rate": 1.0}))
        return self.paid_total(values, charge.noise_multiplier * sensitivity)

    def paid_total(self, values: Floats, deviation: float) -> Floats:
        """As `total`, for a sum that `spend` has been called for."""
        return np.asarray(self._team.add(noised(values, deviation)) * unit(deviation))

    def common_names(self, charge: Charge, columns: Sequence[Mapping[Any, int]]) -> list[dict[Any, int]]:
        """By column, the values that many rows of some client have, with a rough count.

        Each row counts once in each of `columns`. The others' names never leave their client.
        """
        self.spend(charge)
        deviation, fewest = (
            charge.noise_multiplier * math.sqrt(len(columns)),
            self.fewest(charge, len(columns)),
        )
        own = []
        for counts in columns:
            names = sorted(counts, key=repr)
            noisy = noised(np.array([counts[name] for name in names], float), deviation) * unit(deviation)
            own.append(
                [[name, round(n)] for name, n in zip(names, noisy.tolist(), strict=True) if n > fewest]
            )
        return [_joined(told) for told in zip(*self._team.exchange(own).values(), strict=True)]

    def fewest(self, charge: Charge, columns: int) -> float:
        """The noisy count above which `common_names` tells a value. The 0.001 allows for the grid.

        A search gets the share of delta that it has of the budget, which bounds any number of them.
        """
        accountant = self.accountant
        chance = accountant.names_delta * accountant.cost(charge) / accountant.limit
        far = 0.001 - float(ndtri(chance / columns))
        return 1 + far * charge.noise_multiplier * math.sqrt(columns)

    def plan(self, step: Charge, max_grad_norm: float) -> None:
        """Say what training is like, for `spent`."""
        self._training = step.model_dump(include={"noise_multiplier", "sample_rate"})
        self._training["max_grad_norm"] = max_grad_norm

    @property
    def spent(self) -> Spent:
        return Spent(
            epsilon=self.accountant.epsilon(self.charges),
            delta=self._settings.delta,
            promised_epsilon=self._settings.epsilon,
            steps=self.times(TRAINING),
            rdp_order=self.accountant.order,
            charges=self.charges,
            outside=[*OUTSIDE, *[OUTSIDE_PARENT] * bool(self._ctx.model)],
            **self._training,
        )

    def _keep(self, charges: list[Charge]) -> None:
        self.charges, ctx = charges, self._ctx
        spent = self.spent
        ctx.releases.charge(ctx.progress, spent)
        ctx.report(details={"differential_privacy": spent.model_dump(mode="json")})
        ctx.flush()


def used_up(party: str | None) -> InputError:
    problem = "Attempts that broke off have used up this job's epsilon. Another job would spend its own."
    return InputError("budget_spent", problem, party)


def _joined(told: Iterable[list[list[Any]]]) -> dict[Any, int]:
    counts: Counter[Any] = Counter()
    for pairs in told:
        counts.update({name: count for name, count in pairs})
    return dict(counts)
