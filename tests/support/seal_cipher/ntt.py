"""Tiles of a party's own clear numbers in NTT form, with as few long transforms as SEAL allows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import seal

from leveret_core.crypto.cipher import Integers
from tests.support.seal_cipher.arrays import SealObject, Words, cipher_words, context, plain_words
from tests.support.seal_cipher.plan import DEGREE, PLAIN_BITS, PRIME_BITS, Tiles

_PRIMES = len(PRIME_BITS)
_CLEAR_BITS = 47  # Above every clear entry and below every prime, where SEAL's lift to the primes is fast.


def multiplier(tile: Integers, tiles: Tiles) -> Words:
    """A tile of the clear matrix.

    It is a polynomial in X**columns, so its NTT is a short one with each value repeated.
    """
    coefficients = np.zeros((len(tile), tiles.inner), np.int64)
    coefficients[:, : tile.shape[1]] = tile
    short = _ntt(coefficients.ravel(), DEGREE // tiles.columns)
    return short.take(_order(tiles.columns)).repeat(tiles.columns, axis=1)


def _ntt(coefficients: Words, degree: int) -> Words:
    ring = context(degree, _CLEAR_BITS)
    plain = ring.plaintext(coefficients & ((1 << _CLEAR_BITS) - 1))
    ring.evaluator.transform_to_ntt_inplace(plain, ring.levels[_PRIMES])
    return plain_words(plain).reshape(_PRIMES, degree)


@cache
def _order(columns: int) -> Words:
    """Where each run of the long NTT lies in the short one, found by transforming X**columns in both."""
    degree = DEGREE // columns
    short = _ntt(np.array([0, 1]), degree)
    long = _ntt(np.array([0] * columns + [1]), DEGREE)[:, ::columns]
    order = np.empty_like(short)
    np.put_along_axis(order, long.argsort(axis=1), short.argsort(axis=1), axis=1)
    return order + degree * np.arange(_PRIMES)[:, None]


def messages(parts: Sequence[Integers], tiles: Tiles) -> Iterator[Words]:
    """Tiles of a matrix to encrypt, scaled as BFV adds them to an encryption of zero.

    SEAL transforms such polynomials only as the halves of a ciphertext, so they go two at a time.
    """
    bfv = context(DEGREE, PLAIN_BITS)
    for start in range(0, len(parts), 2):
        pair = [_scaled(part, tiles) for part in parts[start : start + 2]]
        empty = not pair[-1].any()  # SEAL refuses a second half of zeros, which are their own transform.
        both = bfv.ciphertext(pair[0], pair[-1] + 1 if empty else pair[-1], transformed=False)
        bfv.evaluator.transform_to_ntt_inplace(both)
        first, second = cipher_words(both)
        yield from [first, pair[-1] if empty else second][: len(pair)]


def _scaled(tile: Integers, tiles: Tiles) -> Words:
    bfv = context(DEGREE, PLAIN_BITS)
    coefficients = np.zeros((tiles.inner, tiles.columns), np.int64)
    coefficients[::-1][: len(tile), : tile.shape[1]] = tile & ((1 << PLAIN_BITS) - 1)
    carrier = seal.Ciphertext(_blank())
    bfv.evaluator.add_plain_inplace(carrier, bfv.plaintext(coefficients.ravel()))
    return np.asarray(cipher_words(carrier)[0])


@cache
def _blank() -> SealObject:
    """A ciphertext's shape with a body of zeros, to which SEAL will add a message."""
    zeros = np.zeros((_PRIMES, DEGREE), np.int64)
    return context(DEGREE, PLAIN_BITS).ciphertext(zeros, zeros + 1, transformed=False)
