"""Putting a question to a member's worker."""

from __future__ import annotations

import contextlib
import queue
import secrets
import time
from typing import Any

from leveret_core.errors import InputError, LeveretError, UnreachableError, suggestion
from leveret_core.jobs.control import Answer, Question
from leveret_core.site.file import Site
from leveret_core.site.keys import Card
from leveret_core.transport.bus import CONTROL, Address, Delivery
from leveret_core.transport.connect import connect


def member(site: Site, party: str) -> Card:
    if party not in site.members:
        hint = suggestion(party, site.members) or " Confirm a new member with `leveret members trust`."
        raise InputError("unknown_party", f"{site.party} knows no member '{party}'.{hint}")
    return site.members[party]


def ask(
    site: Site, party: str, topic: str, about: dict[str, Any] | None = None, seconds: float = 15.0
) -> dict[str, Any]:
    card = member(site, party)
    question = Question(
        to=party, asked_at=time.time(), id=secrets.token_hex(12), topic=topic, about=about or {}
    )
    deliveries: queue.SimpleQueue[Delivery] = queue.SimpleQueue()
    deadline = time.monotonic() + seconds
    with contextlib.closing(connect(site.broker_url, site.ca_file)) as bus, contextlib.suppress(queue.Empty):
        bus.open_mailbox(f"ask.{question.id}", deliveries.put)
        bus.send(Address(party, CONTROL), site.keys.sign(question).to_bytes())
        while True:
            sealed = deliveries.get(timeout=max(0.0, deadline - time.monotonic())).body
            try:
                answer = Answer.model_validate_json(site.keys.unseal_from(card, sealed))
            except (LeveretError, ValueError):
                continue
            if answer.id == question.id and answer.error:
                raise LeveretError(answer.error.code, answer.error.message, answer.error.party)
            if answer.id == question.id:
                return answer.content
    remedy = (
        f"Check that its worker runs, that it trusts {site.party}'s card, and that both clocks are right."
    )
    raise UnreachableError("party_silent", f"{party} did not answer within {seconds:g} s. {remedy}", party)


def ping(site: Site, party: str) -> dict[str, Any]:
    """The peer's name, release and clock."""
    return ask(site, party, "ping", seconds=5.0)
