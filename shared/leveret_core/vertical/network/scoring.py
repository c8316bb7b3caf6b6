"""Scoring with a trained vertical network."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from leveret_core.crypto.layer_settings import MAGNITUDE
from leveret_core.data.dataset import Dataset, Rows
from leveret_core.errors import LeveretError, ProtocolError, UnreachableError
from leveret_core.jobs.events import Failure
from leveret_core.learning.links import Floats
from leveret_core.learning.reasons.listing import Numbers
from leveret_core.models.bundle import Bundle
from leveret_core.nn.arguments import blamed_on
from leveret_core.site.file import Compute
from leveret_core.site.policy import Policy
from leveret_core.transport.link import Link
from leveret_core.vertical.messages import Declined, out_of_step
from leveret_core.vertical.network.bins import Bins
from leveret_core.vertical.network.design import GuestDesign, HostDesign
from leveret_core.vertical.network.effects import GuestEffects, HostEffects
from leveret_core.vertical.network.guest_learner import LAYER
from leveret_core.vertical.network.host import NOISE_KEY, SHARE
from leveret_core.vertical.network.job import LEAST_SCORED_AT_ONCE
from leveret_core.vertical.network.layer import GuestEnds, HostEnd
from leveret_core.vertical.network.load import scoring_load
from leveret_core.vertical.network.networks import (
    Bottom,
    GuestNetwork,
    as_tensor,
    device_named,
    finite,
    load_weights,
)
from leveret_core.vertical.scorers import Effects, GuestScorer, HostScorer

_TRIED_AT_ONCE = 256
_LEAST_SLOPE = 1e-20


class NetworkGuestScorer(GuestScorer):
    def __init__(self, part: Bundle, policy: Policy, compute: Compute) -> None:
        super().__init__(part)
        self._design, self._tensors, self._mbps = GuestDesign.of(part), part.tensors, compute.link_mbps
        self._device, self._settings = device_named(compute.device), (policy, compute)
        self._network = GuestNetwork(self._design, policy.custom_modules)
        load_weights(self._network, part.tensors)
        self._network.to(self._device).eval()
        self._terms: dict[str, Tensor] = {}
        self._briefed: dict[str, dict[str, Any]] = {}

    def open(self, link: Link, batch_rows: int) -> None:
        widths, self._batch_rows = self._design.host_widths, batch_rows
        self._ends = GuestEnds(link, widths, self._design.cipher, self._mbps, self._design.binned)
        for host, width in widths.items():
            if self._ends.widths[host] != width:
                raise out_of_step(host)
        load = scoring_load(len(widths), batch_rows, link.session.attempt)
        self._ends.open({host: self._tensors[LAYER + host] for host in widths}, load)

    @torch.no_grad()
    def score(self, inputs: Rows, asked: NDArray[np.int64]) -> NDArray[np.float64]:
        answers = np.zeros((len(inputs), self.task.class_count or 1))
        failure, shape = None, (len(inputs), self._design.interactive.out_dim)
        self._terms = {host: torch.zeros(shape) for host in self._ends.widths}
        for theirs in _batches(int(asked.max(initial=-1)) + 1, self._batch_rows):
            own = np.flatnonzero((asked >= theirs[0]) & (asked <= theirs[-1]))
            try:
                terms, at = self._ends.receive(len(theirs), strict=False), asked[own] - theirs[0]
                lifted = self._network.lifted(self._ends.last_terms)
                for host, term in (self._ends.last_terms | lifted).items():
                    self._terms[host][own] = term.cpu()[at]
                answers[own] = self._answers(inputs[own], sum(lifted.values(), terms.to(self._device))[at])
            except (ProtocolError, UnreachableError):
                raise
            except LeveretError as error:
                failure = failure or error
        if failure:
            raise failure
        return answers

    def effects(self, rows: Dataset, inputs: Rows, at: Numbers, outputs: Numbers) -> Effects:
        with blamed_on("The guest's network", "it fails on these rows", private=True):
            return self._effects.of(inputs[at], {host: one[at] for host, one in self._terms.items()}, outputs)

    @cached_property
    def _effects(self) -> GuestEffects:
        return GuestEffects(self._part, self._network, self._device)

    def briefed(self, host: str, reply: dict[str, Any]) -> None:
        self._briefed[host] = reply

    def cue(self, host: str, effects: Effects) -> dict[str, Any]:
        return self._ends.cue(
            host, self._briefed[host], self._slopes(host, effects) / self.unit(host, effects)
        )

    def unit(self, host: str, effects: Effects) -> Floats | float:
        """A binned host gets only the gradient's direction. Its length would show more of the guest's row."""
        if host not in self._design.binned:
            return 1.0
        lengths = np.linalg.norm(self._slopes(host, effects), axis=1, keepdims=True)
        return np.where(lengths > _LEAST_SLOPE, lengths, 1.0)

    def _slopes(self, host: str, effects: Effects) -> Floats:
        assert effects.slopes is not None
        if host not in self._design.binned:
            return effects.slopes
        return np.asarray(effects.slopes @ self._network.lift(host).detach().cpu().numpy())

    def like(self, part: Bundle) -> GuestScorer:
        return NetworkGuestScorer(part, *self._settings)

    @torch.no_grad()
    def unaided(self, inputs: Rows) -> NDArray[np.float64]:
        found = (self._answers(inputs[rows], 0.0) for rows in _batches(len(inputs), _TRIED_AT_ONCE))
        return np.concatenate([np.zeros((0, self.task.class_count or 1)), *found])

    def _answers(self, rows: NDArray[Any], terms: Tensor | float) -> NDArray[np.float64]:
        with blamed_on("The guest's network", "it fails on these rows", private=True):
            joined = self._network.own_term(as_tensor(rows, self._device)) + terms
            output = self._network.unchecked(joined)
            answers = self._network.answers(output)
        answers[~torch.hstack([joined, output]).isfinite().all(dim=1).cpu().numpy()] = np.nan
        return answers


class NetworkHostScorer(HostScorer):
    def __init__(self, part: Bundle, policy: Policy, compute: Compute) -> None:
        super().__init__(part)
        self._design, self._mbps = HostDesign.of(part), compute.link_mbps
        self._share = part.tensors.get(SHARE)
        self._guest, self._device = self._design.guest, device_named(compute.device)
        self._noise_seed = 0 if self._share is None else int.from_bytes(part.tensors[NOISE_KEY].tobytes())
        self._bottom: Bottom | Bins
        if isinstance(self._design.bottom, str):
            self._bottom = Bins(part.tensors)
            self._effects = self._bottom.effects
        else:
            self._bottom = Bottom(self._design.bottom, policy.custom_modules)
            load_weights(self._bottom, part.tensors)
            self._effects = HostEffects(part, self._bottom, self._device).of
        self._bottom.to(self._device).eval()

    @torch.no_grad()
    def failing(self, inputs: Rows) -> NDArray[np.bool_]:
        limit = np.inf if self._share is None else MAGNITUDE
        batches = _batches(len(inputs), _TRIED_AT_ONCE)
        fitting = [(self._output(inputs[rows]).abs() < limit).all(dim=1).cpu().numpy() for rows in batches]
        return ~np.concatenate([np.zeros(0, bool), *fitting])

    def _output(self, rows: NDArray[Any]) -> Tensor:
        with blamed_on("The host's bottom", "it fails on these rows", private=True):
            output: Tensor = self._bottom(as_tensor(rows, self._device))
        return output

    def open(self, link: Link) -> None:
        design, self._link = self._design, link
        self._end = HostEnd(link, design.guest, design.cipher, design.width, self._share, self._mbps)

    @torch.no_grad()
    def score(self, inputs: Rows) -> None:
        failure = None
        for rows in _batches(len(inputs), self._end.batch_rows):
            try:
                a = finite(self._output(inputs[rows]), "The host's bottom output")
                # The noise follows from this seed and the row, so asking again averages nothing out.
                self._end.send(a, np.random.default_rng(self._noise_seed), train=False)
            except UnreachableError:
                raise
            except LeveretError as error:
                self._link.send(self._guest, Declined(problem=Failure.of(error, self._link.session.party)))
                failure = failure or error
        if failure:
            raise failure

    def briefed(self, briefing: dict[str, Any]) -> dict[str, Any]:
        return self._end.briefed()

    def effects(
        self, rows: Dataset, inputs: Rows, at: Numbers, outputs: Numbers, cue: dict[str, Any]
    ) -> Floats:
        slopes = self._end.slopes(cue, len(at))
        with blamed_on("The host's bottom", "it fails on these rows", private=True):
            return self._effects(inputs[at], slopes)


def _batches(rows: int, batch_rows: int) -> Iterator[NDArray[np.int64]]:
    size = max(batch_rows, LEAST_SCORED_AT_ONCE)
    return (np.arange(start, min(start + size, rows)) for start in range(0, rows, size))
