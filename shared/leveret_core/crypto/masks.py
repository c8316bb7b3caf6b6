"""Secure sums: integers under masks that cancel, and notes that only the clients can read.

Each pair of clients shares an AES-CTR keystream. One adds it to its values and the other subtracts it, so
each share is uniform and the masks vanish from the sum, exactly. All clients also share one more stream,
which the first of them adds and each subtracts from the total. So the total is uniform too, and whoever
adds up the shares learns only their length. A stream only moves forward: no mask is ever used twice.

A share is an array of 32- or 64-bit words, added word by word, or of bytes, added as one wide integer.
"""

from __future__ import annotations

import itertools
import os
import timeit
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
from cryptography.hazmat.primitives.keywrap import InvalidUnwrap, aes_key_unwrap, aes_key_wrap
from numpy.typing import NDArray

from leveret_core.errors import ProtocolError

Words = NDArray[Any]
Route = Callable[[bytes, bytes], CipherContext]
WORD_TYPES = (np.dtype(np.uint8), np.dtype(np.uint32), np.dtype(np.uint64))

_BLOCK_BYTES = 1 << 17  # A block of keystream is used while it is still in the processor's cache.
_ZEROS = memoryview(bytes(_BLOCK_BYTES))
_LINE_BYTES = 64
_BYTES_A_NONCE = 1 << 35  # Half of what GCM's counter of 32 bits reaches.
_NOTE_BYTES = 4096


def accumulate(total: Words, words: Words, sign: int = 1) -> None:
    """Add `words` to `total` in place, or subtract them, wrapping round."""
    if total.dtype == np.uint8:
        result = int.from_bytes(total.data, "little") + sign * int.from_bytes(words.data, "little")
        wrapped = result & ((1 << 8 * len(total)) - 1)
        total[:] = np.frombuffer(wrapped.to_bytes(len(total), "little"), np.uint8)
    else:
        (np.add if sign > 0 else np.subtract)(total, words, out=total)


def _to_a_line(array: Words) -> int:
    """The bytes up to the start of a cache line. Vector instructions are slower across two."""
    return -array.ctypes.data % _LINE_BYTES


def _block(size: int) -> memoryview:
    """Room for `size` bytes of keystream, with the slack that the cipher asks for."""
    room = np.empty(size + 2 * _LINE_BYTES, np.uint8)
    return room[_to_a_line(room) :].data


def _by_ctr(key: bytes, nonce: bytes) -> CipherContext:
    return Cipher(algorithms.AES(key), modes.CTR(nonce + (2).to_bytes(4, "big"))).encryptor()


def _by_gcm(key: bytes, nonce: bytes) -> CipherContext:
    """The same keystream, since GCM encrypts by counting from 2. Its tag is never made."""
    return Cipher(algorithms.AES(key), modes.GCM(nonce)).encryptor()


@cache
def _quickest() -> Route:
    """On some processors OpenSSL has vector instructions for GCM and none for CTR. Peers need not agree."""
    block = _block(_BLOCK_BYTES)

    def seconds(route: Route) -> float:
        fill = partial(route(bytes(32), bytes(12)).update_into, _ZEROS, block)
        return min(timeit.repeat(fill, number=1, repeat=10))

    return min((_by_ctr, _by_gcm), key=seconds)


class _Stream:
    def __init__(self, secret: bytes) -> None:
        self._key, self._nonces, self._left = _derive(secret, "mask"), itertools.count(), -1

    def next(self, size: int) -> CipherContext:
        """What gives the next `size` bytes, as it encrypts that many zeros."""
        if size > self._left:
            self._cipher = _quickest()(self._key, next(self._nonces).to_bytes(12, "big"))
            self._left = _BYTES_A_NONCE
        self._left -= size
        return self._cipher


def _apply(signed: Sequence[tuple[_Stream, int]], words: Words) -> None:
    """Add or subtract each stream, as its sign says. All meet one block of `words` before the next."""
    streams = [(stream.next(words.nbytes), sign) for stream, sign in signed]
    if words.dtype == np.uint8:
        for stream, sign in streams:
            accumulate(words, np.frombuffer(stream.update(bytes(len(words))), np.uint8), sign)
        return
    step, block = _BLOCK_BYTES // words.itemsize, _block(min(words.nbytes, _BLOCK_BYTES))
    head = _to_a_line(words) // words.itemsize if len(words) > step else 0
    for start, end in itertools.pairwise(sorted({0, *range(head, len(words), step), len(words)})):
        part = words[start:end]
        zeros, mask = _ZEROS[: part.nbytes], np.frombuffer(block, words.dtype.newbyteorder("<"), len(part))
        for stream, sign in streams:
            stream.update_into(zeros, block)
            (np.add if sign > 0 else np.subtract)(part, mask, part)


class Masks:
    """One client's masks. All clients must hide and reveal arrays of the same sizes in the same order."""

    def __init__(self, party: str, pair_secrets: Mapping[str, bytes], group_secret: bytes) -> None:
        self._group = _Stream(group_secret)
        self._added = [(_Stream(secret), 1 if party < peer else -1) for peer, secret in pair_secrets.items()]
        if party < min(pair_secrets):
            self._added.append((_Stream(group_secret), 1))

    def hide(self, words: Words) -> None:
        """Turn this client's values into its share, in place."""
        _apply(self._added, words)

    def reveal(self, total: Words) -> None:
        """Turn the sum of all shares into the sum of all values, in place."""
        _apply([(self._group, -1)], total)


class Notes:
    """Seals what one client tells the others. Padding hides a note's length to within 4 KiB."""

    def __init__(self, group_secret: bytes) -> None:
        self._secret = group_secret
        self._counts: Counter[str] = Counter()

    def seal(self, sender: str, note: bytes) -> bytes:
        cipher, nonce = self._next(sender)
        return cipher.encrypt(nonce, note + b"\x80" + bytes(-(len(note) + 1) % _NOTE_BYTES), None)

    def open(self, sender: str, box: bytes) -> bytes:
        """Each sender's notes open only in the order in which it sealed them."""
        cipher, nonce = self._next(sender)
        try:
            return cipher.decrypt(nonce, box, None).rstrip(b"\0")[:-1]
        except InvalidTag:
            raise _altered(sender) from None

    def _next(self, sender: str) -> tuple[AESGCM, bytes]:
        self._counts[sender] += 1
        return AESGCM(_derive(self._secret, f"notes of {sender}")), self._counts[sender].to_bytes(12, "big")


def new_group_secret(pair_secrets: Sequence[bytes]) -> tuple[bytes, list[bytes]]:
    """A fresh secret for all clients, and a copy of it wrapped under each pair's secret."""
    secret = os.urandom(32)
    return secret, [aes_key_wrap(_derive(pair, "group"), secret) for pair in pair_secrets]


def open_group_secret(sender: str, pair_secret: bytes, wrapped: bytes) -> bytes:
    try:
        return aes_key_unwrap(_derive(pair_secret, "group"), wrapped)
    except InvalidUnwrap:
        raise _altered(sender) from None


def _derive(secret: bytes, purpose: str) -> bytes:
    return HKDFExpand(SHA256(), 32, purpose.encode()).derive(secret)


def _altered(sender: str) -> ProtocolError:
    return ProtocolError("altered", f"What {sender} sealed for the other clients was altered on its way.")
