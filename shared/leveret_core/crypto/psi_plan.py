"""The sizes of a set intersection between a guest and one host, and the choice of its method.

All of it follows from the two counts of ids and the link's speed, so both parties derive the same plan, and
the plan tells them nothing more.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from leveret_core import limits
from leveret_core.crypto.base_transfers import POINT_BYTES

CHOICES = 3
"""The bins that an id may lie in."""
BLOCK_BINS = 16_384
DIGEST_BYTES, TAG_BYTES = 16, 12

_LEAST_IDS = 8192  # A smaller table would be full by chance too often.
_NARROW_BITS, _WIDE_BITS, _NARROW_IDS = 448, 512, 30_000_000
_USUAL_MBPS = 1000.0
_PLACE_BYTES = 8

# CPU time of both parties together. `python -m benchmarks.run small_against_large` checks these.
_CURVE_ID_SECONDS = 85e-6
_BASE_TRANSFER_SECONDS = 380e-6
_BIN_SECONDS = 2.3e-6
_HOST_ID_SECONDS = 3.7e-6


class Cost(NamedTuple):
    cpu_seconds: float
    bytes: int
    """If the smaller set is shared whole."""

    def seconds(self, mbps: float) -> float:
        """The two parties compute at the same time."""
        return self.cpu_seconds / 2 + 8e-6 * self.bytes / mbps


@dataclass(frozen=True)
class Plan:
    guest_ids: int
    host_ids: int
    link_mbps: float | None = None

    @property
    def bins(self) -> int:
        """1.32 for each of the guest's ids, in whole words."""
        return -(-132 * max(self.guest_ids, _LEAST_IDS) // 6400) * 64

    @property
    def blocks(self) -> list[range]:
        return [range(at, min(at + BLOCK_BINS, self.bins)) for at in range(0, self.bins, BLOCK_BINS)]

    @property
    def code_bits(self) -> int:
        """But for a chance of 2^-40, each tag of an id that the guest lacks rests on 128 secret bits."""
        return _NARROW_BITS if self.host_ids <= _NARROW_IDS else _WIDE_BITS

    @property
    def tags(self) -> int:
        return CHOICES * self.host_ids

    @property
    def most_shared(self) -> int:
        return min(self.guest_ids, self.host_ids)

    @property
    def curve_cost(self) -> Cost:
        points = 2 * self.guest_ids + self.host_ids
        return Cost(
            _CURVE_ID_SECONDS * (self.guest_ids + self.host_ids),
            POINT_BYTES * points + _PLACE_BYTES * self.most_shared,
        )

    @property
    def transfer_cost(self) -> Cost:
        bits, bins = self.code_bits, self.bins
        return Cost(
            _BASE_TRANSFER_SECONDS * bits + _BIN_SECONDS * bins + _HOST_ID_SECONDS * self.host_ids,
            POINT_BYTES * bits + bits // 8 * bins + TAG_BYTES * self.tags + DIGEST_BYTES * self.most_shared,
        )

    @property
    def by_transfers(self) -> bool:
        """Whether oblivious transfer is used. Diffie-Hellman's points travel whole, so they must fit."""
        if POINT_BYTES * (self.guest_ids + self.host_ids) + limits.MIB > limits.MESSAGE_BYTES:
            return True
        mbps = self.link_mbps or _USUAL_MBPS
        return self.transfer_cost.seconds(mbps) < self.curve_cost.seconds(mbps)
