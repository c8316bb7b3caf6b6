"""Cutting exact sums of limbs to their top bits. Every cut rounds down, by integer shifts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from leveret_core.crypto.lattice_plan import BODY_BITS, MASK_BITS
from leveret_core.crypto.polynomials import DEGREE, Limbs

_LOW_BITS = MASK_BITS - BODY_BITS


def _carried(limbs: Limbs | Sequence[Limbs], width: int, start: int) -> list[Limbs]:
    """The limbs from the one that holds bit `start`, with all that the lower ones carry into it."""
    place, lowest = start // width, limbs[0]
    for limb in limbs[1 : place + 1]:
        lowest = lowest >> width
        lowest += limb
    return [lowest, *limbs[place + 1 :]]


def top_bits(limbs: Limbs | Sequence[Limbs], width: int, bits: int) -> Limbs:
    """The top 64 bits of the words that these limbs add up to modulo 2**bits."""
    start = bits - BODY_BITS
    lowest, *higher = _carried(limbs, width, start)
    top = lowest >> start % width
    for place, limb in enumerate(higher, 1):
        top += limb << place * width - start % width
    return top


def signed(values: Limbs, bits: int) -> Limbs:
    """The residues modulo 2**bits that are nearest to zero."""
    shifted = values << 64 - bits
    shifted >>= 64 - bits
    return shifted


class Mask(NamedTuple):
    """A result's mask, cut to 72 bits a coefficient."""

    high: Limbs
    low: NDArray[np.uint8]

    @classmethod
    def cut(cls, limbs: Limbs, width: int, bits: int) -> Self:
        dropped, start = divmod(bits - MASK_BITS, width)
        kept = _carried(limbs, width, bits - MASK_BITS)
        low = top_bits(kept[:2], width, start + BODY_BITS).astype(np.uint8)
        return cls(top_bits(kept, width, bits - dropped * width), low)

    @classmethod
    def read(cls, blob: bytes) -> Self:
        return cls(np.frombuffer(blob, "<i8", DEGREE), np.frombuffer(blob, np.uint8, offset=8 * DEGREE))

    def written(self) -> bytes:
        return self.high.astype("<i8", copy=False).tobytes() + self.low.tobytes()

    def centred(self, width: int) -> Limbs:
        """Limbs of at most 2**(width - 1) in magnitude, for spectra."""
        half, starts = 1 << width - 1, range(width - _LOW_BITS, BODY_BITS, width)
        limbs = np.empty((1 + len(starts), *self.high.shape), np.int64)
        np.left_shift(self.high, _LOW_BITS, out=limbs[0])
        limbs[0] |= self.low
        limbs[0] += half
        raised = self.high + sum(1 << start - 1 for start in starts)  # Half of each limb but the highest.
        for limb, start in zip(limbs[1:], starts, strict=True):
            np.right_shift(raised, start, out=limb)
        limbs[:-1] &= 2 * half - 1
        limbs[:-1] -= half
        return limbs
