"""Floats as integers, whose sums are exact and so depend neither on order nor on who held which row."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

EXACT_UNIT = 1 << 1126
"""Every float64 is a whole multiple of 1 / EXACT_UNIT."""
EXACT_BYTES = 276
"""Holds the sum of 2^50 of the largest floats, in that unit."""

_CHUNK = 1 << 20


class OutOfRange(Exception):
    """A value is NaN, infinite or too large for its encoding. It was not sent."""


def check_range(values: ArrayLike, bound: float = math.inf) -> None:
    if not np.abs(values).max(initial=0) < bound:
        raise OutOfRange


def exact_sum(values: ArrayLike) -> int:
    """The sum times `EXACT_UNIT`, with no rounding at all. Mantissas are added up exponent by exponent."""
    flat = np.asarray(values, np.float64).reshape(-1)
    check_range(flat)
    total = 0
    for start in range(0, len(flat), _CHUNK):
        fractions, exponents = np.frexp(flat[start : start + _CHUNK])
        least = int(exponents.min())
        fractions *= 2.0**26
        high, places = np.trunc(fractions), np.subtract(exponents, least, dtype=np.intp)
        highs, lows = (np.bincount(places, half).tolist() for half in (high, (fractions - high) * 2.0**27))
        for shift, (upper, lower) in enumerate(zip(highs, lows, strict=True), least + 1073):
            if upper or lower:
                total += ((int(upper) << 27) + int(lower)) << shift
    return total


def scale_for(bound: float, bits: int) -> float:
    """The largest power of two (up to 2^900) that keeps a value within `bound` below 2^bits."""
    return math.ldexp(1.0, min(bits - math.frexp(bound)[1], 900))


def pack_integers(values: Sequence[int], size: int) -> NDArray[np.uint8]:
    """One wide integer with a slot of `size` bytes for each value. The sums of 64 parties stay in theirs."""
    offset = _offset(size)
    if any(abs(value) >= offset for value in values):
        raise OutOfRange
    packed = bytearray().join((value + offset).to_bytes(size, "little") for value in values)
    return np.frombuffer(packed, np.uint8)


def unpack_integers(total: NDArray[Any], size: int, parties: int) -> list[int]:
    raw, offsets = total.tobytes(), parties * _offset(size)
    return [int.from_bytes(raw[at : at + size], "little") - offsets for at in range(0, len(raw), size)]


def to_limbs(packed: NDArray[np.uint8]) -> NDArray[np.int64]:
    """A wide integer as 32 bits in each word, so that it can be added word by word."""
    return packed.view("<u4").astype(np.int64)


def from_limbs(sums: NDArray[np.int64]) -> NDArray[np.uint8]:
    low, carried = (int.from_bytes(half.astype("<u4").data, "little") for half in (sums, sums >> 32))
    return np.frombuffer((low + (carried << 32)).to_bytes(4 * len(sums), "little"), np.uint8)


def _offset(size: int) -> int:
    return 1 << (8 * size - 8)
