"""From a job's epsilon to noise, and back, by Opacus's Rényi accountant.

The order is fixed by epsilon and delta before any row is read. Costs at one order add up, also where a sum's
noise and sample rate were chosen from earlier sums, or after a crash (a Rényi filter). Opacus's tighter PRV
accountant needs them all in advance.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence

from opacus.accountants import RDPAccountant
from opacus.accountants.analysis.rdp import compute_rdp, get_privacy_spent

from leveret_core.jobs.private import Charge

_NAMES_SHARE_OF_DELTA = 0.1
_ORDERS = range(2, 513)
_DIGITS = 5


class Accountant:
    def __init__(self, epsilon: float, delta: float) -> None:
        self._epsilon, self._delta = epsilon, delta * (1 - _NAMES_SHARE_OF_DELTA)
        self.names_delta = delta * _NAMES_SHARE_OF_DELTA
        """The chance that the searches for classes and categories may name what one row alone has."""
        warnings.filterwarnings("ignore", "Optimal order is the")  # Opacus advises more orders than one.
        room = {
            order: epsilon - float(get_privacy_spent(orders=[order], rdp=[0.0], delta=self._delta)[0])
            for order in _ORDERS
        }
        self.order = max(room, key=lambda order: room[order] / order)
        self.limit = room[self.order]
        """What all charges together may cost."""

    def cost(self, *charges: Charge) -> float:
        return math.fsum(self._cost(one.noise_multiplier, one.sample_rate, one.steps) for one in charges)

    def epsilon(self, charges: Sequence[Charge]) -> float:
        """Rounded up. Until rows are sampled all sums are plain Gaussian ones, which hold at every order."""
        accountant = RDPAccountant()
        accountant.history = [(one.noise_multiplier, one.sample_rate, one.steps) for one in charges]
        sampled = any(one.sample_rate < 1 for one in charges)
        found = accountant.get_epsilon(self._delta, [self.order] if sampled else [*_ORDERS])
        rounded = max(0, math.ceil(found * 1e4)) / 1e4
        return rounded if rounded <= self._epsilon else float(found)

    def noise_for(self, cost: float, rate: float = 1.0, steps: int = 1) -> float:
        """The least multiplier, rounded up, with which these sums cost less than `cost`."""
        low, high = 0.0, math.sqrt(steps * self.order / (2 * cost))
        while rate < 1 and high - low > high * 10**-_DIGITS:
            middle = (low + high) / 2
            low, high = (middle, high) if self._cost(middle, rate, steps) > cost else (low, middle)
        return float(f"{high * (1 + 10 ** (1 - _DIGITS)):.{_DIGITS}g}")

    def _cost(self, noise: float, rate: float, steps: int) -> float:
        return float(compute_rdp(q=rate, noise_multiplier=noise, steps=steps, orders=[self.order])[0])
