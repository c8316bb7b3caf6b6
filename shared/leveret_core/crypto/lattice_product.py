"""A clear matrix times an encrypted one, band by band: exact, re-randomised, and not yet cut.

A band is the sum of clear tiles times operands, plus a fresh ternary multiple of the public key and fresh
errors. The key is simply one more operand, so at each frequency a block of bands is one small matrix product.
Of a body only every `inner`-th coefficient is computed, by adding up the frequencies that those share.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from leveret_core.crypto import randomness
from leveret_core.crypto.cipher import Integers, Product
from leveret_core.crypto.lattice_cut import signed
from leveret_core.crypto.lattice_keys import sample_spectra
from leveret_core.crypto.lattice_plan import (
    BANDS_AT_ONCE,
    HELD_OPERANDS,
    OPERANDS_AT_ONCE,
    POLYNOMIALS_A_CALL,
    Tiles,
)
from leveret_core.crypto.polynomials import (
    DEGREE,
    HALF,
    Limbs,
    Modulus,
    Spectra,
    coefficients,
    halves,
    spaced,
    spectra,
)
from leveret_core.crypto.randomness import Unstorable

_MAX_DEVIATION = 2.0**45
"""An inverse FFT of sums this large errs by a deviation of 0.017, a fifteenth of what is checked."""
_LEAST_SUMS = 128
"""A body's frequencies are added up in two stages. One run of thousands would round eight times as much."""


class Zero(Unstorable):
    """What is random in one encryption of zero under the peer's key. It joins a band before any cut."""

    def __init__(self, multiplier: Spectra, errors: NDArray[np.int8]) -> None:
        self.multiplier = multiplier
        self.mask_error, self.body_error = errors


def fresh_zeros(count: int) -> list[Zero]:
    if count <= 0:
        return []
    return list(map(Zero, spectra(randomness.ternary(count, DEGREE)), randomness.errors(count, 2, DEGREE)))


class PublicKey:
    def __init__(self, blob: bytes, modulus: Modulus) -> None:
        self.modulus, self._blob = modulus, blob
        self._spectra: dict[int, Spectra] = {}

    def spectra(self, width: int) -> Spectra:
        if width not in self._spectra:
            room = np.empty((2, HALF, self.modulus.limbs(width)), np.complex128)
            self._spectra[width] = sample_spectra(self._blob, self.modulus, width, room)
        return self._spectra[width]


