"""How a matrix product is packed into Paillier plaintexts, and its privacy margin.

A plaintext holds a run of one row's columns, each in its own slot. Slots add up as whole numbers and not
in the ring, so the part of a sum above the ring's modulus is hidden by a wider random number. Where a row
leaves slots over, `fold` rows share a result, and the operand is encrypted once for each of their places.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from leveret_core.crypto.cipher import Product

MASK_BITS = 40
KEY_LENGTHS = range(256, 8193)

_RESULT_COST = 6  # A result costs about this many encryptions, most of it to decrypt.


@dataclass(frozen=True)
class Packing:
    carry_bits: int
    """A sum of products is at most 2**carry_bits times the ring's modulus, in magnitude."""
    slot_bits: int
    columns: int
    fold: int

    def groups(self, product: Product) -> int:
        return -(-product.columns // self.columns)

    def operands(self, product: Product) -> int:
        return self.groups(product) * self.fold * product.inner

    def results(self, product: Product, rows: int) -> int:
        return self.groups(product) * -(-rows // self.fold)


def ciphertext_bytes(key_length: int) -> int:
    return -(-key_length // 4)


def _carry_bits(product: Product, ring_bits: int) -> int:
    return max(product.clear_bits + product.secret_bits + (product.inner - 1).bit_length() - ring_bits, 0)


def least_key_length(product: Product, ring_bits: int) -> int:
    """One slot, and a top bit that keeps the plaintext below the key's modulus."""
    return ring_bits + _carry_bits(product, ring_bits) + MASK_BITS + 3


def choose_packing(product: Product, ring_bits: int, key_length: int) -> Packing:
    """The fewest ciphertexts, with the bits that are left over given to the masks."""
    slots = (key_length - 1) // (least_key_length(product, ring_bits) - 1)
    columns = math.ceil(product.columns / math.ceil(product.columns / slots))
    fold = min(
        range(1, slots // columns + 1),
        key=lambda fold: fold * product.inner + _RESULT_COST * math.ceil(product.rows / fold),
    )
    return Packing(_carry_bits(product, ring_bits), (key_length - 1) // (columns * fold), columns, fold)


def carry_masks(packing: Packing, ring_bits: int) -> range:
    """What may be added above the ring's modulus, so that no slot borrows from or carries into the next."""
    reach = 1 << packing.carry_bits
    return range(reach, (1 << (packing.slot_bits - ring_bits)) - reach)


def leak(packing: Packing, ring_bits: int) -> float:
    """A bound on the statistical distance between one slot and one made without the clear matrix."""
    masks = carry_masks(packing, ring_bits)
    return (masks.start + 1) / (masks.stop - masks.start)
