"""Paillier's arithmetic on gmpy2, as functions of plain values that any joblib worker can run.

Ciphertexts are the standard ones, (1 + m·n) · r**n mod n². Their randomness follows Damgård, Jurik and
Nielsen: a power of one public n-th residue, with an exponent of half the key's length, which a table of
that residue's powers makes cheap.

Tables hold a power as (low, high) with power = low · (1 + high·n) mod n². Multiplying by `low` costs half
as much as by the whole, and the `high` parts only add up.
"""

from __future__ import annotations

import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import gmpy2

from leveret_core.crypto.paillier_plan import FLOOD_BYTES

Big = Any  # gmpy2.mpz
_Table = list[tuple[Big, Big]]

_TABLED_BASES = 128
_WINDOWS = range(2, 9)
_ENTRY_COST = 3  # Making a table entry costs about as much as using it three times.


@dataclass(frozen=True)
class PublicKey:
    modulus: Big
    residue: Big

    @cached_property
    def square(self) -> Big:
        return self.modulus * self.modulus

    @property
    def exponent_bytes(self) -> int:
        return -(-int(self.modulus.bit_length()) // 16)


@dataclass(frozen=True)
class SecretKey:
    p: Big = field(repr=False)
    q: Big = field(repr=False)


def generate(bits: int) -> tuple[PublicKey, SecretKey]:
    p = _prime(bits // 2)
    while True:
        q = _prime(bits - bits // 2)
        if gmpy2.gcd(p - 1, q - 1) == 2 and gmpy2.gcd(p * q, (p - 1) * (q - 1)) == 1:
            break
    modulus = p * q
    root = gmpy2.mpz(secrets.randbelow(int(modulus)))
    return PublicKey(modulus, gmpy2.powmod(-root * root % modulus, modulus, modulus**2)), SecretKey(p, q)


def _prime(bits: int) -> Big:
    """A prime that is 3 modulo 4. Its two top bits are set, so a product of two has its full length."""
    while True:
        candidate = gmpy2.mpz(secrets.randbits(bits) | 3 << (bits - 2) | 3)
        if gmpy2.is_prime(candidate, 40):
            return candidate


def _table(base: Big, window: int, key: PublicKey) -> _Table:
    """`base` to the power of each signed digit of `window` bits. A negative digit indexes from the end."""
    modulus, square = key.modulus, key.square
    inverse = gmpy2.invert(base, square)
    up = down = gmpy2.mpz(1)
    positive, negative = [(up, gmpy2.mpz(0))], []
    for _ in range(1 << (window - 1)):
        up, down = up * base % square, down * inverse % square
        (up_high, up_low), (down_high, down_low) = divmod(up, modulus), divmod(down, modulus)
        positive.append((up_low, up_high * down_low % modulus))
        negative.append((down_low, down_high * up_low % modulus))
    return positive[:-1] + negative[::-1]


@lru_cache(maxsize=8)
def _residue_tables(key: PublicKey) -> list[_Table]:
    """One table for each byte of an exponent: 27 MB at 2048 bits."""
    tables, base = [], key.residue
    for _ in range(key.exponent_bytes + FLOOD_BYTES):
        tables.append(_table(base, 8, key))
        base = gmpy2.powmod(base, 256, key.square)
    return tables


def zeros(exponent_lengths: Sequence[int], key: PublicKey) -> list[Big]:
    """Fresh encryptions of zero, one for each length in bytes."""
    tables, square = _residue_tables(key), key.square
    results = []
    for length in exponent_lengths:
        lows, highs = gmpy2.mpz(1), 0
        for table, digit in zip(tables, secrets.token_bytes(length), strict=False):
            low, high = table[digit]
            lows, highs = lows * low % square, highs + high
        results.append(add_plain(lows, highs, key))
    return results


def add_plain(ciphertext: Big, message: int, key: PublicKey) -> Big:
    return (ciphertext + ciphertext % key.modulus * message % key.modulus * key.modulus) % key.square


def decrypt(ciphertexts: Sequence[Big], key: SecretKey) -> list[int]:
    """Decrypt modulo each prime, and join the halves."""

    def halves(prime: Big, other: Big) -> list[Big]:
        square, factor = prime * prime, gmpy2.invert(-other, prime)
        return [(gmpy2.powmod(each, prime - 1, square) - 1) // prime * factor % prime for each in ciphertexts]

    p, q = key.p, key.q
    inverse = gmpy2.invert(p, q)
    return [
        int(low + (high - low) * inverse % q * p)
        for low, high in zip(halves(p, q), halves(q, p), strict=True)
    ]


def combine(rows: Sequence[Sequence[int]], bases: Sequence[Big], key: PublicKey) -> list[Big]:
    """For each row of signed weights, the encryption of the weighted sum of `bases`.

    Straus's method: all rows share a table of each base's small powers, and a row's terms share their
    squarings.
    """
    square = key.square
    totals = [gmpy2.mpz(1)] * len(rows)
    for start in range(0, len(bases), _TABLED_BASES):
        part = slice(start, start + _TABLED_BASES)
        bits = 2 + max(abs(weight) for row in rows for weight in row[part]).bit_length()
        window = min(_WINDOWS, key=lambda size: _ENTRY_COST * 2**size + len(rows) * math.ceil(bits / size))
        half, shifts = 1 << (window - 1), range(0, bits, window)
        tables = [_table(base, window, key) for base in bases[part]]
        bias = sum(half << shift for shift in shifts)
        for index, row in enumerate(rows):
            biased = [weight + bias for weight in row[part]]
            lows, highs = gmpy2.mpz(1), 0
            for shift in reversed(shifts):
                for _ in range(window):
                    lows, highs = lows * lows % square, 2 * highs
                for table, weight in zip(tables, biased, strict=True):
                    if digit := (weight >> shift) % (2 * half) - half:
                        low, high = table[digit]
                        lows, highs = lows * low % square, highs + high
            totals[index] = totals[index] * add_plain(lows, highs, key) % square
    return totals
