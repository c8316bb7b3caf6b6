"""A few sums of products of two parties' matrices, of which the guest learns the sums alone.

The host has `X`, and the guest `A` and `B`, with a row for each of `X`'s. Their columns lie in groups, and
each group gives the sum of all entries of (XᵀA) ∘ (XᵀB). All is under the guest's key:

    guest to host   [A | B]g
    host to guest   [Xᵀ(A | B) + (R | S)]g       the guest reads P | Q, which is uniform, as R | S is
    guest to host   [P | Q]g
    host to guest   [Σ R∘S − P∘S − R∘Q + noise]g    the guest adds Σ P∘Q

A clear factor must be small, so R and S go in as three digits, against P and Q at three scales.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leveret_core.crypto.cipher import Integers, Payload, Product
from leveret_core.crypto.lattice_plan import PLAIN_BITS
from leveret_core.crypto.layer_settings import MAGNITUDE, MAGNITUDE_BITS, LayerSettings, check_settings
from leveret_core.crypto.ring import Ring
from leveret_core.crypto.shared_layer import Floats, cipher_of, fields

NOISE = 2.0**-10
"""The most that the host adds to a sum, whose last places would otherwise be an exact equation in `X`."""

_RING = Ring(PLAIN_BITS)
_HOST_BITS, _GUEST_BITS = 14, 11
_SUM_BITS = 2 * (_HOST_BITS + _GUEST_BITS)
_DIGIT_BITS = 20
_SHIFTS = np.arange(0, PLAIN_BITS, _DIGIT_BITS)[:, None]


@dataclass(frozen=True)
class SumSettings(LayerSettings):
    """`X` is `batch_rows` by `width`. `out_dim` is the columns of `A` and `B` together, twice the groups'."""

    groups: tuple[int, ...] = ()
    gradient: bool = False

    @property
    def ring(self) -> Ring:
        return _RING

    @property
    def guest_products(self) -> tuple[Product, ...]:
        inner = len(_SHIFTS) * self.width * self.out_dim
        return (
            Product(self.width, self.batch_rows, self.out_dim, _HOST_BITS, _GUEST_BITS + MAGNITUDE_BITS),
            Product(len(self.groups), inner, 1, _DIGIT_BITS, PLAIN_BITS - 1),
        )

    @property
    def members(self) -> Integers:
        """By group and column of `A`: 1 where the column is the group's."""
        return np.repeat(np.eye(len(self.groups), dtype=np.int64), self.groups, axis=1)

    def sums(self, both: Integers) -> Integers:
        left, right = np.hsplit(both, 2)
        return np.asarray(self.members @ (left * right).sum(axis=0))[:, None]


class GuestSums:
    """Call each method once, in order. A sum wraps round at 256."""

    def __init__(self, settings: SumSettings) -> None:
        check_settings(settings)
        self._settings, self._cipher = settings, cipher_of(settings, at_guest=True)
        self._first, self._second = settings.guest_products

    def factors(self, left: Floats, right: Floats) -> Payload:
        both = _RING.encode(np.hstack([left, right]).clip(-MAGNITUDE, MAGNITUDE), _GUEST_BITS)
        return {"key": self._cipher.public_key(), "factors": self._cipher.encrypt(both, self._first)}

    def shares(self, payload: Payload) -> Payload:
        (masked,) = fields(payload, "masked")
        self._masked = self._cipher.decrypt(masked, self._settings.width, self._first)
        scaled = _RING.centre(self._masked.ravel() << _SHIFTS).reshape(-1, 1)
        return {"shares": self._cipher.encrypt(scaled, self._second)}

    def sums(self, payload: Payload) -> NDArray[np.float64]:
        (rest,) = fields(payload, "rest")
        rest = self._cipher.decrypt(rest, len(self._settings.groups), self._second)
        return _RING.decode(rest + self._settings.sums(self._masked), _SUM_BITS).ravel()


class HostSums:
    """Call each method once, in order. No entry of `X` may pass 1 in magnitude."""

    def __init__(self, settings: SumSettings) -> None:
        check_settings(settings)
        self._settings, self._cipher = settings, cipher_of(settings, at_guest=False)
        self._first, self._second = settings.guest_products

    def masked(self, payload: Payload, values: Floats) -> Payload:
        key, factors = fields(payload, "key", "factors")
        self._cipher.meet(key)
        factors = self._cipher.check(factors, self._first)
        self._masks = _RING.uniform((self._settings.width, self._settings.out_dim))
        clear = _RING.encode(values.T.astype(np.float64), _HOST_BITS)
        return {"masked": self._cipher.multiply(clear, factors, self._masks, self._first)}

    def rest(self, payload: Payload, rng: np.random.Generator) -> Payload:
        settings, (shares,) = self._settings, fields(payload, "shares")
        shares = self._cipher.check(shares, self._second)
        partners = _RING.reduce(-np.roll(self._masks, settings.out_dim // 2, axis=1))
        by_group = (np.tile(settings.members, 2)[:, None] * partners).reshape(len(settings.groups), 1, -1)
        digits = (by_group >> _SHIFTS & (1 << _DIGIT_BITS) - 1).reshape(len(by_group), -1)
        noise = _RING.encode(rng.uniform(-NOISE, NOISE, (len(digits), 1)), _SUM_BITS)
        addend = settings.sums(self._masks) + noise
        return {"rest": self._cipher.multiply(digits, shares, addend, self._second)}