@lru_cache(maxsize=256)
def limb_bits(bits: int, clear_bits: int, terms: int) -> int:
    """The widest limbs whose sums stay exact, if `terms` clear entries at their bound are split alike."""

    def deviation(width: int) -> float:
        digits = -(-(clear_bits + 2) // width)
        return 2.0**width * math.sqrt((terms * digits * 4.0 ** min(clear_bits, width - 1) + DEGREE) / 12)

    widths = (-(-bits // count) for count in range(1, bits // 8))
    return next(width for width in widths if deviation(width) <= _MAX_DEVIATION)


class Encrypted:
    """The peer's matrix, ready to be multiplied. Its operands come by column of tiles, each top to bottom."""

    def __init__(self, operands: Sequence[bytes], product: Product, tiles: Tiles, key: PublicKey) -> None:
        self._operands, self._tiles, self._key = operands, tiles, key
        self._depth = tiles.depth(product)
        self._starts = range(0, self._depth, OPERANDS_AT_ONCE)
        self.width = limb_bits(key.modulus.bits, product.clear_bits, tiles.rows * product.inner)
        self._limbs = key.modulus.limbs(self.width)
        held = range(tiles.across(product) if len(operands) <= HELD_OPERANDS else 0)
        self._held = {(column, at): self._block(column, at) for column in held for at in self._starts}

    def bands(
        self, clear: Integers, column: int, take_zeros: Callable[[int], list[Zero]]
    ) -> Iterator[tuple[Limbs, Limbs]]:
        """Masks and bodies in one column of tiles, a few at a time: by limb of `width` bits, and band.

        A mask comes in `halves`.
        """
        rows = self._tiles.rows
        for start in range(0, len(clear), rows * BANDS_AT_ONCE):
            block = clear[start : start + rows * BANDS_AT_ONCE]
            zeros = take_zeros(-(-len(block) // rows))
            mask_sums, body_sums = self._sums(block, column, zeros)
            bodies = coefficients(body_sums)
            bodies[:, 0] += [zero.body_error[:: self._tiles.inner] for zero in zeros]
            for first in range(0, len(zeros), POLYNOMIALS_A_CALL):
                some = slice(first, first + POLYNOMIALS_A_CALL)
                masks = halves(mask_sums[some])
                masks[:, 0] += [zero.mask_error.reshape(2, HALF) for zero in zeros[some]]
                yield masks.swapaxes(0, 1), bodies[some].swapaxes(0, 1)

    def _sums(self, clear: Integers, column: int, zeros: list[Zero]) -> tuple[Spectra, Spectra]:
        """Spectra of the masks and of the bodies, by band and limb."""
        inner, bands, limbs = self._tiles.inner, len(zeros), self._limbs
        masks = np.empty((bands, HALF + 1, limbs), np.complex128)[:, :HALF]
        body_sums = np.zeros((max(HALF // inner, _LEAST_SUMS), bands, limbs), np.complex128)
        for start in self._starts:
            block = self._held[column, start] if self._held else self._block(column, start)
            part = clear[:, start * inner : (start + OPERANDS_AT_ONCE) * inner]
            for place, digits in enumerate(_digits(part, self.width)):
                first = not (start or place)
                factors = self._factors(digits, zeros if first else [])
                mask, body = block[:, -len(factors) :, :, : limbs - place]
                each = factors.transpose(1, 2, 0), mask.swapaxes(0, 1)
                if first:
                    np.matmul(*each, out=masks.swapaxes(0, 1))
                else:
                    masks[..., place:] += np.matmul(*each).swapaxes(0, 1)
                short = len(body_sums)
                shared = factors.reshape(-1, short, bands).transpose(1, 2, 0)
                body_sums[..., place:] += shared @ body.reshape(-1, short, limbs - place).swapaxes(0, 1)
        bodies = body_sums.reshape(-1, HALF // inner, bands, limbs).sum(axis=0)
        return masks.swapaxes(1, 2), bodies.transpose(1, 2, 0)

    def _factors(self, clear: Integers, zeros: list[Zero]) -> Spectra:
        """The clear tiles by operand, frequency and band, after the zeros' multipliers if there are any."""
        tiles, keyed = self._tiles, bool(zeros)
        bands, depth = -(-len(clear) // tiles.rows), -(-clear.shape[1] // tiles.inner)
        found, room = np.empty((keyed + depth, HALF, bands), np.complex128), spaced(bands)
        if keyed:
            found[0] = np.stack([zero.multiplier for zero in zeros], out=room).T
        polynomials = np.zeros((bands, DEGREE))
        stride = tiles.columns * tiles.inner
        places = polynomials[:, : tiles.rows * stride].reshape(bands, tiles.rows, stride)[..., : tiles.inner]
        padded = np.zeros((bands * tiles.rows, depth * tiles.inner), np.int32)
        padded[: len(clear), : clear.shape[1]] = clear
        for index, out in enumerate(found[keyed:]):
            places[...] = padded.reshape(bands, tiles.rows, depth, tiles.inner)[:, :, index]
            out[...] = spectra(polynomials, room).T
        return found

    def _block(self, column: int, start: int) -> Spectra:
        """Some operands' masks and bodies, by operand, frequency and limb. The key leads the first block."""
        first, keyed = column * self._depth, start == 0
        blobs = self._operands[first + start : first + min(start + OPERANDS_AT_ONCE, self._depth)]
        found = np.empty((2, keyed + len(blobs), HALF, self._limbs), np.complex128)
        if keyed:
            found[:, 0] = self._key.spectra(self.width)
        for index, blob in enumerate(blobs, keyed):
            sample_spectra(blob, self._key.modulus, self.width, found[:, index])
        return found


def _digits(clear: Integers, width: int) -> Iterator[Integers]:
    """Signed digits, the lowest first, as far as any is not zero."""
    while True:
        yield (digits := signed(clear, width))
        clear = clear - digits >> width
        if not clear.any():
            return
