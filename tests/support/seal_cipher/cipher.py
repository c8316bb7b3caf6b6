"""The layer's product on Microsoft SEAL's BFV: an oracle for the lattice cipher, and its peer in benchmarks.

SEAL draws every key and every error, and does the arithmetic on polynomials. Around it:

- An operand is an encryption of zero, which can be made ahead, plus the scaled message. It travels in NTT
  form, with its uniform mask as a seed. The binding cannot write SEAL's seeded form, so the owner moves
  SEAL's encryption of zero onto a seeded mask, which keeps its error.
- A result gets a fresh public-key encryption of zero, loses its last prime, and is flooded with noise. Of
  its body only the coefficients that hold results are sent; the others would tell of the clear matrix.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

import numpy as np
import seal

from leveret_core.crypto.cipher import Integers, Product, blobs
from tests.support.seal_cipher import ntt
from tests.support.seal_cipher.arrays import SealObject, Words, cipher_words, context, plain_words, primes
from tests.support.seal_cipher.plan import (
    DEGREE,
    FLOOD_BITS,
    OPERAND_BYTES,
    PLAIN_BITS,
    POLYNOMIAL_BYTES,
    PRIME_BITS,
    RESULT_BYTES_EACH,
    SEED_BYTES,
    Tiles,
    choose_tiles,
)
from tests.support.seal_cipher.wire import expand, pack, unpack

_PRIMES = len(PRIME_BITS)
_RESULT_PRIMES = _PRIMES - 1
_PLAIN_MASK = (1 << PLAIN_BITS) - 1
_HELD = 64  # Ciphertexts kept at once, as running sums or in stock: 25 MB.


class SealCipher:
    def __init__(self, link_mbps: float | None) -> None:
        self._link_mbps = link_mbps
        self._bfv = context(DEGREE, PLAIN_BITS)
        self._raw = context(DEGREE, None)
        self._keys = seal.KeyGenerator(self._bfv.seal)
        secret = self._keys.secret_key()
        raw_secret = self._raw.secret_key(secret)
        self._decryptor = seal.Decryptor(self._bfv.seal, secret)
        self._raw_encryptor = seal.Encryptor(self._raw.seal, raw_secret)
        self._raw_decryptor = seal.Decryptor(self._raw.seal, raw_secret)
        self._raw_zero = self._raw.plaintext(np.zeros((_PRIMES, DEGREE), np.int64))
        self._own_zeros: list[tuple[bytes, Words]] = []
        self._peer_zeros: list[SealObject] = []

    def public_key(self) -> bytes:
        return pack(np.hstack(list(cipher_words(self._keys.create_public_key())[:, :_PRIMES])))

    def meet(self, public_key: bytes) -> None:
        words = unpack(blobs([public_key], [2 * POLYNOMIAL_BYTES])[0], _PRIMES, 2 * DEGREE)
        keyed = context(DEGREE, PLAIN_BITS, spare_prime=False)
        self._peer = seal.Encryptor(keyed.seal, keyed.public_key(*np.hsplit(words, 2)))
        self._peer_zeros.clear()

    def prepare(self, to_encrypt: Sequence[Product], to_multiply: Sequence[Product]) -> None:
        operands = sum(self._tiles(product).operands(product) for product in to_encrypt)
        results = sum(self._tiles(product).results(product) for product in to_multiply)
        while len(self._own_zeros) < min(operands, _HELD):
            self._own_zeros.append(self._own_zero())
        while len(self._peer_zeros) < min(results, _HELD):
            self._peer_zeros.append(self._peer_zero())

    def encrypt(self, matrix: Integers, product: Product) -> list[bytes]:
        tiles = self._tiles(product)
        parts = [
            matrix[inner, columns]
            for columns in _cut(product.columns, tiles.columns)
            for inner in _cut(product.inner, tiles.inner)
        ]
        operands = []
        for message in ntt.messages(parts, tiles):
            seed, zero = self._own_zeros.pop() if self._own_zeros else self._own_zero()
            operands.append(seed + pack(_lifted(zero + message - _prime_column(_PRIMES))))
        return operands

    def check(self, encrypted: object, product: Product) -> list[bytes]:
        return blobs(encrypted, [OPERAND_BYTES] * self._tiles(product).operands(product))

    def multiply(
        self, clear: Integers, encrypted: list[bytes], addend: Integers, product: Product
    ) -> list[bytes]:
        tiles = self._tiles(product)
        bands, depth = _cut(len(clear), tiles.rows), -(-product.inner // tiles.inner)
        results = []
        for index, columns in enumerate(_cut(product.columns, tiles.columns)):
            operands = encrypted[index * depth : (index + 1) * depth]
            for start in range(0, len(bands), _HELD):
                held = bands[start : start + _HELD]
                sums = self._sums([clear[rows] for rows in held], operands, tiles)
                for rows, total in zip(held, sums, strict=True):
                    results.append(self._finish(total, addend[rows, columns], tiles))
        return results

    def decrypt(self, result: object, rows: int, product: Product) -> Integers:
        tiles = self._tiles(product)
        values = np.empty((rows, product.columns), np.int64)
        parts = list(_result_tiles(values, tiles))
        sizes = [(DEGREE + part.size) * RESULT_BYTES_EACH for part in parts]
        for part, blob in zip(parts, blobs(result, sizes), strict=True):
            words = unpack(blob, _RESULT_PRIMES, DEGREE + part.size)
            body = np.zeros((_RESULT_PRIMES, DEGREE), np.int64)
            _places(body, tiles, part.shape)[:] = words[:, DEGREE:].reshape(-1, *part.shape)
            ciphertext = self._bfv.ciphertext(body, words[:, :DEGREE], transformed=False)
            plain = plain_words(self._decryptor.decrypt(ciphertext))
            whole = np.zeros(DEGREE, np.int64)  # SEAL leaves out high coefficients that are zero.
            whole[: len(plain)] = plain
            part[:] = _places(whole, tiles, part.shape)
        return values

    def _tiles(self, product: Product) -> Tiles:
        return choose_tiles(product, self._link_mbps)

    def _own_zero(self) -> tuple[bytes, Words]:
        """A seed, and the body that makes an encryption of zero with the mask that the seed stands for."""
        body, mask = cipher_words(self._raw_encryptor.encrypt_symmetric(self._raw_zero))
        seed = os.urandom(SEED_BYTES)
        # With no scaling, decryption is body + mask·secret: on the masks' difference it gives the new body.
        difference = self._raw.ciphertext(body, _lifted(mask - expand(seed)), transformed=True)
        return seed, plain_words(self._raw_decryptor.decrypt(difference)).reshape(_PRIMES, DEGREE)

    def _peer_zero(self) -> SealObject:
        return self._peer.encrypt_zero(self._bfv.levels[_PRIMES])

    def _sums(self, bands: list[Integers], operands: list[bytes], tiles: Tiles) -> list[SealObject | None]:
        """Each band of clear rows times one column of operands. SEAL has no product with zero: it is None."""
        evaluator = self._bfv.evaluator
        sums: list[SealObject | None] = [None] * len(bands)
        for inner, blob in zip(_cut(bands[0].shape[1], tiles.inner), operands, strict=True):
            body = unpack(blob, _PRIMES, DEGREE, SEED_BYTES)
            operand = self._bfv.ciphertext(body, expand(blob[:SEED_BYTES]), transformed=True)
            for index, band in enumerate(bands):
                if not band[:, inner].any():
                    continue
                multiplier = self._bfv.plaintext(ntt.multiplier(band[:, inner], tiles))
                term = evaluator.multiply_plain(operand, multiplier)
                if sums[index] is None:
                    sums[index] = term
                else:
                    evaluator.add_inplace(sums[index], term)
        return sums

    def _finish(self, total: SealObject | None, addend: Integers, tiles: Tiles) -> bytes:
        evaluator = self._bfv.evaluator
        result = self._peer_zeros.pop() if self._peer_zeros else self._peer_zero()
        if total is not None:
            evaluator.transform_from_ntt_inplace(total)
            evaluator.add_inplace(result, total)
        coefficients = np.zeros(DEGREE, np.int64)
        _places(coefficients, tiles, addend.shape)[:] = addend & _PLAIN_MASK
        evaluator.add_plain_inplace(result, self._bfv.plaintext(coefficients))
        evaluator.mod_switch_to_next_inplace(result)
        body, mask = cipher_words(result)
        flood = np.frombuffer(os.urandom(8 * addend.size), np.int64) >> (64 - FLOOD_BITS)
        sent = _places(body, tiles, addend.shape).reshape(_RESULT_PRIMES, -1)
        return pack(np.hstack([mask, (sent + flood) % _prime_column(_RESULT_PRIMES)]))


def _cut(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]


def _result_tiles(matrix: Integers, tiles: Tiles) -> Iterator[Integers]:
    for columns in _cut(matrix.shape[1], tiles.columns):
        for rows in _cut(len(matrix), tiles.rows):
            yield matrix[rows, columns]


def _places(coefficients: Words, tiles: Tiles, shape: tuple[int, ...]) -> Words:
    """A view of the coefficients that hold a result of this shape."""
    by_power = coefficients.reshape(*coefficients.shape[:-1], -1, tiles.columns)
    return by_power[..., tiles.inner - 1 : shape[0] * tiles.inner : tiles.inner, : shape[1]]


def _prime_column(count: int) -> Words:
    return np.array(primes()[:count], np.int64)[:, None]


def _lifted(values: Words) -> Words:
    """Residues, from values between minus each prime and that prime."""
    values += (values >> 63) & _prime_column(_PRIMES)
    return values
