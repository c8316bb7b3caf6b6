"""Ring-LWE samples, `body = mask·secret + error`, of which keys and operands are made.

A secret lasts for a whole attempt, so each sample has a seed and an error of its own: two under one mask
would show the difference of their messages.
"""

from __future__ import annotations

import os
from typing import NamedTuple

import numpy as np

from leveret_core.crypto import randomness
from leveret_core.crypto.lattice_cut import Mask, top_bits
from leveret_core.crypto.lattice_plan import MASK_BITS, SEED_BYTES
from leveret_core.crypto.polynomials import (
    DEGREE,
    TERNARY_LIMB_BITS,
    Limbs,
    Modulus,
    Spectra,
    Words,
    coefficients,
    spaced,
    spectra,
)
from leveret_core.crypto.randomness import Unstorable


class Sample(NamedTuple):
    seed: bytes
    body: Words

    def written(self) -> bytes:
        return self.seed + self.body.tobytes()


class Secret(Unstorable):
    def __init__(self, modulus: Modulus) -> None:
        self.modulus = modulus
        self.polynomial = randomness.ternary(DEGREE)
        self._spectrum = spectra(self.polynomial)

    def sample(self, message: Limbs | None = None, shift: int = 0) -> Sample:
        """A fresh encryption of zero, or of a small message times 2**shift."""
        seed, width = os.urandom(SEED_BYTES), TERNARY_LIMB_BITS
        body = self._times(self.modulus.centred(self.modulus.expand(seed), width))
        body[0] += randomness.errors(DEGREE)
        if message is not None:
            body[shift // width] += message << shift % width
        return Sample(seed, self.modulus.join(body, width))

    def pad(self, mask: Mask) -> Limbs:
        """The top 64 bits of `mask·secret`, which hide a result's body."""
        return top_bits(self._times(mask.centred(MASK_BITS // 2)), MASK_BITS // 2, MASK_BITS)

    def _times(self, limbs: Limbs) -> Limbs:
        products = spectra(limbs)
        products *= self._spectrum
        return coefficients(products)


def sample_spectra(blob: bytes, modulus: Modulus, width: int, out: Spectra) -> Spectra:
    """Of a written sample's mask and body, by frequency and limb."""
    body = np.frombuffer(blob, np.uint8, offset=SEED_BYTES).reshape(DEGREE, -1)
    room = spaced(modulus.limbs(width))
    for words, part in zip((modulus.expand(blob[:SEED_BYTES]), body), out, strict=True):
        part[...] = spectra(modulus.centred(words, width), room).T
    return out
