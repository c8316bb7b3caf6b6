"""Exact arithmetic on polynomials modulo X**8192 + 1 and a power of two, in floating point.

A coefficient is a *word*: little-endian bytes along an array's last axis. That is also how it travels, and
any bytes are a valid word. For arithmetic a word is split into *limbs*, along a new first axis, narrow
enough that the sums in a product stay whole in float64. Joining the limbs of a result carries between them.

A polynomial's *spectrum* is its values at half the roots of X**8192 + 1; the rest are their conjugates.
Spectra multiply as their polynomials do. Multiplying by a conjugate spectrum applies the transpose of that
polynomial's negacyclic matrix.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from leveret_core.crypto.randomness import Stream
from leveret_core.errors import LeveretError

Words = NDArray[np.uint8]
Limbs = NDArray[np.int64]
Spectra = NDArray[np.complex128]

DEGREE = 8192
HALF = DEGREE // 2
TWIST: Spectra = np.exp(1j * np.pi * np.arange(HALF) / DEGREE)

MAX_BITS = 208
"""With ternary secrets and errors of deviation 3.24, the standard allows 218 bits for 128-bit security."""

TERNARY_LIMB_BITS = 40
"""Limbs this wide multiply a ternary polynomial exactly, by spectra or by inner products."""

_UNTWIST = TWIST.conj() / HALF
_TILE_ROWS, _TILE_LENGTH = 384, 256  # A tile is multiplied while it is still in the processor's cache.

# Floats from 2**51 to 2**52 are half a unit apart, and their bits count up from _LOWEST. So the bits of
# x + _ROUNDER, less _LOWEST, are twice x + 2**50, rounded. That is even only for an x within 0.25 of a whole
# number, and fits in 52 bits only for one from -2**50 to below 2**50.
_MAX_VALUE = 1 << 50
_ROUNDER = 3.0 * _MAX_VALUE
_LOWEST = np.float64(2 * _MAX_VALUE).view(np.uint64)
_INEXACT = ~np.uint64(4 * _MAX_VALUE - 2)


@dataclass(frozen=True)
class Modulus:
    """Words modulo 2**bits."""

    bits: int

    def __post_init__(self) -> None:
        if self.bits % 8 or not 64 <= self.bits <= MAX_BITS:
            raise ValueError(f"A modulus has whole bytes, and 64 to {MAX_BITS} bits.")

    @property
    def word_bytes(self) -> int:
        return self.bits // 8

    def limbs(self, width: int) -> int:
        return -(-self.bits // width)

    def expand(self, seed: bytes) -> Words:
        """The uniform polynomial that a seed stands for."""
        return Stream(seed).read(DEGREE * self.word_bytes).reshape(DEGREE, -1)

    def top(self, words: Words) -> NDArray[np.uint64]:
        """The top 64 bits of each word, as a view that can be written to."""
        return _window(words, self.word_bytes - 8)

    def split(self, words: Words, width: int) -> Limbs:
        """Limbs from 0 to 2**width - 1, the lowest first. `width` is at most 56."""
        limbs = np.empty((self.limbs(width), *words.shape[:-1]), np.uint64)
        for place, limb in enumerate(limbs):
            byte = min(place * width // 8, self.word_bytes - 8)
            limb[...] = _window(words, byte)
            if below := place * width - 8 * byte:
                limb >>= below
        limbs &= (1 << width) - 1
        return limbs.view(np.int64)

    def centred(self, words: Words, width: int) -> Limbs:
        """Limbs of at most 2**(width - 1) in magnitude, for spectra: their products stay far smaller.

        Each is its bits read as a signed number, plus the bit below them, so no carry runs between limbs.
        """
        limbs = np.empty((self.limbs(width), *words.shape[:-1]), np.int64)
        for place, limb in enumerate(limbs):
            end = min((place + 1) * width, self.bits)
            byte = max(-(-end // 8) - 8, 0)
            limb[...] = _window(words, byte).view("<i8")
            limb <<= 64 + 8 * byte - end
            limb >>= 63 - end + place * width
        limbs += 1
        limbs >>= 1
        return limbs

    def join(self, limbs: Limbs, width: int) -> Words:
        """The words that these limbs add up to. They may be up to 2**62 in magnitude, and are overwritten.

        `width` is whole bytes. Each limb is written with its carry, and the next one then overwrites that.
        """
        words, top = np.empty((*limbs.shape[1:], self.word_bytes), np.uint8), self.bits - 64
        last = top // width
        for place in range(last + 1):
            _window(words, place * width // 8)[...] = limbs[place].view(np.uint64)
            if place < last:
                limbs[place + 1] += limbs[place] >> width
        highest = limbs[last] >> top - last * width
        for place in range(last + 1, self.limbs(width)):
            highest += limbs[place] << place * width - top
        self.top(words)[...] = highest.view(np.uint64)
        return words

    def add(self, left: Words, right: Words) -> Words:
        return self.join(self.split(left, 56) + self.split(right, 56), 56)


def _window(words: Words, byte: int) -> NDArray[np.uint64]:
    return words[..., byte : byte + 8].view("<u8")[..., 0]


def spaced(*shape: int) -> Spectra:
    """Room for spectra that are not a power of two apart, which makes transposing them thrice as fast."""
    return np.empty((*shape, HALF + 4), np.complex128)[..., :HALF]


def spectra(polynomials: NDArray[Any], out: Spectra | None = None) -> Spectra:
    """Of whole coefficients along the last axis."""
    folded = np.empty((*polynomials.shape[:-1], HALF), np.complex128) if out is None else out
    folded.real, folded.imag = polynomials[..., :HALF], polynomials[..., HALF:]
    _scale(folded, TWIST)
    transform(folded)
    return folded


def transform(twisted: Spectra) -> None:
    """Turn polynomials given as `(low half + i * high half) * TWIST` into their spectra, in place."""
    result = scipy.fft.fft(twisted, overwrite_x=True)
    if not np.may_share_memory(result, twisted):
        twisted[...] = result


def coefficients(products: Spectra) -> Limbs:
    """The whole coefficients of these spectra. It fails rather than guess.

    A spectrum that was cut into g equal runs, and those added up, gives every g-th coefficient.
    """
    return halves(products).reshape(*products.shape[:-1], -1)


def halves(products: Spectra) -> Limbs:
    """`coefficients` as a low and a high half, along a new axis before the last. That saves a copy."""
    folded: Spectra = scipy.fft.ifft(products, norm="forward")
    _scale(folded, _UNTWIST[:: HALF // products.shape[-1]])
    parts, bits = folded.view(np.float64), folded.view(np.uint64)
    parts += _ROUNDER
    bits -= _LOWEST
    if np.bitwise_or.reduce(bits, axis=None) & _INEXACT:
        raise LeveretError(
            "inexact_product",
            "An encrypted product lost precision, so the job stopped before any wrong result. Run it again.",
        )
    bits >>= 1
    bits -= _MAX_VALUE
    return bits.view(np.int64).reshape(*folded.shape, 2).swapaxes(-1, -2)


def _scale(rows: Spectra, factors: Spectra) -> None:
    with np.errstate():  # It restores the buffer's size.
        np.setbufsize(HALF // 4)  # Numpy would copy the rows into a longer buffer, which doubles the time.
        rows *= factors


def inner_products(few: NDArray[Any], many: NDArray[Any]) -> Limbs:
    """`few @ many.T`, exact where one holds ternary polynomials and the other limbs of at most 40 bits."""
    floats = few.astype(np.float64, copy=False)
    sums = np.zeros((len(few), len(many)))
    for row in range(0, len(many), _TILE_ROWS):
        rows = slice(row, row + _TILE_ROWS)
        for start in range(0, DEGREE, _TILE_LENGTH):
            part = slice(start, start + _TILE_LENGTH)
            sums[:, rows] += floats[:, part] @ many[rows, part].astype(np.float64).T
    return sums.astype(np.int64)
