"""Who takes part in an attempt. Each party checks the lead's list, and shares keys only with those alike."""

from __future__ import annotations

from collections.abc import Sequence

from leveret_core.errors import ProtocolError
from leveret_core.jobs.orders import Order


def terms_of(order: Order, absent: Sequence[str] = ()) -> str:
    """What an attempt's keys are bound to. Raises unless the job may go on without `absent`."""
    if not absent:
        return order.digest
    job, quorum = order.job, order.quorum
    if not (quorum and set(absent) <= set(job.hosts) and len(job.holders(absent)) >= quorum.min_clients):
        problem = f"{job.guest} asked to go on without {', '.join(absent)}, which the job does not allow."
        raise ProtocolError("too_few_clients", problem, job.guest)
    return f"{order.digest} without {' '.join(sorted(absent))}"


def peers_of(order: Order, party: str, absent: Sequence[str] = ()) -> list[str]:
    """The parties to which `party` has a link, in the job's order."""
    hub = order.job.hub
    return [name for name in order.job.roles if name not in (hub, *absent)] if party == hub else [hub]
