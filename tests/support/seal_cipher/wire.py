"""Compact forms of lattice ciphertexts: residues without their zero bytes, and masks grown from a seed."""

from __future__ import annotations

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from leveret_core.crypto.cipher import malformed
from tests.support.seal_cipher.arrays import Words, primes
from tests.support.seal_cipher.plan import DEGREE, PRIME_BITS

_SHORT_PRIMES = 2  # These have 48 bits, and travel as 32 and 16. The others travel as 64.


def pack(residues: Words) -> bytes:
    """Residues, one row for each prime."""
    short, long = residues[:_SHORT_PRIMES], residues[_SHORT_PRIMES:]
    return b"".join([long.tobytes(), short.astype("<u4").tobytes(), (short >> 32).astype("<u2").tobytes()])


def unpack(data: bytes, prime_count: int, length: int, offset: int = 0) -> Words:
    residues = np.empty((prime_count, length), np.int64)
    short, long = residues[:_SHORT_PRIMES], residues[_SHORT_PRIMES:]
    long[:] = np.frombuffer(data, "<i8", long.size, offset).reshape(long.shape)
    offset += 8 * long.size
    short[:] = np.frombuffer(data, "<u2", short.size, offset + 4 * short.size).reshape(short.shape)
    short <<= 32
    short |= np.frombuffer(data, "<u4", short.size, offset).reshape(short.shape)
    if (residues.view(np.uint64).max(axis=1) >= np.array(primes()[:prime_count], np.uint64)).any():
        raise malformed("a ciphertext or key with a coefficient beyond its modulus")
    return residues


def expand(seed: bytes) -> Words:
    """The uniform polynomial that a public seed stands for: AES-256-CTR, with rejection sampling."""
    stream = Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor()
    residues = np.empty((len(PRIME_BITS), DEGREE), np.int64)
    for row, prime, bits in zip(residues, primes(), PRIME_BITS, strict=False):
        while True:
            np.bitwise_and(np.frombuffer(stream.update(bytes(8 * DEGREE)), "<i8"), (1 << bits) - 1, out=row)
            if row.max() < prime:
                break
    return residues
