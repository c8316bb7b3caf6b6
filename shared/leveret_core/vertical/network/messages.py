"""The messages of a vertical network, each with what its receiver learns."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from leveret_core import limits
from leveret_core.wire.messages import Message


class Offer(Message, wire_name="Offer"):
    """The guest learns the host's width, or its count of bins, and the link speed that its site states."""

    width: int = Field(ge=1, le=limits.LAYER_OUTPUT_VALUES)
    link_mbps: PositiveFloat | None


class Terms(Message, wire_name="Terms"):
    """The host learns the layer's `Load` and link and, under encryption, the guest's keys and `[Wg]g`."""

    batch_rows: PositiveInt
    link_mbps: PositiveFloat | None
    opening: dict[str, Any] | None
    trains: bool = True
    steps: PositiveInt = 1
    layers: PositiveInt = 1


class HostKey(Message, wire_name="HostKey"):
    """The guest learns the host's public keys for this attempt."""

    opening: dict[str, Any]


class Output(Message, wire_name="Output"):
    """Without encryption: the guest learns `a`, the output of the host's bottom for each row."""

    values: np.ndarray


class Gradient(Message, wire_name="Gradient"):
    """Without encryption: the host learns the gradient of its output for each row, from decoys if any."""

    values: np.ndarray


class EncryptedOutput(Message, wire_name="EncryptedOutput"):
    """The guest learns `aW` for each row, with noise in the last place."""

    payload: dict[str, Any]


class Operands(Message, wire_name="Operands"):
    """The guest learns nothing: `a` and the host's share of `W` are under the host's key."""

    payload: dict[str, Any]


class NextShare(Message, wire_name="NextShare"):
    """The host learns nothing: the guest's share of `W` after this step is under the guest's key."""

    payload: dict[str, Any]


class EncryptedGradient(Message, wire_name="EncryptedGradient"):
    """The host learns what `Gradient` tells it, and a uniformly masked change to its share of `W`."""

    payload: dict[str, Any]


class EncryptedStep(Message, wire_name="EncryptedStep"):
    """A binned host learns nothing: `lr·d` is under the guest's key."""

    payload: dict[str, Any]


class MaskedChange(Message, wire_name="MaskedChange"):
    """The guest learns a uniformly masked change to its share of a binned host's `W`."""

    payload: dict[str, Any]


class Exposure(Message, wire_name="NetworkExposure"):
    """The guest learns a trained host's mean R², to two places, or how many inputs a binned one audits."""

    r2: float | None = Field(None, ge=0, le=1)
    columns: NonNegativeInt = 0


class Audit(Message, wire_name="NetworkAudit"):
    """A binned host learns nothing: `groups` follows from the passes made, and the rest is encrypted."""

    payload: dict[str, Any]
    groups: list[Annotated[int, Field(ge=1, le=limits.INTERACTIVE_WIDTH)]] = Field([], max_length=3)


class AuditReply(Message, wire_name="NetworkAuditReply"):
    """The guest learns uniform shares, and then the R² of up to three attacks, to about three places."""

    payload: dict[str, Any]


class Selected(Message, wire_name="Selected"):
    """The host learns which rows of the batch ranked high by their loss, under decoys the decoy's loss."""

    kept: np.ndarray


class EpochEnd(Message, wire_name="EpochEnd"):
    """The host learns whether the rows are scored now."""

    score: bool


class Decision(Message, wire_name="Decision"):
    """The host learns whether this epoch's model is the best so far, and whether training stops."""

    best: bool
    stop: bool
