"""Scoring with a trained vertical model, given only a link and this party's part.

The guest opens a `GuestScorer` while each host opens a `HostScorer`. From then on, whenever the guest calls
`score`, each host calls its own with the same rows in the same order. How they agree on rows is the caller's
business. A row that cannot be scored fails that call, and leaves the scorers in step for the next.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray

from leveret_core.data.dataset import Rows
from leveret_core.data.predictions import prediction_frame
from leveret_core.errors import LeveretError, ProtocolError, UnreachableError
from leveret_core.jobs.events import Failure
from leveret_core.models.bundle import Bundle
from leveret_core.nn.arguments import blamed_on
from leveret_core.transport.link import Link
from leveret_core.vertical.design import GuestDesign, HostDesign
from leveret_core.vertical.guest_learner import LAYER
from leveret_core.vertical.holding import preprocessor_of
from leveret_core.vertical.host import NOISE_KEY, SHARE
from leveret_core.vertical.layer import GuestEnds, HostEnd
from leveret_core.vertical.loop import LEAST_SCORED_AT_ONCE
from leveret_core.vertical.messages import Declined, out_of_step
from leveret_core.vertical.networks import Bottom, GuestNetwork, as_tensor, device_named, finite, load_weights
from leveret_core.vertical.task import Task


class GuestScorer:
    """Ciphertexts are packed for calls of about `batch_rows` rows: few for latency, many for throughput.

    `preprocessor.inputs(dataset)` makes what `score` takes. A guest that brings labels only passes rows of
    no columns.
    """

    def __init__(
        self,
        link: Link,
        bundle: Bundle,
        *,
        batch_rows: int = 8,
        allowed_modules: Sequence[str] = (),
        device: str = "cpu",
        link_mbps: float | None = None,
    ) -> None:
        design = GuestDesign.of(bundle)
        self.preprocessor = preprocessor_of(bundle)
        self.task = Task.recorded(bundle.manifest)
        self._device, self._batch_rows = device_named(device), batch_rows
        self._network = GuestNetwork(design, allowed_modules)
        load_weights(self._network, bundle.tensors)
        self._network.to(self._device).eval()
        self._ends = GuestEnds(link, design.host_widths, design.cipher, link_mbps)
        for host, width in design.host_widths.items():
            if self._ends.widths[host] != width:
                raise out_of_step(host)
        self._ends.open({host: bundle.tensors[LAYER + host] for host in design.host_widths}, batch_rows)

    @torch.no_grad()
    def score(self, inputs: Rows, asked: NDArray[np.int64] | None = None) -> NDArray[np.float64]:
        """A row of answers for each row of `inputs`: a probability for each class, or a regression's value.

        Where ids repeat, the hosts score each once, and `asked` gives each input's place among their rows.
        """
        asked = np.arange(len(inputs)) if asked is None else asked
        answers = np.zeros((len(inputs), self.task.class_count or 1))
        failure = None
        for theirs in _batches(int(asked.max(initial=-1)) + 1, self._batch_rows):
            own = np.flatnonzero((asked >= theirs[0]) & (asked <= theirs[-1]))
            try:
                terms = self._ends.receive(len(theirs))[asked[own] - theirs[0]].to(self._device)
                with blamed_on("The guest's network", "it fails on these rows", private=True):
                    joined = self._network.own_term(as_tensor(inputs[own], self._device)) + terms
                    answers[own] = self._network.answers(self._network(joined))
            except (ProtocolError, UnreachableError):
                raise
            except LeveretError as error:
                failure = failure or error
        if failure:
            raise failure
        return answers

    def frame(self, ids: Sequence[str], matched: ArrayLike | None, answers: NDArray[Any]) -> pd.DataFrame:
        """The table that users get. `answers` has a row for each matched id."""
        task = self.task
        return prediction_frame(ids, matched, answers, task.classes, task.positive_index, task.threshold)


class HostScorer:
    """`preprocessor.inputs(dataset)` makes what `score` takes."""

    def __init__(
        self,
        link: Link,
        bundle: Bundle,
        *,
        allowed_modules: Sequence[str] = (),
        device: str = "cpu",
        link_mbps: float | None = None,
    ) -> None:
        design = HostDesign.of(bundle)
        self.preprocessor = preprocessor_of(bundle)
        self._link, self._guest, self._device = link, design.guest, device_named(device)
        self._noise_seed = (
            int.from_bytes(bundle.tensors[NOISE_KEY].tobytes()) if SHARE in bundle.tensors else 0
        )
        self._bottom = Bottom(design.bottom, allowed_modules)
        load_weights(self._bottom, bundle.tensors)
        self._bottom.to(self._device).eval()
        self._end = HostEnd(
            link, design.guest, design.cipher, design.width, bundle.tensors.get(SHARE), link_mbps
        )

    @torch.no_grad()
    def score(self, inputs: Rows) -> None:
        """Answer for these rows. If one fails, the guest hears of it and the same error is raised here."""
        failure = None
        for rows in _batches(len(inputs), self._end.batch_rows):
            try:
                with blamed_on("The host's bottom", "it fails on these rows", private=True):
                    a = finite(
                        self._bottom(as_tensor(inputs[rows], self._device)), "The host's bottom output"
                    )
                # The noise follows from this seed and the row, so asking again averages nothing out.
                self._end.send(a, np.random.default_rng(self._noise_seed), train=False)
            except UnreachableError:
                raise
            except LeveretError as error:
                self._link.send(self._guest, Declined(problem=Failure.of(error, self._link.session.party)))
                failure = failure or error
        if failure:
            raise failure


def _batches(rows: int, batch_rows: int) -> Iterator[NDArray[np.int64]]:
    size = max(batch_rows, LEAST_SCORED_AT_ONCE)
    return (np.arange(start, min(start + size, rows)) for start in range(0, rows, size))
