"""What a part of a vertical model records about its networks, with every size filled in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field

from leveret_core.crypto.layer_settings import LayerSettings
from leveret_core.learning.task import unlike_parent
from leveret_core.models.bundle import Bundle
from leveret_core.nn.definitions import Network
from leveret_core.plain import Settings, validate
from leveret_core.vertical.network.job import HeteroNNJob, Interactive
from leveret_core.vertical.network.label_unit import LabelUnit
from leveret_core.vertical.network.load import Load

_ONE_ROW = Load(1)


class Cipher(Settings):
    method: Literal["lattice", "paillier", "none"]
    key_length: int
    precision: int | None
    out_dim: int

    @classmethod
    def of(cls, job: HeteroNNJob) -> Self:
        asked = job.params.encrypt_param
        return cls(
            method=asked.method,
            key_length=asked.key_length,
            precision=job.params.floating_point_precision,
            out_dim=job.interactive.out_dim,
        )

    def narrowed(self, out_dim: int | None) -> Self:
        """That of a binned host with this `out_dim`, or the same for None."""
        return self.model_copy(update={"out_dim": out_dim or self.out_dim})

    def layer(
        self, width: int, load: Load = _ONE_ROW, link_mbps: float | None = None, gradient: bool = True
    ) -> LayerSettings | None:
        """The settings of the layer shared with a host of this width, or None without encryption.

        One without a `gradient` leaves half of its bound on leaks to the audit of its host's columns.
        """
        if self.method == "none":
            return None
        return LayerSettings(
            self.method,
            width,
            self.out_dim,
            key_length=self.key_length,
            precision=self.precision,
            link_mbps=link_mbps,
            gradient=gradient,
            **load._replace(layers=load.layers * (1 if gradient else 2))._asdict(),
        )


class _Design(Settings):
    version: Literal[1] = 1
    cipher: Cipher
    epochs: int = 0
    """How many epochs trained it, its parents' included."""

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        """The design that a part records."""
        return validate(cls, bundle.manifest.details.get("design"), "The model's part", "bad_model")


class HostDesign(_Design):
    guest: str
    bottom: Network | Literal["binned"]
    width: int


class GuestDesign(_Design):
    bottom: Network | None
    width: int | None
    host_widths: dict[str, int]
    interactive: Interactive
    top: Network
    loss: dict[str, Any]
    class_count: int | None
    confused: bool
    """Whether the top gives CoAE's codes, which a decoder turns back into classes."""
    label_unit: LabelUnit | None = None
    binned: dict[str, int] = Field({}, exclude_if=lambda given: not given)
    """The `out_dim` of each host that got no gradient."""

    def cipher_for(self, host: str) -> Cipher:
        return self.cipher.narrowed(self.binned.get(host))


def check_parent(
    theirs: Cipher, their_weights: Mapping[str, Any], own: Cipher, weights: Mapping[str, Any]
) -> None:
    """Refuse a warm start from a part whose weights or shares mean something else in this job."""
    if (theirs.method, theirs.precision) != (own.method, own.precision):
        raise unlike_parent("encrypt_param.method or floating_point_precision")
    before, now = ({name: tensor.shape for name, tensor in one.items()} for one in (their_weights, weights))
    if before != now or theirs.out_dim != own.out_dim:
        raise unlike_parent("their layers, their sizes, or the use of CoAE")
