"""Private set intersection by oblivious transfer, without the I/O.

This is the protocol of Kolesnikov, Kumaresan, Rosulek and Trieu (CCS 2016). An id has a code word C and
three bins, all from public hashes that are new in each intersection. The guest puts each id x into one of
its bins, and chooses by C(x) in `transfer_matrix`. That gives it a row T for each bin, and the host
Q = T ^ (C(x) & s), where s is the host's secret.

For each of its ids y and each of y's bins, the host sends a *tag*: a hash of Q ^ (C(y) & s). Where y is the
guest's id in that bin, this is the hash of T, which the guest knows. Any other code word differs from the
guest's in 128 bits or more, so its tag rests on as many bits of s, and looks random. Both parties are assumed
to follow the protocol.

The hashes are public, so the number of a party's ids in a block of bins would say something of the ids, and
a peer can time each block. So each party hashes as many tags in a block whatever its ids are.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from hashlib import blake2s

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from leveret_core.crypto import psi_cuckoo
from leveret_core.crypto.base_transfers import Session
from leveret_core.crypto.psi_plan import CHOICES, DIGEST_BYTES, Plan
from leveret_core.crypto.psi_values import Finder, Values
from leveret_core.crypto.randomness import Unstorable, bind, fresh_bytes
from leveret_core.crypto.transfer_matrix import Bits, MatrixChooser, MatrixSender, transpose

_BATCH = 16_384
_ENTRY_BITS = 32


class Hashes:
    """The public functions of one intersection. AES under several keys stretches an id's digest."""

    def __init__(self, seed: bytes, plan: Plan) -> None:
        self._prefix, self._bins = bind("leveret id digest 1", seed), plan.bins
        self._code_words = plan.code_bits // 64
        keys = (bind("leveret id code 1", seed, key) for key in range((self._code_words + CHOICES + 1) // 2))
        self._ciphers = [Cipher(algorithms.AES(key), modes.ECB()).encryptor() for key in keys]

    def digests(self, ids: Sequence[str]) -> Bits:
        digests, prefix = np.empty((len(ids), 2), np.uint64), self._prefix
        for start in range(0, len(ids), _BATCH):
            hashed = [blake2s(prefix + one.encode()).digest() for one in ids[start : start + _BATCH]]
            digests[start : start + _BATCH] = _words(hashed)[:, :2]
        return digests

    def codes(self, digests: Bits) -> Bits:
        return self._stretched(digests, 0, self._code_words)

    def entry_bins(self, digests: Bits, dtype: type = np.uint32) -> NDArray[np.uint32]:
        """Each id's three bins in turn. They come from the words after its code."""
        bins: NDArray[np.uint32] = np.empty((len(digests), CHOICES), dtype)
        for start in range(0, len(digests), _BATCH):
            words = self._stretched(digests[start : start + _BATCH], self._code_words, CHOICES)
            bins[start : start + _BATCH] = words % self._bins
        return bins.reshape(-1)

    def _stretched(self, digests: Bits, first: int, count: int) -> Bits:
        ciphers, plain = self._ciphers[first // 2 : (first + count + 1) // 2], digests.tobytes()
        blocks = np.stack([np.frombuffer(one.update(plain), "V16") for one in ciphers], axis=1)
        return blocks.view(np.uint64)[:, first % 2 :][:, :count]


class GuestSide(Unstorable):
    """Send `offer`, `place` the ids, `accept` the answer, send all `blocks`, and give `finder` the tags."""

    def __init__(self, session: Session, seed: bytes, plan: Plan) -> None:
        self._host, self.plan, self._hashes = session.sender, plan, Hashes(seed, plan)
        self._matrix = MatrixChooser(session, plan.code_bits)
        self.offer, self.accept = self._matrix.offer, self._matrix.accept

    def place(self, ids: Sequence[str]) -> None:
        """`ids` are distinct."""
        self._digests = self._hashes.digests(ids)
        self._table = psi_cuckoo.place(self._hashes.entry_bins(self._digests), self.plan.bins)

    def blocks(self) -> Iterator[Bits]:
        """The message for each block of bins. An empty bin gets the code of a random digest."""
        self._tags = _room_for_tags(len(self._digests))
        for block in self.plan.blocks:
            entries = self._table[block.start : block.stop]
            filled, (ids, choices) = entries != psi_cuckoo.EMPTY, np.divmod(entries, CHOICES)
            digests = fresh_bytes(DIGEST_BYTES * len(block)).view(np.uint64).reshape(-1, 2)
            digests[filled] = self._digests.take(ids[filled], axis=0)
            message, rows = self._matrix.extend(transpose(self._hashes.codes(digests)))
            yield message
            self._tags[ids[filled]] = _tags(rows, np.arange(block.start, block.stop), choices)[filled]
        del self._table

    def finder(self) -> Finder:
        """Once it has seen all tags, it has found the ids that the host has."""
        own = self._tags
        del self._tags
        return Finder(own, self.plan.tags, self._host, "tags of ids")

    def digests(self, positions: NDArray[np.int64]) -> Iterator[Values]:
        """What tells the host that these ids are shared."""
        return Values(*self._digests.T)[positions].sorted_pieces()


class HostSide(Unstorable):
    """Send `answer`, `place` the ids, `take` each block, send all `tags`, and give `finder` the digests."""

    def __init__(self, session: Session, seed: bytes, plan: Plan, offer: object) -> None:
        self._guest, self._plan, self._hashes = session.chooser, plan, Hashes(seed, plan)
        self._matrix = MatrixSender(session, plan.code_bits, offer)
        self.answer = self._matrix.answer

    def place(self, ids: Sequence[str]) -> None:
        """`ids` are distinct. Each lies in all three of its bins, so that no block need be kept."""
        self._digests = self._hashes.digests(ids)
        keys = self._hashes.entry_bins(self._digests, np.uint64)
        for start in range(0, len(keys), _BATCH):
            some = keys[start : start + _BATCH]
            some <<= _ENTRY_BITS
            some |= np.arange(start, start + len(some), dtype=np.uint64)
        keys.sort()
        self._keys = keys.view(np.int64)
        """A bin and an entry in each, in order of bins."""
        self._tags = _room_for_tags(len(keys))

    def take(self, block: range, message: object) -> None:
        rows, keys = self._matrix.extend(message, len(block)), self._keys
        first, end = np.searchsorted(keys, [block.start << _ENTRY_BITS, block.stop << _ENTRY_BITS]).tolist()
        padded = first + max(end - first, _most_entries(self._plan, block))
        for start in range(first, padded, _BATCH):
            some = keys.take(np.arange(start, min(start + _BATCH, padded)) % len(keys))
            bins, (ids, choices) = some >> _ENTRY_BITS, np.divmod(some % (1 << _ENTRY_BITS), CHOICES)
            masked = self._hashes.codes(self._digests.take(ids, axis=0)) & self._matrix.secret
            masked ^= rows.take(bins - block.start, axis=0, mode="clip")
            real = min(len(some), max(end - start, 0))
            self._tags[start : start + real] = _tags(masked, bins, choices)[:real]

    def tags(self) -> Iterator[Values]:
        tags = self._tags
        del self._keys, self._tags
        return tags.sorted_pieces()

    def finder(self, count: int) -> Finder:
        return Finder(Values(*self._digests.T), count, self._guest, "digests of shared ids")


def _most_entries(plan: Plan, block: range) -> int:
    """By Bernstein's inequality, a block has more of the host's entries with a chance below 2^-46."""
    mean = plan.tags * len(block) / plan.bins
    return min(plan.tags, math.ceil(mean + 8 * math.sqrt(mean) + 22))


def _room_for_tags(count: int) -> Values:
    return Values(np.empty(count, np.uint64), np.empty(count, np.uint32))


def _tags(rows: Bits, bins: NDArray[np.int64], choices: NDArray[np.integer]) -> Values:
    """Without the choice, an id whose bins coincide would show as two equal tags."""
    texts = np.empty((len(rows), rows.shape[1] + 1), np.uint64)
    texts[:, :-1] = rows
    texts.view(np.uint32)[:, -2], texts.view(np.uint32)[:, -1] = bins, choices
    hashed = _words([blake2s(text).digest() for text in texts.view(f"V{texts[0].nbytes}").ravel().tolist()])
    return Values(hashed[:, 0], hashed.view(np.uint32)[:, 2])


def _words(hashes: list[bytes]) -> Bits:
    return np.frombuffer(b"".join(hashes), np.uint64).reshape(-1, 4)
