"""Private set intersection by Diffie-Hellman on Curve25519, without the I/O.

Each party hashes its ids to points and multiplies them by a secret of its own; the other multiplies the
results by its secret. Multiplication commutes, so a shared id gives the same point both ways. Under the
decisional Diffie-Hellman assumption, with the hash as a random oracle, the other points look random to an
honest-but-curious peer, which learns how many there are.

Hashing to the curve takes care. X25519 accepts any 32 bytes, but half of all strings name a point on the
curve's twist. Anyone can tell the two apart, and multiplying keeps a point on its side, so a plain digest
would show one bit of every id's hash through the blinding. An id is therefore hashed with a counter until
the digest lies on the curve: two tries on average, at a third of the cost of libsodium's Elligator map. The
number of tries depends on the id, but a peer can time only the total for the whole set. X25519's secrets are
multiples of 8, which clears the cofactor, so every point sent is in the subgroup of prime order.

A peer's points need no check beyond the library's refusal of small orders: the twist is secure too, and
the key serves one intersection. Results keep the order of their input, so a caller sends its points in a
random order, lest their positions say something about the ids.
"""

from __future__ import annotations

import hashlib
import itertools
import secrets
from collections.abc import Callable, Sequence
from typing import Any

import gmpy2
import joblib
import numpy as np
from nacl.bindings import crypto_scalarmult
from nacl.exceptions import CryptoError
from numpy.typing import NDArray

from leveret_core.errors import ProtocolError

Points = NDArray[np.uint8]

POINT_BYTES = 32

_PRIME = gmpy2.mpz(2**255 - 19)
_A = gmpy2.mpz(486662)
_DOMAIN = b"leveret set intersection 1"
_CHUNK = 4096
_PARALLEL_FROM = 50_000  # Below this, starting worker processes takes about as long as they save.
_IDLE_SECONDS = 1  # Then the workers leave, and training gets their memory.


class Blinder:
    """One party's fresh secret, for one intersection."""

    def __init__(self) -> None:
        self._secret = secrets.token_bytes(32)

    def blind(self, ids: Sequence[str]) -> Points:
        """This party's ids as points under its secret, 32 bytes to a row."""
        return self._in_chunks(_blind, ids)

    def reblind(self, points: Points) -> Points:
        """A peer's points under this party's secret as well."""
        return self._in_chunks(_reblind, _checked(points))

    def _in_chunks(self, work: Callable[[bytes, Any], bytes], items: Sequence[str] | Points) -> Points:
        starts = range(0, len(items), _CHUNK)
        chunks = (items[start : start + _CHUNK] for start in starts)
        if len(items) < _PARALLEL_FROM or joblib.effective_n_jobs(None) == 1:
            results = (work(self._secret, chunk) for chunk in chunks)
        else:
            parallel = joblib.Parallel(return_as="generator", idle_worker_timeout=_IDLE_SECONDS)
            results = parallel(joblib.delayed(work)(self._secret, chunk) for chunk in chunks)
        points = np.empty((len(items), POINT_BYTES), np.uint8)
        for start, result in zip(starts, results, strict=True):
            points[start : start + _CHUNK] = np.frombuffer(result, np.uint8).reshape(-1, POINT_BYTES)
        return points


def match(mine_twice: Points, theirs_twice: Points) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows `i`, ascending, and `j` for which `mine_twice[i]` equals `theirs_twice[j]`.

    A point that repeats in `mine_twice` is matched each time. The peer's points must be distinct.
    """
    mine, theirs = (
        _checked(points).view(f"S{POINT_BYTES}").reshape(-1) for points in (mine_twice, theirs_twice)
    )
    if not len(theirs):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    # A point's first word nearly always tells it from the others, and sorts faster than all four.
    for key in (_first_words, np.asarray):
        order = np.argsort(key(theirs))
        ranked = key(theirs)[order]
        if (ranked[1:] != ranked[:-1]).all():
            break
    else:
        raise ProtocolError("bad_points", "A peer sent the same id twice for the set intersection.")
    partners = np.empty(len(mine), np.int64)
    for start in range(0, len(mine), _CHUNK):
        part = slice(start, start + _CHUNK)
        nearest = order[np.searchsorted(ranked, key(mine[part])).clip(max=len(ranked) - 1)]
        partners[part] = np.where(theirs[nearest] == mine[part], nearest, -1)
    shared = np.flatnonzero(partners >= 0)
    return shared, partners[shared]


def _first_words(points: NDArray[Any]) -> NDArray[Any]:
    return points.view(np.uint64)[:: POINT_BYTES // 8]


def _hash_to_curve(text: str) -> bytes:
    message = _DOMAIN + text.encode()
    for attempt in itertools.count():
        digest = hashlib.sha256(message + attempt.to_bytes(4)).digest()
        u = gmpy2.mpz.from_bytes(digest, "little").bit_clear(255)  # X25519 ignores the top bit.
        if gmpy2.jacobi(u * (u * (u + _A) + 1) % _PRIME, _PRIME) == 1:
            break
    return digest


def _blind(secret: bytes, ids: Sequence[str]) -> bytes:
    return _multiply(secret, [_hash_to_curve(text) for text in ids])


def _reblind(secret: bytes, points: Points) -> bytes:
    try:
        return _multiply(secret, points.view(f"V{POINT_BYTES}").reshape(-1).tolist())
    except CryptoError:
        raise ProtocolError(
            "bad_points", "A peer sent a point of small order for the set intersection."
        ) from None


def _multiply(secret: bytes, points: list[bytes]) -> bytes:
    return b"".join([crypto_scalarmult(secret, point) for point in points])


def _checked(points: Points) -> Points:
    if points.dtype != np.uint8 or points.shape[1:] != (POINT_BYTES,):
        raise ProtocolError("bad_points", "A peer sent something other than points for the set intersection.")
    return np.ascontiguousarray(points)
