"""The Paillier cipher: many values to a ciphertext, with the heavy arithmetic spread by joblib."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import gmpy2
import joblib
import numpy as np

from leveret_core.crypto import paillier_keys as keys
from leveret_core.crypto.cipher import Integers, Product, blobs, malformed
from leveret_core.crypto.paillier_keys import Big, PublicKey
from leveret_core.crypto.paillier_plan import Packing, carry_masks, choose_packing, ciphertext_bytes
from leveret_core.crypto.ring import Ring

_LEAST_TASK = 8  # Fewer items than this do not repay a trip to a worker.
_STOCK = 4096


def _spread(function: Callable[..., list[Any]], items: Sequence[Any], *shared: object) -> list[Any]:
    """`function(items, *shared)`, cut over the workers that `joblib.parallel_config` provides."""
    workers = min(joblib.effective_n_jobs(None), len(items) // _LEAST_TASK)
    if workers <= 1:
        return function(items, *shared) if items else []
    size = -(-len(items) // workers)
    tasks = (joblib.delayed(function)(items[at : at + size], *shared) for at in range(0, len(items), size))
    return [result for part in joblib.Parallel()(tasks) for result in part]


class _Zeros:
    """Encryptions of zero under one key. Each is handed out once."""

    def __init__(self, key: PublicKey, exponent_bytes: int) -> None:
        self._key, self._exponent_bytes = key, exponent_bytes
        self._stock: list[Big] = []

    def fill(self, count: int) -> None:
        self._stock += _spread(keys.zeros, [self._exponent_bytes] * (count - len(self._stock)), self._key)

    def take(self, count: int) -> list[Big]:
        self.fill(count)
        taken, self._stock = self._stock[:count], self._stock[count:]
        return taken


class PaillierCipher:
    def __init__(self, ring: Ring, key_length: int) -> None:
        self._ring, self._key_length = ring, key_length
        self._size = ciphertext_bytes(key_length)
        self._own, self._secret = keys.generate(key_length)
        self._own_zeros = _Zeros(self._own, self._own.exponent_bytes)

    def public_key(self) -> bytes:
        return self._write([self._own.modulus, self._own.residue])[0]

    def meet(self, public_key: bytes) -> None:
        wrong_length = malformed(f"a Paillier key that does not have the job's {self._key_length} bits")
        if not isinstance(public_key, bytes) or len(public_key) != 2 * self._size:
            raise wrong_length
        key = PublicKey(*self._numbers(public_key))
        if key.modulus.bit_length() != self._key_length:
            raise wrong_length
        if (
            key.modulus % 2 == 0
            or not 1 < key.residue < key.square
            or gmpy2.gcd(key.residue, key.modulus) != 1
        ):
            raise malformed("a Paillier key that is not valid")
        self._peer = key
        self._peer_zeros = _Zeros(key, key.exponent_bytes + keys.FLOOD_BYTES)

    def prepare(self, to_encrypt: Sequence[Product], to_multiply: Sequence[Product]) -> None:
        operands = sum(self._packing(product).operands(product) for product in to_encrypt)
        results = sum(self._packing(product).results(product, product.rows) for product in to_multiply)
        self._own_zeros.fill(min(operands, _STOCK))
        self._peer_zeros.fill(min(results, _STOCK))

    def encrypt(self, matrix: Integers, product: Product) -> list[bytes]:
        packing = self._packing(product)
        messages = [
            _pack(row, packing) << (place * packing.columns * packing.slot_bits)
            for start in range(0, product.columns, packing.columns)
            for place in range(packing.fold)
            for row in matrix[:, start : start + packing.columns].tolist()
        ]
        pairs = zip(self._own_zeros.take(len(messages)), messages, strict=True)
        return self._write(keys.add_plain(zero, message, self._own) for zero, message in pairs)

    def check(self, encrypted: object, product: Product) -> list[bytes]:
        return blobs(encrypted, [self._packing(product).operands(product) * self._size])

    def multiply(
        self, clear: Integers, encrypted: list[bytes], addend: Integers, product: Product
    ) -> list[bytes]:
        packing, key, ring = self._packing(product), self._peer, self._ring
        bands, groups = -(-len(clear) // packing.fold), packing.groups(product)
        rows = _padded(clear, bands * packing.fold, product.inner).reshape(bands, -1).tolist()
        addends = _padded(ring.reduce(addend), bands * packing.fold, groups * packing.columns)
        operands, depth = self._read(encrypted[0], key), packing.fold * product.inner
        masks = carry_masks(packing, ring.bits)
        span = masks.stop - masks.start
        results = []
        for group, part in enumerate(np.hsplit(addends, groups)):
            sums = _spread(keys.combine, rows, operands[group * depth : (group + 1) * depth], key)
            for total, zero, values in zip(
                sums, self._peer_zeros.take(bands), part.reshape(bands, -1), strict=True
            ):
                masked = [
                    each + ((masks.start + secrets.randbelow(span)) << ring.bits) for each in values.tolist()
                ]
                results.append(keys.add_plain(total * zero % key.square, _pack(masked, packing), key))
        return self._write(results)

    def decrypt(self, result: object, rows: int, product: Product) -> Integers:
        packing = self._packing(product)
        (blob,) = blobs(result, [packing.results(product, rows) * self._size])
        messages = np.array(_spread(keys.decrypt, self._read(blob, self._own), self._secret), dtype=object)
        slots = [
            self._ring.reduce(messages >> (slot * packing.slot_bits))
            for slot in range(packing.fold * packing.columns)
        ]
        by_group = np.stack(slots, axis=-1).reshape(packing.groups(product), -1, packing.columns)
        return np.hstack(list(by_group))[:rows, : product.columns]

    def _packing(self, product: Product) -> Packing:
        return choose_packing(product, self._ring.bits, self._key_length)

    def _write(self, numbers: Iterable[Big]) -> list[bytes]:
        return [b"".join(number.to_bytes(self._size, "little") for number in numbers)]

    def _numbers(self, blob: bytes) -> list[Big]:
        size = self._size
        return [gmpy2.mpz.from_bytes(blob[at : at + size], "little") for at in range(0, len(blob), size)]

    def _read(self, blob: bytes, key: PublicKey) -> list[Big]:
        ciphertexts, square = self._numbers(blob), key.square
        if any(each >= square or gmpy2.gcd(each, key.modulus) != 1 for each in ciphertexts):
            raise malformed("a number that is not a Paillier ciphertext")
        return ciphertexts


def _pack(values: Sequence[int], packing: Packing) -> int:
    return sum(value << (slot * packing.slot_bits) for slot, value in enumerate(values))


def _padded(matrix: Integers, rows: int, columns: int) -> Integers:
    padded = np.zeros((rows, columns), matrix.dtype)
    padded[: len(matrix), : matrix.shape[1]] = matrix
    return padded
