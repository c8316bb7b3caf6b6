"""Paillier's arithmetic on gmpy2, as functions of plain values that any joblib worker can run.

Ciphertexts are the standard ones, (1 + m·n) · r**n mod n². Their randomness follows Damgård, Jurik and
Nielsen: a power of one public n-th residue, with an exponent of half the key's length, which a table of
that residue's powers makes cheap.
"""

from __future__ import annotations

import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import gmpy2

Big = Any  # gmpy2.mpz

FLOOD_BYTES = 24
"""A result's exponent is this much longer than an operand's, so it drowns what the operands brought."""

_TABLED_BASES = 128
_MAX_WINDOW = 9


@dataclass(frozen=True)
class PublicKey:
    modulus: Big
    residue: Big

    @property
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


def _powers(base: Big, count: int, square: Big) -> list[Big]:
    powers = [gmpy2.mpz(1)]
    for _ in range(count - 1):
        powers.append(powers[-1] * base % square)
    return powers


@lru_cache(maxsize=8)
def _residue_table(key: PublicKey) -> list[list[Big]]:
    """The residue to the power of each byte in each place: 21 MB at 2048 bits."""
    table, base, square = [], key.residue, key.square
    for _ in range(key.exponent_bytes + FLOOD_BYTES):
        *powers, base = _powers(base, 257, square)
        table.append(powers)
    return table


def zeros(exponent_lengths: Sequence[int], key: PublicKey) -> list[Big]:
    """Fresh encryptions of zero, one for each length in bytes."""
    table, square = _residue_table(key), key.square
    results = []
    for length in exponent_lengths:
        zero = gmpy2.mpz(1)
        for powers, digit in zip(table, secrets.token_bytes(length), strict=False):
            zero = zero * powers[digit] % square
        results.append(zero)
    return results


def add_plain(ciphertext: Big, message: int, key: PublicKey) -> Big:
    return (ciphertext + ciphertext * message % key.modulus * key.modulus) % key.square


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
    squarings. Digits are signed, so a negative one indexes its table from the end.
    """
    square = key.square
    totals = [gmpy2.mpz(1)] * len(rows)
    for start in range(0, len(bases), _TABLED_BASES):
        part = slice(start, start + _TABLED_BASES)
        bits = 2 + max(abs(weight) for row in rows for weight in row[part]).bit_length()
        window = min(range(2, _MAX_WINDOW + 1), key=lambda size: 2**size + len(rows) * math.ceil(bits / size))
        half, shifts = 1 << (window - 1), range(0, bits, window)
        tables = [
            _powers(base, half, square) + _powers(gmpy2.invert(base, square), half + 1, square)[:0:-1]
            for base in bases[part]
        ]
        bias = sum(half << shift for shift in shifts)
        for index, row in enumerate(rows):
            biased = [weight + bias for weight in row[part]]
            total = gmpy2.mpz(1)
            for shift in reversed(shifts):
                total = gmpy2.powmod(total, 2 * half, square) if total != 1 else total
                for table, weight in zip(tables, biased, strict=True):
                    if digit := (weight >> shift) % (2 * half) - half:
                        total = total * table[digit] % square
            totals[index] = totals[index] * total % square
    return totals
