"""Matrices of integers modulo 2**bits, in which the shares of the weights live."""

from __future__ import annotations

import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leveret_core.crypto.cipher import Integers

_LIMB_BITS = 63
_LIMB_MASK = (1 << _LIMB_BITS) - 1


@dataclass(frozen=True)
class Ring:
    """int64 arithmetic wraps modulo 2**64, so it is exact in a small ring. A larger one uses Python's."""

    bits: int

    @property
    def limbs(self) -> int:
        return -(-self.bits // _LIMB_BITS)

    def encode(self, values: NDArray[np.float64], fraction_bits: int) -> Integers:
        """The nearest fixed-point numbers."""
        whole = values * 2.0**fraction_bits
        np.rint(whole, out=whole)
        return whole.astype(np.int64) if self.limbs == 1 else np.asarray(np.frompyfunc(int, 1, 1)(whole))

    def decode(self, values: Integers, fraction_bits: int) -> NDArray[np.float64]:
        return self.centre(values).astype(np.float64) / float(1 << fraction_bits)

    def reduce(self, values: Integers) -> Integers:
        """The residues from 0 to 2**bits - 1."""
        return np.asarray(values & ((1 << self.bits) - 1), dtype=np.int64 if self.limbs == 1 else object)

    def centre(self, values: Integers) -> Integers:
        """The residues nearest to zero."""
        half = 1 << (self.bits - 1)
        return self.reduce(values + half) - half

    def uniform(self, shape: tuple[int, int]) -> Integers:
        """A fresh mask from the operating system."""
        words = np.frombuffer(os.urandom(8 * shape[0] * shape[1] * self.limbs), np.int64)
        return self.from_limbs(words.reshape(*shape, self.limbs) & _LIMB_MASK)

    def to_limbs(self, values: Integers) -> NDArray[np.int64]:
        """Residues as int64, with a last axis of 63-bit digits, the lowest first."""
        residues = self.reduce(values)
        digits = [(residues >> (_LIMB_BITS * place)) & _LIMB_MASK for place in range(self.limbs)]
        return np.stack(digits, axis=-1).astype(np.int64)

    def from_limbs(self, limbs: NDArray[np.int64]) -> Integers:
        digits = limbs if self.limbs == 1 else limbs.astype(object)
        return self.centre((digits << _LIMB_BITS * np.arange(self.limbs)).sum(axis=-1))
