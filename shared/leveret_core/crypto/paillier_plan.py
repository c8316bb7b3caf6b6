"""How a matrix product is packed into Paillier plaintexts, and its privacy margin.

A plaintext holds a run of one row's columns, each in its own slot. Slots add up as whole numbers and not
in the ring, so the part of a sum above the ring's modulus is hidden by a wider random number. Where a row
leaves slots over, `fold` rows share a result, and the operand is encrypted once for each of their places.
The columns that are left over after the full runs may be a part of their own, with its own packing.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from leveret_core.crypto.cipher import Product

LEAST_MASK_BITS = 40
FLOOD_BYTES = 28
"""A result's exponent is this much longer than an operand's, so it drowns what the operands brought."""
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


def least_key_length(product: Product, ring_bits: int, mask_bits: int) -> int:
    """One slot, and a top bit that keeps the plaintext below the key's modulus."""
    return ring_bits + _carry_bits(product, ring_bits) + mask_bits + 3


@dataclass(frozen=True)
class Part:
    """Some of a product's columns, as a product of their own."""

    columns: slice
    product: Product
    packing: Packing

    @property
    def operands(self) -> int:
        return self.packing.operands(self.product)

    def results(self, rows: int) -> int:
        return self.packing.results(self.product, rows)


@dataclass(frozen=True)
class Plan:
    ring_bits: int
    key_length: int
    mask_bits: int
    """A slot is within 2**-mask_bits of one made without the clear matrix."""

    def parts(self, product: Product) -> list[Part]:
        """The fewest ciphertexts, with the bits that are left over given to the masks."""
        slots = (self.key_length - 1) // (least_key_length(product, self.ring_bits, self.mask_bits) - 1)
        whole, full = product.columns, product.columns // slots * slots
        ways = [[(0, whole)], [(0, full), (full, whole)]] if 0 < full < whole else [[(0, whole)]]
        return min(
            ([self._part(product, *span, slots) for span in way] for way in ways),
            key=lambda parts: sum(
                each.operands + _RESULT_COST * each.results(product.rows) for each in parts
            ),
        )

    def _part(self, product: Product, start: int, stop: int, slots: int) -> Part:
        columns = math.ceil((stop - start) / math.ceil((stop - start) / slots))
        fold = min(
            range(1, slots // columns + 1),
            key=lambda fold: fold * product.inner + _RESULT_COST * math.ceil(product.rows / fold),
        )
        slot_bits = (self.key_length - 1) // (columns * fold)
        packing = Packing(_carry_bits(product, self.ring_bits), slot_bits, columns, fold)
        return Part(slice(start, stop), replace(product, columns=stop - start), packing)

    def traffic(self, product: Product) -> int:
        """Bytes of the encrypted matrix and of the result."""
        count = sum(part.operands + part.results(product.rows) for part in self.parts(product))
        return count * ciphertext_bytes(self.key_length)

    def leak(self, product: Product) -> float:
        """A bound on the statistical distance between one result and one made without the clear matrix."""
        masks = [carry_masks(part.packing, self.ring_bits) for part in self.parts(product)]
        terms = max(part.packing.fold for part in self.parts(product)) * product.inner
        exponent = terms * 2.0 ** (product.clear_bits - 8 * FLOOD_BYTES)
        return max((each.start + 1) / (each.stop - each.start) for each in masks) + exponent


def carry_masks(packing: Packing, ring_bits: int) -> range:
    """What may be added above the ring's modulus, so that no slot borrows from or carries into the next."""
    reach = 1 << packing.carry_bits
    return range(reach, (1 << (packing.slot_bits - ring_bits)) - reach)
