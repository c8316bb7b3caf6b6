"""Opening oblivious transfers over a link."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from leveret_core.crypto.base_transfers import Session
from leveret_core.crypto.transfers import Chooser, Sender
from leveret_core.transport.link import Link
from leveret_core.wire.messages import Message


class TransferOffer(Message, wire_name="TransferOffer"):
    """The receiver learns a random point."""

    point: bytes


class TransferAnswer(Message, wire_name="TransferAnswer"):
    """The receiver learns a random point for each base transfer."""

    points: np.ndarray


def open_choosers(link: Link, senders: Sequence[str]) -> dict[str, Chooser]:
    own = link.session
    choosers = {peer: Chooser(Session(own.job, own.attempt, peer, own.party)) for peer in senders}
    for peer, chooser in choosers.items():
        link.send(peer, TransferOffer(point=chooser.offer))
    for peer, chooser in choosers.items():
        chooser.accept(link.receive(peer, TransferAnswer).points)
    return choosers


def open_sender(link: Link, chooser: str) -> Sender:
    own = link.session
    sender = Sender(
        Session(own.job, own.attempt, own.party, chooser), link.receive(chooser, TransferOffer).point
    )
    link.send(chooser, TransferAnswer(points=sender.answer))
    return sender
