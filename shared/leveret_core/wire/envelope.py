"""Frames: an envelope in the clear, and a body sealed with the envelope as associated data."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import msgpack
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

PROTOCOL_VERSION = 1


class BadFrame(Exception):
    """A frame to drop. Its one argument is the reason under which it is counted."""


class Kind(IntEnum):
    HELLO = 0  # a signed ephemeral key, which asks for the receiver's
    ANSWER = 1  # the same, asking for nothing
    PART = 2  # a chunk that more will follow
    LAST = 3  # the chunk that completes a message
    BEAT = 4  # a heartbeat; these are numbered apart from chunks


class Envelope(NamedTuple):
    job: str
    attempt: int
    sender: str
    receiver: str
    kind: Kind
    sequence: int

    def header(self) -> bytes:
        packed: bytes = msgpack.packb([PROTOCOL_VERSION, *self])
        return len(packed).to_bytes(2, "little") + packed

    def nonce(self) -> bytes:
        """Unique under a key, as each direction of each attempt has a key of its own."""
        return self.kind.to_bytes(4, "little") + self.sequence.to_bytes(8, "little")


def seal(envelope: Envelope, cipher: AESGCM, body: bytes | memoryview) -> bytes:
    header = envelope.header()
    return header + cipher.encrypt(envelope.nonce(), body, header)


def unseal(envelope: Envelope, cipher: AESGCM, sealed: memoryview) -> bytes:
    try:
        return cipher.decrypt(envelope.nonce(), sealed, envelope.header())
    except InvalidTag:
        raise BadFrame("altered") from None


def split(frame: bytes) -> tuple[Envelope, memoryview]:
    """A frame's envelope, which nothing vouches for until the body is unsealed, and its body."""
    start = 2 + int.from_bytes(frame[:2], "little")
    try:
        match msgpack.unpackb(frame[2:start]):
            case [version, str(job), int(attempt), str(sender), str(receiver), int(kind), int(sequence)]:
                if version == PROTOCOL_VERSION and sequence >= 0:
                    envelope = Envelope(job, attempt, sender, receiver, Kind(kind), sequence)
                    return envelope, memoryview(frame)[start:]
    except (ValueError, TypeError, msgpack.UnpackException):
        pass
    raise BadFrame("malformed")
