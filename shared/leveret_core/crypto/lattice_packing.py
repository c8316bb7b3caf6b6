"""Several bands under one mask, by switching them to a second secret.

With g bands to a pack, a band's results lie at multiples of g, and band b moves to those plus b. Let P_l hold
`mask_b[g·p + l]` at `g·p + b`, and let s_l be the coefficients of X**l·s at multiples of g. Then the sum of
P_l·s_l holds every band's `mask·s` in its new places. Key l encrypts -s_l under the second secret, so the sum
of P_l times key l takes that term off the bodies, and leaves one mask.

Packing starts from bands that are already cut, so it can show nothing that they do not.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leveret_core.crypto.lattice_cut import Mask, top_bits
from leveret_core.crypto.lattice_keys import Secret, sample_spectra
from leveret_core.crypto.lattice_plan import MASK_BITS, POLYNOMIALS_A_CALL, SWITCHING
from leveret_core.crypto.polynomials import DEGREE, HALF, Limbs, coefficients, spaced, spectra

_LIMB_BITS = 19  # Sums over 32 keys then have a deviation below 2**44.4.
_FREQUENCIES = 512  # Their terms are added up while they are in the processor's cache.
_LIMBS = SWITCHING.limbs(_LIMB_BITS)


def switching_keys(first: Secret, second: Secret, pack: int) -> list[bytes]:
    keys, secret = [], first.polynomial.astype(np.int64)
    for power in range(pack):
        message = np.zeros(DEGREE, np.int64)
        message[::pack] = np.concatenate([secret[DEGREE - power :], -secret[: DEGREE - power]])[::pack]
        keys.append(second.sample(message, SWITCHING.bits - MASK_BITS).written())
    return keys


class Packer:
    """The peer's switching keys."""

    def __init__(self, keys: Sequence[bytes]) -> None:
        self._pack = len(keys)
        self._keys = np.empty((HALF, len(keys), 2, _LIMBS), np.complex128)
        for index, key in enumerate(keys):
            sample_spectra(key, SWITCHING, _LIMB_BITS, self._keys[:, index].swapaxes(0, 1))

    def pack(self, masks: Sequence[Mask]) -> tuple[Mask, Limbs]:
        """The one mask for these, and what to add to the top bits of the bodies in their new places."""
        pack, limbs = self._pack, -(-MASK_BITS // _LIMB_BITS)
        transposed = spaced(pack, limbs)
        highs, lows = (_transposed(part, pack) for part in zip(*masks, strict=True))
        for start in range(0, pack, POLYNOMIALS_A_CALL):
            some = slice(start, start + POLYNOMIALS_A_CALL)
            spectra(Mask(highs[some], lows[some]).centred(_LIMB_BITS).swapaxes(0, 1), transposed[some])
        sums = spaced(2, _LIMBS)
        for start in range(0, HALF, _FREQUENCIES):
            some = slice(start, start + _FREQUENCIES)
            factors = np.ascontiguousarray(transposed[..., some].transpose(2, 0, 1)).swapaxes(1, 2)
            terms = (factors @ self._keys[some].reshape(_FREQUENCIES, pack, -1)).reshape(-1, limbs, 2, _LIMBS)
            terms = np.ascontiguousarray(terms.transpose(1, 2, 3, 0))
            for place in range(1, limbs):
                terms[0, :, place:] += terms[place, :, :-place]
            sums[..., some] = terms[0]
        mask, body = (coefficients(part) for part in sums)
        return Mask.cut(mask, _LIMB_BITS, SWITCHING.bits), top_bits(body, _LIMB_BITS, SWITCHING.bits)


def _transposed(bands: Sequence[NDArray[Any]], pack: int) -> NDArray[Any]:
    parts = np.zeros((pack, DEGREE // pack, pack), bands[0].dtype)
    parts[:, :, : len(bands)] = np.reshape(bands, (len(bands), -1, pack)).T
    return parts.reshape(pack, DEGREE)
