"""The shared layer for a host that gets no gradient. All is under the guest's key, and the host has none.

A step is two round trips:

    host to guest   [a·Wg + a·Wh]g      the guest reads z
    guest to host   [lr·d]g
    host to guest   [R − lr·aᵀd]g       the guest adds that to Wg, and the host takes R from Wh
    guest to host   [Wg]g

R is uniform and the host's alone. So the guest reads a uniform share, and the host's share follows from
nothing but its own randomness. The wide `a` never travels.
"""

from __future__ import annotations

import numpy as np

from leveret_core.crypto.cipher import Payload
from leveret_core.crypto.shared_layer import Floats, GuestLayer, HostLayer, fields


class OneKeyGuest(GuestLayer):
    def step(self, d: Floats, lr: float, rng: np.random.Generator) -> Payload:
        return {"step": self._cipher.encrypt(self._step(d, lr, rng), self._settings.update(len(d)))}

    def take_change(self, payload: Payload, rows: int) -> Payload:
        """Take what the host's `change` gave. Returns what its `take_share` needs."""
        (change,), settings = fields(payload, "change"), self._settings
        change = self._cipher.decrypt(change, settings.width, settings.update(rows))
        self._weights = self._ring.centre(self._weights + change)
        return {"share": self._cipher.encrypt(self._weights, settings.output)}

    def prepare(self) -> None:
        self._cipher.prepare(self._settings.guest_products, [])


class OneKeyHost(HostLayer):
    def change(self, a: Floats, payload: Payload) -> Payload:
        """Answer the guest's `step` for the batch `a`. No `forward` may follow before `take_share`."""
        (step,), product = fields(payload, "step"), self._settings.update(len(a))
        step = self._cipher.check(step, product)
        share = self._ring.uniform((self._settings.width, self._settings.out_dim))
        change = self._product(-self._scaled(a).T, step, self._weights - share, product)()
        self._weights, self._guest_share = share, None
        return {"change": change}

    def take_share(self, payload: Payload) -> None:
        (share,) = fields(payload, "share")
        self._guest_share = self._cipher.check(share, self._settings.output)

    def prepare(self) -> None:
        self._cipher.prepare([], self._settings.guest_products)
