"""SEAL's parameters, and how a matrix product is cut into its polynomials.

The packing is Cheetah's (ePrint 2022/207). With Y = X**columns, a tile of the clear matrix puts entry
(r, i) at Y**(r·inner + i), and a tile of the encrypted one puts (i, j) at Y**(inner - 1 - i) · X**j. Their
product holds result (r, j) at Y**(r·inner + inner - 1) · X**j. A long `inner` means few operands and many
results, a short one the reverse; `choose_tiles` takes the cheapest.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from leveret_core.crypto.cipher import Product

DEGREE = 8192
PLAIN_BITS = 59
PRIME_BITS = (48, 48, 60)
"""An operand lives modulo all three primes, a result modulo the first two."""
SPARE_PRIME_BITS = 20
"""SEAL wants one more prime, for keys. The 176 bits in all are within the 218 of 128-bit security."""
FLOOD_BITS = 36
"""A result's added noise spans 2**36, which is half of what decryption tolerates."""

SEED_BYTES = 32
POLYNOMIAL_BYTES = DEGREE * (6 + 6 + 8)
OPERAND_BYTES = SEED_BYTES + POLYNOMIAL_BYTES
RESULT_BYTES_EACH = 6 + 6

# Measured milliseconds of both parties' CPU. Only their ratios matter.
_OPERAND_MS, _RESULT_MS, _MULTIPLY_MS, _TRANSFORM_MS = 3.0, 4.0, 0.35, 0.4
_DEFAULT_MBPS = 1000.0


@dataclass(frozen=True)
class Tiles:
    """The part of a product that one multiplication of polynomials computes."""

    inner: int
    columns: int

    @property
    def rows(self) -> int:
        return DEGREE // (self.columns * self.inner)

    def operands(self, product: Product) -> int:
        return -(-product.inner // self.inner) * -(-product.columns // self.columns)

    def results(self, product: Product) -> int:
        return -(-product.rows // self.rows) * -(-product.columns // self.columns)

    def traffic(self, product: Product) -> int:
        """Bytes of the encrypted matrix and of the result."""
        coefficients = self.results(product) * DEGREE + product.rows * product.columns
        return self.operands(product) * OPERAND_BYTES + coefficients * RESULT_BYTES_EACH


@lru_cache(maxsize=256)
def choose_tiles(product: Product, link_mbps: float | None) -> Tiles:
    """The tiles that take the least time to compute and send. Both parties get the same answer."""

    def milliseconds(tiles: Tiles) -> float:
        multiplications = tiles.operands(product) * -(-product.rows // tiles.rows)
        return (
            tiles.operands(product) * _OPERAND_MS
            + tiles.results(product) * _RESULT_MS
            + multiplications * (_MULTIPLY_MS + _TRANSFORM_MS / tiles.columns)
            + tiles.traffic(product) * 8 / (1000 * (link_mbps or _DEFAULT_MBPS))
        )

    candidates = []
    for power in range(min((product.columns - 1).bit_length(), DEGREE.bit_length() - 2) + 1):
        room = DEGREE >> power
        lengths = {min(room // rows, product.inner) for rows in range(1, room + 1)}
        candidates += [Tiles(inner, 1 << power) for inner in sorted(lengths)]
    return min(candidates, key=milliseconds)
