"""The messages of all vertical jobs, each with what its receiver learns. Hosts talk to the guest alone.

Each algorithm adds its own, and online scoring those by which it asks for rows, in serving.py.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from leveret_core import limits
from leveret_core.errors import LeveretError, ProtocolError
from leveret_core.jobs.events import Failure
from leveret_core.wire.messages import Message


class IdForms(Message, wire_name="IdForms"):
    """The guest learns whether the host's ids are hashes or UUIDs, and of which form, or start with 0."""

    forms: list[str] = Field(max_length=16)


class IdCount(Message, wire_name="IdCount"):
    """The receiver learns how many ids the sender has, and its `compute.link_mbps`."""

    ids: int = Field(ge=0, le=limits.INTERSECTED_IDS)
    link_mbps: PositiveFloat | None
    nonce: bytes


class BinBlock(Message, wire_name="BinBlock"):
    """The host learns nothing: these are the code words of the guest's bins, under pads."""

    bits: np.ndarray


class IdTags(Message, wire_name="IdTags"):
    """From all of these, the guest learns which of its ids this host has. They come sorted."""

    high: np.ndarray
    low: np.ndarray


class SharedCount(Message, wire_name="SharedCount"):
    """The host learns how many ids all parties have."""

    count: NonNegativeInt


class SharedDigests(Message, wire_name="SharedDigests"):
    """The host learns which of its ids all parties have. They come sorted."""

    high: np.ndarray
    low: np.ndarray


class Taken(Message, wire_name="Taken"):
    """The receiver learns that there is room for one more of its pieces."""


class Blinded(Message, wire_name="Blinded"):
    """The receiver learns nothing: these are the sender's ids under its secret, in a fresh random order."""

    points: np.ndarray


class Reblinded(Message, wire_name="Reblinded"):
    """The guest's points under the host's secret too: the guest learns which of its ids this host has."""

    points: np.ndarray


class Shared(Message, wire_name="Shared"):
    """The host learns which of its ids all parties have, as ascending places in its `Blinded`."""

    places: np.ndarray


class Declined(Message, wire_name="Declined"):
    """In place of an output while scoring: the guest learns that some row of the batch failed, and why."""

    problem: Failure


class Marked(Message, wire_name="Marked"):
    """The guest learns which shared rows are unlike the host's training rows, and which it cannot score.

    It also learns whether the host gives reasons.
    """

    marks: np.ndarray
    reasons: bool = False


class Pace(Message, wire_name="Pace"):
    """The host learns how many batches pass before the next offer of a checkpoint, so roughly their speed."""

    batches: PositiveInt


class Alone(Message, wire_name="Alone"):
    """The host learns whether the guest's baseline is done. If it is not, a checkpoint follows."""

    done: bool


class Spent(Message, wire_name="Spent"):
    """In a check: the guest learns how many bytes a host has sent, and the host how many all have."""

    size: NonNegativeInt


def unless_declined(message: Any) -> Any:
    if isinstance(message, Declined):
        raise LeveretError(message.problem.code, message.problem.message, message.problem.party)
    return message


def checked(array: NDArray[Any], dtype: type, shape: tuple[int, ...], sender: str) -> NDArray[Any]:
    if array.dtype != dtype or array.shape != shape:
        raise out_of_step(sender)
    return array


def out_of_step(sender: str) -> ProtocolError:
    return ProtocolError(
        "out_of_step",
        f"{sender} sent values that do not fit the rows that were due. Check that all parties run the same "
        "release, with parts of the same model.",
        sender,
    )
