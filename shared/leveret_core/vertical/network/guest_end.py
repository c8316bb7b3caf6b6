"""The guest's end of the interactive layer towards one host, in each of its forms."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from leveret_core.crypto.one_key_layer import OneKeyGuest
from leveret_core.crypto.shared_layer import GuestLayer, LayerSettings
from leveret_core.transport.link import Link
from leveret_core.vertical.messages import Declined, checked, unless_declined
from leveret_core.vertical.network.load import Load
from leveret_core.vertical.network.messages import (
    EncryptedGradient,
    EncryptedOutput,
    EncryptedStep,
    Gradient,
    HostKey,
    MaskedChange,
    NextShare,
    Operands,
    Output,
    Terms,
)


class ClearEnd:
    def __init__(self, link: Link, host: str, weights: NDArray[Any], gradient: bool) -> None:
        self._link, self._host, self._weights, self._gradient = link, host, torch.tensor(weights), gradient

    @property
    def weights(self) -> NDArray[Any]:
        return self._weights.numpy().copy()

    def receive(self, rows: int, train: bool, strict: bool) -> Tensor:
        values = unless_declined(self._link.receive(self._host, Output, Declined)).values
        self._a = torch.from_numpy(checked(values, np.float32, (rows, len(self._weights)), self._host))
        return self._a @ self._weights

    def send(self, d: Tensor, lr: float, rng: np.random.Generator) -> None:
        if self._gradient:
            self._link.send(self._host, Gradient(values=(d @ self._weights.T).numpy()))
        self._weights.addmm_(self._a.T, d, alpha=-lr)

    def cue(self, briefed: dict[str, Any], d: NDArray[np.float64]) -> dict[str, Any]:
        return {"values": d @ self._weights.numpy().T}


class EncryptedEnd:
    _kind = GuestLayer
    _briefed: dict[str, Any] | None = None

    def __init__(
        self, link: Link, host: str, settings: LayerSettings, share: NDArray[Any], load: Load
    ) -> None:
        self._link, self._host, self._layer = link, host, self._kind(settings, share)
        link.send(host, Terms(link_mbps=settings.link_mbps, opening=self._layer.opening(), **load._asdict()))
        self._layer.open(link.receive(host, HostKey).opening)

    @property
    def weights(self) -> NDArray[Any]:
        return self._layer.share

    def expect(self) -> None:
        self._link.send(self._host, NextShare(payload=self._layer.next_share()))
        self._layer.prepare()

    def receive(self, rows: int, train: bool, strict: bool) -> Tensor:
        if train:
            self._layer.take_operands(self._link.receive(self._host, Operands).payload, rows)
        payload = unless_declined(self._link.receive(self._host, EncryptedOutput, Declined)).payload
        return torch.from_numpy(self._layer.forward(payload, rows, strict)).float()

    def send(self, d: Tensor, lr: float, rng: np.random.Generator) -> None:
        self._link.send(self._host, EncryptedGradient(payload=self._layer.backward(d.numpy(), lr, rng)))

    def cue(self, briefed: dict[str, Any], d: NDArray[np.float64]) -> dict[str, Any]:
        if briefed is not self._briefed:
            self._layer.take_share(briefed.get("share"))
            self._briefed = briefed
        # The noise follows from the guest's secret share and the row, so repeats average nothing out.
        seed = int.from_bytes(hashlib.sha256(b"reasons" + self.weights.tobytes()).digest())
        return self._layer.gradient(d, np.random.default_rng(seed))


class OneKeyEnd(EncryptedEnd):
    """Towards a binned host, in training."""

    _kind = OneKeyGuest
    _layer: OneKeyGuest

    def expect(self) -> None:
        self._layer.prepare()

    def receive(self, rows: int, train: bool, strict: bool) -> Tensor:
        return super().receive(rows, False, strict)

    def send(self, d: Tensor, lr: float, rng: np.random.Generator) -> None:
        link, host = self._link, self._host
        link.send(host, EncryptedStep(payload=self._layer.step(d.numpy(), lr, rng)))
        change = link.receive(host, MaskedChange).payload
        link.send(host, NextShare(payload=self._layer.take_change(change, len(d))))
