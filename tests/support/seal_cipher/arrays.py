"""SEAL's contexts, and NumPy arrays in and out of its objects.

The binding has no array access, so coefficients pass through SEAL's uncompressed serialisation: a header,
then 64-bit words by polynomial, prime and power. We write the headers ourselves, so a peer supplies
coefficients only and never a size or a parameter.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import seal
from numpy.typing import NDArray

from tests.support.seal_cipher.plan import DEGREE, PRIME_BITS, SPARE_PRIME_BITS

Words = NDArray[np.int64]
SealObject = Any

_NO_LEVEL = (0, 0, 0, 0)
_PLAIN_HEADER_BYTES = 88
_CIPHER_HEADER_BYTES = 113


@cache
def primes() -> tuple[int, ...]:
    return tuple(prime.value() for prime in seal.CoeffModulus.Create(DEGREE, [*PRIME_BITS, SPARE_PRIME_BITS]))


@cache
def _magic() -> bytes:
    """The start of every header: SEAL's mark, its version, and no compression."""
    return bytes(seal.Plaintext().to_bytes()[:8])


def _serialised(members: bytes, parts: Sequence[Words]) -> bytes:
    count = sum(part.size for part in parts)
    array_size = 24 + 8 * count
    magic = _magic()
    outer = magic + struct.pack("<Q", 16 + len(members) + array_size)
    inner = magic + struct.pack("<QQ", array_size, count)
    return b"".join([outer, members, inner, *(np.ascontiguousarray(part, "<i8").data for part in parts)])


class Context:
    """A SEAL context on our primes. `plain_bits` of None gives one with no plaintext scaling.

    SEAL keeps a context's last prime for keys. Without the spare one, keys live on an operand's own primes,
    and so does an encryption under a public key, which is then a quarter cheaper.
    """

    def __init__(self, degree: int, plain_bits: int | None, spare_prime: bool) -> None:
        scheme = seal.scheme_type.ckks if plain_bits is None else seal.scheme_type.bfv
        parameters = seal.EncryptionParameters(scheme)
        parameters.set_poly_modulus_degree(degree)
        parameters.set_coeff_modulus(
            [seal.Modulus(prime) for prime in primes()[: len(PRIME_BITS) + spare_prime]]
        )
        if plain_bits is not None:
            parameters.set_plain_modulus(1 << plain_bits)
        # Smaller degrees only transform a party's own clear numbers: they never hold a key or a ciphertext.
        security = seal.sec_level_type.tc128 if degree == DEGREE else seal.sec_level_type.none
        self.degree = degree
        self.seal: SealObject = seal.SEALContext(parameters, True, security)
        self.evaluator: SealObject = seal.Evaluator(self.seal)
        self.levels: dict[int, Sequence[int]] = {}
        data = self.seal.key_context_data()
        while data is not None:
            self.levels[len(data.parms().coeff_modulus())] = data.parms_id()
            data = data.next_context_data()

    def _plain_bytes(self, words: Words) -> bytes:
        level = _NO_LEVEL if words.ndim == 1 else self.levels[len(words)]
        return _serialised(struct.pack("<5Qd", *level, words.size, 1.0), [words])

    def _cipher_bytes(self, body: Words, mask: Words, transformed: bool) -> bytes:
        level = self.levels[len(body)]
        members = struct.pack("<4Q?3QdQ", *level, transformed, 2, self.degree, len(body), 1.0, 1)
        return _serialised(members, [body, mask])

    def plaintext(self, words: Words) -> SealObject:
        """A polynomial from its coefficients, or from its NTT with one row for each prime."""
        return self.seal.from_plain_str(self._plain_bytes(words))

    def ciphertext(self, body: Words, mask: Words, transformed: bool) -> SealObject:
        """The ciphertext that decrypts as `body + mask·secret`. Each has one row for each prime."""
        return self.seal.from_cipher_str(self._cipher_bytes(body, mask, transformed))

    def public_key(self, body: Words, mask: Words) -> SealObject:
        return self.seal.from_public_str(self._cipher_bytes(body, mask, transformed=True))

    def secret_key(self, key: SealObject) -> SealObject:
        """Another context's secret key, for use in this one."""
        words = np.frombuffer(key.to_string(), "<i8", offset=_PLAIN_HEADER_BYTES)
        return self.seal.from_secret_str(self._plain_bytes(words.reshape(-1, self.degree)))


@cache
def context(degree: int, plain_bits: int | None, spare_prime: bool = True) -> Context:
    return Context(degree, plain_bits, spare_prime)


def plain_words(plaintext: SealObject) -> Words:
    return np.frombuffer(plaintext.to_bytes(), "<i8", offset=_PLAIN_HEADER_BYTES)


def cipher_words(ciphertext: SealObject) -> Words:
    """The body and the mask of a ciphertext or a public key."""
    return np.frombuffer(ciphertext.to_string(), "<i8", offset=_CIPHER_HEADER_BYTES).reshape(2, -1, DEGREE)
