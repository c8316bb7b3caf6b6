"""Sealed, chunked, typed messages between the parties of one attempt.

Nothing is sent twice. A lost frame, a lost connection or a silent peer breaks the link, and the parties
start another attempt from a checkpoint. Frames that are altered, replayed, misaddressed or malformed are
dropped and counted. Heartbeats come from a thread of their own and carry the number of the last chunk
sent, so a slow step is not taken for death and a lost last message is still noticed. They also say
what their sender has received, which paces large messages (window.py), and whether it waits for more, so
two parties that wait for each other find that out.
"""

from __future__ import annotations

import contextlib
import struct
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from leveret_core import limits
from leveret_core.errors import InputError, LeveretError, ProtocolError, UnreachableError
from leveret_core.transport.bus import Address, Bus, Delivery
from leveret_core.transport.handshake import Handshake, Session
from leveret_core.transport.window import SMALL_BYTES, Window
from leveret_core.wire import envelope as frames
from leveret_core.wire.envelope import BadFrame, Envelope, Kind
from leveret_core.wire.messages import Expected, Message, decode, encode

HEARTBEAT_SECONDS = 1.0
_POLL_SECONDS = 0.1
_FROZEN_SECONDS = 5.0
_BEAT = struct.Struct("<QQ?")
"""The numbers of the last chunks that its sender has sent and received, and whether it waits for the next."""
_REUSED_BYTES = 12 * limits.MIB


class LinkBroken(UnreachableError):
    """This attempt cannot go on. Another may succeed."""


@dataclass
class _Peer:
    changed: threading.Condition
    """Each peer has its own, so that a hub is not woken by those it does not wait for."""
    hello: bytes | None = None
    sealing: AESGCM | None = None
    unsealing: AESGCM | None = None
    sending: threading.RLock = field(default_factory=threading.RLock)
    chunks_sent: int = 0
    chunks_received: int = 0
    beats_sent: int = 0
    beats_received: int = 0
    heard_at: float = field(default_factory=time.monotonic)
    unfinished: bytearray = field(default_factory=bytearray)
    inbox: deque[bytes | bytearray] = field(default_factory=deque)
    held_bytes: int = 0
    awaited: bool = False
    """Whether a thread of this party waits for a message from the peer."""
    window: Window = field(default_factory=Window)
    owed_beat: bool = False
    """Whether the peer's window may be waiting for this party's word."""
    stalled_beats: int = 0
    """The peer's heartbeats in a row at which each waited for the other, with nothing on its way."""

    @property
    def waited_for(self) -> bool:
        return self.awaited and not self.inbox


def _reuse_freed_buffers() -> None:
    """Spare each copy of a large message its page faults, which cost several times the copying.

    glibc returns freed memory to the kernel, until it has seen a larger block freed (see mallopt(3)).
    This block is never touched.
    """
    bytes(_REUSED_BYTES)


