"""The two methods of set intersection, over a link.

The guest has an object for each method, which deals with all the hosts that use it. It calls `ask`, then
`held` for the ids that all those hosts have, and then `tell` with the positions of those that every party
has. A host calls one function, which returns those positions among its own ids.
"""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leveret_core.crypto.base_transfers import Session
from leveret_core.crypto.psi import POINT_BYTES, Blinder, Points, match
from leveret_core.crypto.psi_plan import Plan
from leveret_core.crypto.psi_transfers import GuestSide, HostSide
from leveret_core.crypto.psi_values import pieces_for
from leveret_core.data.packed_ids import ids_at
from leveret_core.transport.link import Link
from leveret_core.vertical.messages import (
    BinBlock,
    Blinded,
    IdTags,
    Reblinded,
    Shared,
    SharedCount,
    SharedDigests,
    checked,
    out_of_step,
)
from leveret_core.vertical.pieces import receive_pieces, send_pieces
from leveret_core.vertical.transfers import TransferAnswer, TransferOffer

Positions = NDArray[np.int64]


@dataclass(frozen=True)
class Meeting:
    """What a guest and one host have settled for one intersection."""

    plan: Plan
    session: Session
    seed: bytes


class GuestByTransfers:
    def __init__(self, link: Link, meetings: dict[str, Meeting], ids: Sequence[str]) -> None:
        self._link, self._ids = link, ids
        self._sides = {host: GuestSide(one.session, one.seed, one.plan) for host, one in meetings.items()}
        for host, side in self._sides.items():
            link.send(host, TransferOffer(point=side.offer))

    def ask(self) -> None:
        for host, side in self._sides.items():
            side.place(self._ids)
            side.accept(self._link.receive(host, TransferAnswer).points)
            send_pieces(self._link, host, (BinBlock(bits=bits) for bits in side.blocks()))

    def held(self) -> NDArray[np.bool_]:
        held = np.ones(len(self._ids), np.bool_)
        for host, side in self._sides.items():
            finder = side.finder()
            for piece in receive_pieces(self._link, host, IdTags, pieces_for(side.plan.tags)):
                finder.look_for(piece.high, piece.low)
            held &= finder.found
        return held

    def tell(self, shared: Positions) -> None:
        for host, side in self._sides.items():
            self._link.send(host, SharedCount(count=len(shared)))
            pieces = (SharedDigests(high=one.high, low=one.low) for one in side.digests(shared))
            send_pieces(self._link, host, pieces)


def host_by_transfers(link: Link, guest: str, meeting: Meeting, ids: Sequence[str]) -> Positions:
    plan = meeting.plan
    side = HostSide(meeting.session, meeting.seed, plan, link.receive(guest, TransferOffer).point)
    link.send(guest, TransferAnswer(points=side.answer))
    side.place(ids)
    for block, told in zip(plan.blocks, receive_pieces(link, guest, BinBlock, len(plan.blocks)), strict=True):
        side.take(block, told.bits)
    send_pieces(link, guest, (IdTags(high=one.high, low=one.low) for one in side.tags()))
    count = link.receive(guest, SharedCount).count
    if count > plan.most_shared:
        raise out_of_step(guest)
    finder = side.finder(count)
    for piece in receive_pieces(link, guest, SharedDigests, pieces_for(count)):
        finder.look_for(piece.high, piece.low)
    shared = np.flatnonzero(finder.found)
    if len(shared) != count:
        raise out_of_step(guest)
    return shared


class GuestByCurve:
    def __init__(self, link: Link, meetings: dict[str, Meeting], ids: Sequence[str]) -> None:
        self._link, self._meetings, self._ids = link, meetings, ids
        self._blinder = Blinder()
        self._partners: dict[str, Positions] = {}
        """For each id, its place among a host's points, or -1."""

    def ask(self) -> None:
        self._order = _send_blinded(self._link, list(self._meetings), self._blinder, self._ids)

    def held(self) -> NDArray[np.bool_]:
        link, count = self._link, len(self._ids)
        for host, meeting in self._meetings.items():
            theirs = self._blinder.reblind(_points(link, host, Blinded, meeting.plan.host_ids))
            here, there = match(_points(link, host, Reblinded, count), theirs)
            self._partners[host] = np.full(count, -1, np.int64)
            self._partners[host][self._order[here]] = there
        held: NDArray[np.bool_] = np.all([places >= 0 for places in self._partners.values()], axis=0)
        return held

    def tell(self, shared: Positions) -> None:
        for host, places in self._partners.items():
            self._link.send(host, Shared(places=np.sort(places[shared])))


def host_by_curve(link: Link, guest: str, meeting: Meeting, ids: Sequence[str]) -> Positions:
    blinder = Blinder()
    order = _send_blinded(link, [guest], blinder, ids)
    link.send(guest, Reblinded(points=blinder.reblind(_points(link, guest, Blinded, meeting.plan.guest_ids))))
    places = link.receive(guest, Shared).places
    checked(places, np.int64, (places.size,), guest)
    if (np.diff(places, prepend=-1, append=len(ids)) <= 0).any():
        raise out_of_step(guest)
    return np.sort(order[places])


def _send_blinded(link: Link, peers: list[str], blinder: Blinder, ids: Sequence[str]) -> Positions:
    """Returns the random order in which they went."""
    order = np.frombuffer(secrets.token_bytes(8 * len(ids)), np.uint64).argsort()
    link.send(peers, Blinded(points=blinder.blind(ids_at(ids, order))))
    return order


def _points(link: Link, peer: str, kind: type[Blinded] | type[Reblinded], count: int) -> Points:
    told: Blinded | Reblinded = link.receive(peer, kind)
    return checked(told.points, np.uint8, (count, POINT_BYTES), peer)
