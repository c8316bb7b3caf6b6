"""A long run of messages, of which the sender keeps only a few ahead of the receiver.

A link paces what is on its way, but not what has arrived and waits to be read.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from leveret_core.transport.link import Link
from leveret_core.vertical.messages import Taken
from leveret_core.wire.messages import Expected, Message

AHEAD = 8


def send_pieces(link: Link, peer: str, pieces: Iterable[Message]) -> None:
    for number, piece in enumerate(pieces):
        if number >= AHEAD:
            link.receive(peer, Taken)
        link.send(peer, piece)


def receive_pieces(link: Link, peer: str, kind: type[Expected], count: int) -> Iterator[Expected]:
    for number in range(count):
        piece = link.receive(peer, kind)
        if number + AHEAD < count:
            link.send(peer, Taken())
        yield piece