class Link:
    """One party's links to `peers`. Construction waits for all their handshakes.

    Different threads may talk to different peers at once. `patience` is how many seconds a peer may go
    without even a heartbeat while this party waits for it.
    """

    def __init__(self, bus: Bus, session: Session, peers: Iterable[str], patience: float = 120.0) -> None:
        _reuse_freed_buffers()
        self.session = session
        self.handshake = Handshake(session)
        self.bytes_sent = 0
        self.dropped: Counter[str] = Counter()
        self._bus = bus
        self._patience = patience
        self._mailbox = f"job.{session.job}.{session.attempt}"
        self._lock = threading.RLock()
        self._peers = {name: _Peer(threading.Condition(self._lock)) for name in peers}
        self._failure: LeveretError | None = None
        self._closed, self._beat_owed = threading.Event(), threading.Event()
        self._beaten_at = self._awake_since = time.monotonic()
        """Silence is measured by this party's own heartbeats, and starts again once they stand still."""
        bus.open_mailbox(self._mailbox, self._on_delivery)
        self._heart = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        self._heart.start()
        try:
            for name, peer in self._peers.items():
                self._wait(name, lambda peer=peer: peer.hello is not None)  # type: ignore[misc]
        except LeveretError:
            self.close()
            raise

    def send(self, to: str | list[str], message: Message) -> None:
        """A message for several peers is encoded once, and sealed for each."""
        packed = encode(message)
        if len(packed) > limits.MESSAGE_BYTES:
            raise InputError(
                "too_large",
                f"A message of {len(packed) // limits.MIB} MiB is over the limit of "
                f"{limits.MESSAGE_BYTES // limits.MIB} MiB. Use a smaller batch or model.",
            )
        for name in [to] if isinstance(to, str) else to:
            start, window = 0, self._peers[name].window
            while start < len(packed):
                chunk = packed[start : start + window.chunk_bytes]
                start += len(chunk)
                self._wait(name, partial(window.has_room, len(chunk)))
                self._send_chunk(name, Kind.PART if start < len(packed) else Kind.LAST, chunk)

    def _send_chunk(self, name: str, kind: Kind, chunk: bytes | memoryview) -> None:
        peer = self._peers[name]
        with peer.sending:
            with self._lock:
                peer.chunks_sent += 1
                peer.window.sent(peer.chunks_sent, len(chunk), time.monotonic())
            size = self._post(name, kind, peer.chunks_sent, chunk)
        with self._lock:
            self.bytes_sent += size

    def receive(self, sender: str, *expected: type[Expected]) -> Expected:
        """The next message from `sender`, which must be of one of the `expected` types."""
        peer = self._peers[sender]
        with self._lock:
            peer.awaited = True
            try:
                self._wait(sender, lambda: bool(peer.inbox))
            finally:
                peer.awaited = False
            packed = peer.inbox.popleft()
            peer.held_bytes -= len(packed)
        return decode(packed, sender, *expected)

    def hello_of(self, peer: str) -> bytes:
        """A peer's signed ephemeral key, to pass on to parties that have no link to it."""
        hello = self._peers[peer].hello
        assert hello is not None
        return hello

    def linger(self) -> None:
        """Keep the heartbeats going after the last message. Raises if they stop: it may not have arrived."""
        while self._bus.alive and self._heart.is_alive():
            if self._closed.wait(2 * _POLL_SECONDS):
                return
        if not self._closed.is_set():
            raise self._disconnected()

    def _disconnected(self) -> LinkBroken:
        problem = f"{self.session.party} lost its connection to the broker."
        return LinkBroken("connection_lost", f"{problem} {self._bus.alarm or ''}".strip())

    def close(self) -> None:
        self._closed.set()
        self._beat_owed.set()

    def _wait(self, name: str, ready: Callable[[], bool]) -> None:
        peer, me = self._peers[name], self.session.party
        with self._lock:
            began = time.monotonic()
            while not ready():
                if self._failure:
                    raise self._failure
                if self._closed.is_set() or not (self._bus.alive and self._heart.is_alive()):
                    raise self._disconnected()
                if self._beaten_at - max(peer.heard_at, self._awake_since) > self._patience:
                    raise LinkBroken("peer_silent", f"{name} has been silent for {self._patience:g} s.", name)
                if peer.stalled_beats * HEARTBEAT_SECONDS > self._patience:
                    problem = f"{me} and {name} have waited for each other for {self._patience:g} s."
                    raise ProtocolError("stalled", f"{problem} Check that both run the same release.")
                if time.monotonic() - began > limits.WAIT_HOURS * 3600:
                    problem = f"{name} runs, but has sent {me} nothing for {limits.WAIT_HOURS} hours."
                    raise ProtocolError(
                        "stalled", f"{problem} Check its machine, or make the job smaller.", name
                    )
                peer.changed.wait(_POLL_SECONDS)

    def _post(self, to: str, kind: Kind, sequence: int, body: bytes | memoryview) -> int:
        envelope = Envelope(self.session.job, self.session.attempt, self.session.party, to, kind, sequence)
        if kind in (Kind.HELLO, Kind.ANSWER):
            frame = envelope.header() + body
        else:
            cipher = self._peers[to].sealing
            assert cipher is not None
            frame = frames.seal(envelope, cipher, body)
        self._bus.send(Address(to, self._mailbox), frame)
        return len(frame)

    def _beat(self) -> None:
        """Repeat our hello to peers whose mailbox may not have existed yet, and tell the others we live."""
        due_at = 0.0
        with contextlib.suppress(UnreachableError):
            while not self._closed.is_set():
                self._beat_owed.clear()
                if due := time.monotonic() >= due_at:
                    greeting = any(peer.hello is None for peer in self._peers.values())
                    due_at = time.monotonic() + (_POLL_SECONDS if greeting else HEARTBEAT_SECONDS)
                for name, peer in self._peers.items():
                    if due or peer.owed_beat:
                        self._send_beat(name, peer)
                self._beat_owed.wait(due_at - time.monotonic())
                now = time.monotonic()
                if now - self._beaten_at > _FROZEN_SECONDS:
                    self._awake_since = now
                self._beaten_at = now

    def _send_beat(self, name: str, peer: _Peer) -> None:
        with peer.sending:
            if peer.hello is None:
                self._post(name, Kind.HELLO, 0, self.handshake.hello)
                return
            with self._lock:
                beat = _BEAT.pack(peer.chunks_sent, peer.chunks_received, peer.waited_for)
                peer.beats_sent, peer.owed_beat = peer.beats_sent + 1, False
            self._post(name, Kind.BEAT, peer.beats_sent, beat)

    def _on_delivery(self, delivery: Delivery) -> None:
        try:
            envelope, body = frames.split(delivery.body)
            here = (self.session.job, self.session.attempt, self.session.party)
            if (
                envelope.job,
                envelope.attempt,
                envelope.receiver,
            ) != here or envelope.sender not in self._peers:
                raise BadFrame("misaddressed")
            if envelope.kind in (Kind.HELLO, Kind.ANSWER):
                self._on_hello(envelope, bytes(body))
            else:
                self._on_sealed(envelope, body)
            concerned = [] if envelope.kind is Kind.PART else [envelope.sender]
        except BadFrame as reason:
            self.dropped[str(reason)] += 1
            return
        except LeveretError as error:
            self._failure, concerned = self._failure or error, list(self._peers)
        with self._lock:
            for name in concerned:
                self._peers[name].changed.notify_all()

    def _on_hello(self, envelope: Envelope, hello: bytes) -> None:
        me, name = self.session.party, envelope.sender
        peer = self._peers[name]
        if peer.hello is None:
            try:
                peer.sealing = AESGCM(self.handshake.secret(name, hello, f"link from {me}"))
                peer.unsealing = AESGCM(self.handshake.secret(name, hello, f"link from {name}"))
            except ProtocolError as error:
                raise BadFrame(error.code) from None
        elif hello != peer.hello:
            raise BadFrame("replayed")
        with peer.sending:
            # The peer's mailbox exists now, so this reaches it ahead of anything sealed.
            if envelope.kind is Kind.HELLO or peer.hello is None:
                self._post(name, Kind.ANSWER, 0, self.handshake.hello)
            if peer.hello is None:
                peer.hello, peer.heard_at = hello, time.monotonic()

    def _on_sealed(self, envelope: Envelope, sealed: memoryview) -> None:
        name = envelope.sender
        peer = self._peers[name]
        if peer.unsealing is None:
            raise BadFrame("misaddressed")
        body = frames.unseal(envelope, peer.unsealing, sealed)
        is_beat = envelope.kind is Kind.BEAT
        if envelope.sequence <= (peer.beats_received if is_beat else peer.chunks_received):
            raise BadFrame("replayed")
        peer.heard_at = time.monotonic()
        if is_beat and len(body) != _BEAT.size:
            raise ProtocolError("other_release", f"{name} runs another release of Leveret.", name)
        sent_before, received, waits = _BEAT.unpack(body) if is_beat else (envelope.sequence - 1, 0, False)
        if sent_before > peer.chunks_received:
            raise LinkBroken("message_lost", f"A message from {name} was lost on its way.")
        with self._lock:
            stalled = waits and received == peer.chunks_sent and peer.waited_for
            peer.stalled_beats = peer.stalled_beats + 1 if stalled else 0
            if is_beat:
                peer.beats_received = envelope.sequence
                peer.window.confirm(received, time.monotonic())
                return
            if peer.held_bytes + len(body) > limits.MESSAGE_BYTES:
                raise ProtocolError(
                    "too_large", f"{name} sent more at once than the limit on messages.", name
                )
            peer.chunks_received += 1
            peer.held_bytes += len(body)
            if len(body) >= SMALL_BYTES:
                peer.owed_beat = True
                self._beat_owed.set()
            if peer.unfinished or envelope.kind is Kind.PART:
                peer.unfinished += body
            if envelope.kind is Kind.LAST:
                peer.inbox.append(peer.unfinished or body)
                peer.unfinished = bytearray()
