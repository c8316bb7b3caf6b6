"""Finding the rows that all parties have, by private set intersection between the guest and each host.

The guest and each host tell each other how many ids they have, and take the cheaper of two methods
(matching.py). By either, the guest finds which of its ids that host has. It keeps the ids that every host
has, and only then tells each host which those are. So a host learns the final set and nothing of the other
hosts, while the guest also learns its overlap with each host.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from leveret_core import limits
from leveret_core.crypto.base_transfers import Session
from leveret_core.crypto.psi_plan import Plan
from leveret_core.crypto.randomness import new_nonce, public_seed
from leveret_core.data.ids import count_repeats
from leveret_core.data.memory import release_memory
from leveret_core.data.packed_ids import id_texts, ids_at
from leveret_core.errors import InputError
from leveret_core.runtime.context import Context
from leveret_core.vertical.matching import (
    GuestByCurve,
    GuestByTransfers,
    Meeting,
    host_by_curve,
    host_by_transfers,
)
from leveret_core.vertical.messages import IdCount, IdForms

Positions = NDArray[np.int64]

_DIGEST_LENGTHS = (32, 40, 64, 128)
_UUID_LENGTH = 36
_HEX = re.compile(r"[0-9a-f]+|[0-9A-F]+")
_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_PLAIN, _PADDED = "plain text", "digits with leading zeros"


def compare_id_forms(ctx: Context, ids: Sequence[str]) -> None:
    """Stop every party at once where one has hashed its ids and another has not, or not alike."""
    own = sorted(_forms(ids))
    theirs = {}
    if ctx.role == "guest":
        theirs = {host: ctx.link.receive(host, IdForms).forms for host in ctx.peers}
    else:
        ctx.link.send(ctx.hub, IdForms(forms=own))

    def compare() -> None:
        for host, forms in theirs.items():
            if (_PADDED in own) != (_PADDED in forms):
                keeper, other = (ctx.party, host) if _PADDED in own else (host, ctx.party)
                ctx.warn(
                    f"Some of {keeper}'s ids have leading zeros, and none of {other}'s. If a spreadsheet has "
                    "dropped them, those rows do not match: set 'id_pattern' to '0*([0-9]+)' at both."
                )
            if not _unpadded(forms) & _unpadded(own):
                raise InputError(
                    "different_ids",
                    f"{ctx.party}'s ids are {' or '.join(own)}, but {host}'s are {' or '.join(forms)}, so "
                    "none can match. Write them alike at both. They need no hashing: no party sees an id "
                    "that it does not have.",
                )

    ctx.agree(compare)


def _unpadded(forms: list[str]) -> set[str]:
    return {_PLAIN if form == _PADDED else form for form in forms}


def _forms(ids: Sequence[str]) -> set[str]:
    texts = id_texts(ids)
    telling = np.isin(pc.binary_length(texts), [_UUID_LENGTH, *_DIGEST_LENGTHS])
    telling |= np.asarray(pc.starts_with(texts, "0"))
    return {*map(_form, ids_at(ids, np.flatnonzero(telling)))} | (set() if telling.all() else {_PLAIN})


def _form(one: str) -> str:
    if len(one) == _UUID_LENGTH and _UUID.fullmatch(one):
        return f"{'upper' if one.isupper() else 'lower'}-case UUIDs"
    if len(one) not in _DIGEST_LENGTHS or not _HEX.fullmatch(one):
        return _PADDED if one[0] == "0" and one[1:].isdigit() else _PLAIN
    return f"hashes of {len(one)} {'upper' if one.isupper() else 'lower'}-case hex digits"


def intersect(ctx: Context, ids: Sequence[str]) -> Positions:
    """The ascending positions in `ids` of those that every party has. Of a repeated id, the first counts."""
    if count_repeats(ids):
        first: dict[str, int] = {}
        for position, one in enumerate(ids):
            first.setdefault(one, position)
        return np.fromiter(first.values(), np.int64)[intersect(ctx, list(first))]
    release_memory(len(ids))
    shared = _intersect(ctx, ids)
    release_memory(len(ids))
    return shared


def _intersect(ctx: Context, ids: Sequence[str]) -> Positions:
    meetings = _meet(ctx, len(ids))
    if ctx.role != "guest":
        meeting = meetings[ctx.hub]
        at_host = host_by_transfers if meeting.plan.by_transfers else host_by_curve
        return at_host(ctx.link, ctx.hub, meeting, ids)
    methods: list[GuestByCurve | GuestByTransfers] = []
    if hosts := {host: one for host, one in meetings.items() if not one.plan.by_transfers}:
        methods.append(GuestByCurve(ctx.link, hosts, ids))
    if hosts := {host: one for host, one in meetings.items() if one.plan.by_transfers}:
        methods.append(GuestByTransfers(ctx.link, hosts, ids))
    for method in methods:
        method.ask()
    shared = np.flatnonzero(np.all([method.held() for method in methods], axis=0))
    for method in methods:
        method.tell(shared)
    return shared


def _meet(ctx: Context, count: int) -> dict[str, Meeting]:
    """Nothing that is settled with one host depends on another."""
    if count > limits.INTERSECTED_IDS:
        problem = f"{ctx.party} has over {limits.INTERSECTED_IDS:,} ids to match. Use a part of its dataset."
        raise InputError("too_large", problem)
    job, attempt, meetings = ctx.link.session.job, ctx.link.session.attempt, {}
    own = {peer: IdCount(ids=count, link_mbps=ctx.compute.link_mbps, nonce=new_nonce()) for peer in ctx.peers}
    for peer, said in own.items():
        ctx.link.send(peer, said)
    for peer, said in own.items():
        both = {ctx.party: said, peer: ctx.link.receive(peer, IdCount)}
        guest, host = (ctx.party, peer) if ctx.role == "guest" else (peer, ctx.party)
        slowest = min((one.link_mbps for one in both.values() if one.link_mbps), default=None)
        meetings[peer] = Meeting(
            Plan(both[guest].ids, both[host].ids, slowest),
            Session(job, attempt, host, guest),
            public_seed(job, attempt, {party: one.nonce for party, one in both.items()}),
        )
    return meetings


def no_shared_rows(what: str) -> InputError:
    return InputError(
        "no_shared_rows",
        f"No id is in every party's {what}. Ids are compared as text, so leading zeros and letter case "
        "count. Check that 'id' names the same kind of identifier at every party.",
    )
