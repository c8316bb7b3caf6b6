"""The Paillier cipher: many values to a ciphertext, with the heavy arithmetic spread by joblib."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import gmpy2
import joblib
import numpy as np

from leveret_core.crypto import paillier_keys as keys
from leveret_core.crypto.cipher import Integers, Product, blobs, malformed, require_bounded
from leveret_core.crypto.paillier_keys import Big, PublicKey
from leveret_core.crypto.paillier_plan import FLOOD_BYTES, Packing, Part, Plan, carry_masks, ciphertext_bytes
from leveret_core.crypto.randomness import Unstorable
from leveret_core.crypto.ring import Ring
from leveret_core.errors import ProtocolError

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


class _Zeros(Unstorable):
    """Encryptions of zero under one key. Each is handed out once."""

    def __init__(self, key: PublicKey, exponent_bytes: int) -> None:
        self._key, self._exponent_bytes = key, exponent_bytes
        self._stock: list[Big] = []

    def fill(self, count: int) -> None:
        self._stock += _spread(keys.zeros, [self._exponent_bytes] * (count - len(self._stock)), self._key)

    def take(self, count: int) -> list[Big]:
        self.fill(count)
        return [self._stock.pop() for _ in range(count)]


class PaillierCipher(Unstorable):
    """A party has a key only if some product is under it."""

    def __init__(self, plan: Plan, own_key: bool = True, peer_key: bool = True) -> None:
        self._plan, self._ring, self._key_length = plan, Ring(plan.ring_bits), plan.key_length
        self._size, self._peer_key = ciphertext_bytes(plan.key_length), peer_key
        self._public: list[bytes] = []
        if own_key:
            self._own, self._secret = keys.generate(plan.key_length)
            self._own_zeros = _Zeros(self._own, self._own.exponent_bytes)
            self._public = [self._write([self._own.modulus, self._own.residue])]

    def public_key(self) -> list[bytes]:
        return self._public

    def meet(self, public_key: object) -> None:
        if not self._peer_key:
            blobs(public_key, [])
            return
        wrong_length = malformed(f"a Paillier key that does not have the job's {self._key_length} bits")
        try:
            (blob,) = blobs(public_key, [2 * self._size])
        except ProtocolError:
            raise wrong_length from None
        key = PublicKey(*self._numbers(blob))
        if key.modulus.bit_length() != self._key_length:
            raise wrong_length
        if (
            key.modulus % 2 == 0
            or not 1 < key.residue < key.square
            or gmpy2.gcd(key.residue, key.modulus) != 1
        ):
            raise malformed("a Paillier key that is not valid")
        self._peer = key
        self._peer_zeros = _Zeros(key, key.exponent_bytes + FLOOD_BYTES)

    def prepare(self, to_encrypt: Sequence[Product], to_multiply: Sequence[Product]) -> None:
        if operands := sum(part.operands for each in to_encrypt for part in self._plan.parts(each)):
            self._own_zeros.fill(min(operands, _STOCK))
        if results := sum(part.results(each.rows) for each in to_multiply for part in self._plan.parts(each)):
            self._peer_zeros.fill(min(results, _STOCK))

    def encrypt(self, matrix: Integers, product: Product) -> list[bytes]:
        return [self._encrypt(matrix[:, part.columns], part) for part in self._plan.parts(product)]

    def check(self, encrypted: object, product: Product) -> list[list[Big]]:
        sizes = [part.operands * self._size for part in self._plan.parts(product)]
        return [self._read(blob, self._peer) for blob in blobs(encrypted, sizes)]

    def multiply(
        self, clear: Integers, encrypted: list[list[Big]], addend: Integers, product: Product
    ) -> list[bytes]:
        require_bounded(clear, product)
        pairs = zip(self._plan.parts(product), encrypted, strict=True)
        return [self._multiply(clear, operands, addend[:, part.columns], part) for part, operands in pairs]

    def decrypt(self, result: object, rows: int, product: Product) -> Integers:
        parts = self._plan.parts(product)
        found = blobs(result, [part.results(rows) * self._size for part in parts])
        return np.hstack([self._decrypt(blob, rows, part) for part, blob in zip(parts, found, strict=True)])

    def _encrypt(self, matrix: Integers, part: Part) -> bytes:
        packing, product = part.packing, part.product
        messages = [
            _pack(row, packing) << (place * packing.columns * packing.slot_bits)
            for start in range(0, product.columns, packing.columns)
            for place in range(packing.fold)
            for row in matrix[:, start : start + packing.columns].tolist()
        ]
        pairs = zip(self._own_zeros.take(len(messages)), messages, strict=True)
        return self._write(keys.add_plain(zero, message, self._own) for zero, message in pairs)

    def _multiply(self, clear: Integers, operands: list[Big], addend: Integers, part: Part) -> bytes:
        packing, product, key, ring = part.packing, part.product, self._peer, self._ring
        bands, groups = -(-len(clear) // packing.fold), packing.groups(product)
        rows = _padded(clear, bands * packing.fold, product.inner).reshape(bands, -1).tolist()
        addends = _padded(ring.reduce(addend), bands * packing.fold, groups * packing.columns)
        depth = packing.fold * product.inner
        masks = carry_masks(packing, ring.bits)
        span = masks.stop - masks.start
        results = []
        for group, some in enumerate(np.hsplit(addends, groups)):
            sums = _spread(keys.combine, rows, operands[group * depth : (group + 1) * depth], key)
            for total, zero, values in zip(
                sums, self._peer_zeros.take(bands), some.reshape(bands, -1), strict=True
            ):
                masked = [
                    each + ((masks.start + secrets.randbelow(span)) << ring.bits) for each in values.tolist()
                ]
                results.append(keys.add_plain(total * zero % key.square, _pack(masked, packing), key))
        return self._write(results)

    def _decrypt(self, blob: bytes, rows: int, part: Part) -> Integers:
        packing, product = part.packing, part.product
        messages = np.array(_spread(keys.decrypt, self._read(blob, self._own), self._secret), dtype=object)
        slots = [
            self._ring.reduce(messages >> (slot * packing.slot_bits))
            for slot in range(packing.fold * packing.columns)
        ]
        by_group = np.stack(slots, axis=-1).reshape(packing.groups(product), -1, packing.columns)
        return np.hstack(list(by_group))[:rows, : product.columns]

    def _write(self, numbers: Iterable[Big]) -> bytes:
        return b"".join(number.to_bytes(self._size, "little") for number in numbers)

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
