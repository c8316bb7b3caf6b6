"""The lattice cipher's parameters, how a matrix product is cut into polynomials, and the bound on its leak.

A tile of the clear matrix puts entry (r, i) at X**(i + inner·columns·r), and a tile of the encrypted one, an
*operand*, puts (i, j) at X**(inner·j - i). Their product holds result (r, j) at X**(inner·(j + columns·r)).
A *band* is the sum of such products along the inner dimension. A long `inner` means few operands and many
bands, a short one the reverse. Each band has a mask to send, unless several are packed under one.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from leveret_core.crypto.cipher import Product
from leveret_core.crypto.polynomials import DEGREE, HALF, MAX_BITS, Modulus
from leveret_core.crypto.randomness import ERROR_COINS, ERROR_VARIANCE

PLAIN_BITS = 59
MODULUS_BITS = range(176, MAX_BITS + 1, 8)
BODY_BITS, MASK_BITS = 64, 72
"""The top bits of a result that are sent."""
SWITCHING = Modulus(152)
SEED_BYTES = 32
MASK_BYTES = DEGREE * MASK_BITS // 8

BANDS_AT_ONCE, OPERANDS_AT_ONCE = 16, 8
POLYNOMIALS_A_CALL = 4
"""Fewer would have threads queue for the interpreter's lock, and more would leave the processor's cache."""
HELD_OPERANDS = 32
"""A matrix of so few operands is kept as spectra, at about 1 MB each."""

_PACKS = (1, 2, 4, 8, 16, 32)
_ZERO_NOISE = ERROR_COINS // 2 * (2 * DEGREE + 1)  # The worst of a public-key encryption.

# Measured milliseconds of both parties' CPU. Only their ratios, and that to the link, matter.
_ENCRYPT_MS, _TRANSFORM_MS, _BAND_MS, _TERM_MS, _BLOCK_MS = 0.6, 0.8, 0.6, 0.06, 0.6
_MASK_MS, _PACK_MS, _SWITCH_MS = 0.3, 1.0, 0.3
_DEFAULT_MBPS = 100.0
_KEY_USES, _SCORING_USES = 100, 16  # What is sent once is charged to about this many products.
_LARGE_BYTES = 1 << 28


@dataclass(frozen=True)
class Tiles:
    inner: int
    columns: int
    pack: int
    """How many bands share a mask. It divides `inner`."""

    @property
    def rows(self) -> int:
        return DEGREE // (self.columns * self.inner)

    def depth(self, product: Product) -> int:
        return -(-product.inner // self.inner)

    def across(self, product: Product) -> int:
        return -(-product.columns // self.columns)

    def operands(self, product: Product) -> int:
        return self.depth(product) * self.across(product)

    def bands(self, product: Product) -> int:
        return -(-product.rows // self.rows) * self.across(product)

    def masks(self, product: Product) -> int:
        return -(-self.bands(product) // self.pack)


def sample_bytes(modulus: Modulus) -> int:
    """An operand or a key: the seed of its mask, and its body."""
    return SEED_BYTES + DEGREE * modulus.word_bytes


@dataclass(frozen=True)
class Plan:
    """All that fixes the tiles of the products under one party's key. Both parties derive the same."""

    modulus: Modulus
    link_mbps: float
    trains: bool
    """Whether an encrypted matrix serves one product only."""
    pack: int

    @property
    def switching_keys(self) -> int:
        return self.pack if self.pack > 1 else 0

    def tiles(self, product: Product) -> Tiles:
        """Those that take the least time to compute and send."""
        return _cheapest(self, product)

    def traffic(self, product: Product) -> int:
        """Bytes of the encrypted matrix and of the result."""
        return sum(self._bytes(product, self.tiles(product)))

    def _bytes(self, product: Product, tiles: Tiles) -> tuple[int, int]:
        result = tiles.masks(product) * MASK_BYTES + product.rows * product.columns * BODY_BITS // 8
        return tiles.operands(product) * sample_bytes(self.modulus), result

    def sending(self, size: int) -> float:
        return size * 8 / (1000 * self.link_mbps)

    def milliseconds(self, product: Product, tiles: Tiles) -> float:
        operands, bands, masks = tiles.operands(product), tiles.bands(product), tiles.masks(product)
        passes = -(-product.rows // (tiles.rows * BANDS_AT_ONCE))
        held = operands <= HELD_OPERANDS
        sent, returned = self._bytes(product, tiles)
        once = operands * (_ENCRYPT_MS + held * _TRANSFORM_MS) + self.sending(sent)
        return (
            once / (1 if self.trains else _SCORING_USES)
            + (not held) * operands * passes * _TRANSFORM_MS
            + passes * tiles.across(product) * -(-tiles.depth(product) // OPERANDS_AT_ONCE) * _BLOCK_MS
            + bands * (_BAND_MS + tiles.depth(product) * _TERM_MS)
            + masks * (_MASK_MS + (tiles.pack > 1) * (_PACK_MS + tiles.pack * _SWITCH_MS))
            + self.sending(returned)
            + max(sent + returned - _LARGE_BYTES, 0)  # However fast the link, a message must fit in memory.
        )


@lru_cache(maxsize=1024)
def _cheapest(plan: Plan, product: Product) -> Tiles:
    return min(_candidates(product, plan.pack), key=lambda tiles: plan.milliseconds(product, tiles))


def _candidates(product: Product, pack: int) -> Iterator[Tiles]:
    longest = min(max(2 * product.inner - 1, pack), HALF)
    for inner in (1 << power for power in range(longest.bit_length())):
        room = DEGREE // inner
        columns = min(room, product.columns)
        while columns:
            even = -(-product.columns // -(-product.columns // columns))
            yield Tiles(inner, even, 1)
            if 1 < pack <= inner:
                yield Tiles(inner, even, pack)
            rows = room // even
            columns = room // (rows + 1) if rows < product.rows else 0


@lru_cache(maxsize=256)
def choose_plan(products: tuple[Product, ...], bits: int, link_mbps: float | None, trains: bool) -> Plan:
    """The best for these products, which share a key."""

    def milliseconds(plan: Plan) -> float:
        key = _ENCRYPT_MS + _TRANSFORM_MS + plan.sending(sample_bytes(SWITCHING))
        keys = plan.switching_keys * key / (_KEY_USES if trains else _SCORING_USES)
        return keys + sum(plan.milliseconds(product, plan.tiles(product)) for product in products)

    plans = (Plan(Modulus(bits), link_mbps or _DEFAULT_MBPS, trains, pack) for pack in _PACKS)
    return min(plans, key=milliseconds)


def noise(product: Product) -> float:
    """A bound on the mean magnitude of a result's noise, for any tiles and any clear matrix within its bound.

    A band has at most DEGREE rows, and each of their entries meets another of the operands' errors.
    """
    return 2.0**product.clear_bits * math.sqrt(ERROR_VARIANCE * DEGREE * product.inner) + 2 * _ZERO_NOISE


def leak(product: Product, bits: int) -> float:
    """A bound on the chance that noise carries into one result's top bits. docs/encryption.md derives it."""
    return noise(product) / 2.0 ** (bits - BODY_BITS)
