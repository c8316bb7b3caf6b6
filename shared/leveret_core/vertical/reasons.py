"""Reasons for the rows that the parties have just scored.

Each party ranks its own columns. A host names its strongest three, and a private comparison places them
among the guest's, so no party sends the size of an effect. Between two of the guest's, several hosts' reasons
take turns, in the order of those hosts' whole effects. A host that gives none counts as one column, `*`.

    guest to host   Briefing, before the first query
    host to guest   Briefed, and the two open oblivious transfers
    guest to host   Query
    host to guest   Ranked, or Declined
    guest to host   Explained, in a batch job, after the last query about the rows just scored
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from leveret_core import limits
from leveret_core.crypto import comparison
from leveret_core.crypto.transfers import Chooser
from leveret_core.data.dataset import Dataset, Rows
from leveret_core.errors import LeveretError, ProtocolError
from leveret_core.jobs.events import Failure
from leveret_core.learning.links import Floats
from leveret_core.learning.reasons.listing import Numbers, Texts, explained_outputs, reason_names, strongest
from leveret_core.site.policy import Policy
from leveret_core.site.reason_log import ReasonLog
from leveret_core.transport.link import Link
from leveret_core.vertical.messages import Declined, checked, out_of_step, unless_declined
from leveret_core.vertical.scorers import Effects, GuestScorer, HostScorer
from leveret_core.vertical.transfers import open_choosers, open_sender
from leveret_core.wire.messages import Message

ALL_COLUMNS = "*"
UNEXPLAINED = "unexplained"

_ROWS_AT_ONCE = 1024


class Briefing(Message, wire_name="ReasonsBriefing"):
    """For trees, the host learns the model averaged over all other parties' columns. Otherwise nothing."""

    payload: dict[str, Any]


class Briefed(Message, wire_name="ReasonsBriefed"):
    """The guest learns nothing: for a network this is the host's share of `W`, under the host's key."""

    payload: dict[str, Any]


class Query(Message, wire_name="ReasonsQuery"):
    """The host learns which rows are explained and, of more than two classes, each one's predicted class.

    For a network, `cue` gives it the margin's gradient at its output, of which a binned host gets the
    direction alone. The transfers tell it nothing.
    """

    rows: np.ndarray
    outputs: np.ndarray
    count: int = Field(ge=1, le=limits.REASONS)
    cue: dict[str, Any]
    transfers: np.ndarray


class Ranked(Message, wire_name="ReasonsRanked"):
    """The guest learns each granted row's strongest columns, and their places among its own effects."""

    granted: np.ndarray
    names: list[str]
    places: np.ndarray
    comparisons: np.ndarray


class Explained(Message, wire_name="ReasonsExplained"):
    """The host learns that no more queries follow about these rows."""


class GuestReasons:
    """A row's reasons are numbers of `texts`: the hosts that gave none, and then its list."""

    def __init__(
        self, scorer: GuestScorer, party: str, link: Link | None, texts: Texts | None = None
    ) -> None:
        self._scorer, self._party, self._link, self.texts = scorer, party, link, texts or Texts()
        self._choosers: dict[str, Chooser] = {}

    def of(
        self,
        rows: Dataset,
        inputs: Rows,
        answers: Floats,
        asked: Numbers,
        wanted: NDArray[np.bool_],
        count: int,
        willing: Collection[str],
    ) -> Numbers:
        """For the `wanted` among the rows of the last call of `score`, given its arguments and answers."""
        found, places = np.zeros((len(inputs), 1 + count), np.int64), np.flatnonzero(wanted)
        for at in (places[start : start + _ROWS_AT_ONCE] for start in range(0, len(places), _ROWS_AT_ONCE)):
            outputs = explained_outputs(answers[at])
            effects = self._scorer.effects(rows, inputs, at, outputs)
            found[at] = self._listed(effects, asked[at], outputs, count, willing)
        return found

    def added(
        self, frame: pd.DataFrame, rows: Dataset, found: Numbers, wanted: NDArray[np.bool_]
    ) -> pd.DataFrame:
        """`frame` with the reasons `found` for its `rows`, and the guest's own where it gave the fallback."""
        count = found.shape[1] - 1
        if (left := wanted & (frame["status"] == "fallback").to_numpy()).any():
            own = self._scorer.own
            inputs, review = own.prepare(rows.take(left))
            every = np.ones(len(inputs), bool)
            found[left] = GuestReasons(own, self._party, None, self.texts).of(
                review.rows, inputs, own.unaided(inputs), np.arange(len(inputs)), every, count, ()
            )
        return self.texts.added(frame, [UNEXPLAINED, *reason_names(count)], found)

    def _listed(
        self, effects: Effects, asked: Numbers, outputs: Numbers, count: int, willing: Collection[str]
    ) -> Numbers:
        columns, sizes = strongest(effects.own, count)
        names = [column.name for column in self._scorer.preprocessor.columns] or [ALL_COLUMNS]
        asking = {
            host: self._ask(host, effects, asked, outputs, sizes) for host in effects.hosts if host in willing
        }
        replies = {host: self._reply(host) for host in asking}  # All are read before any raises.
        # A reason's key: the guest's reasons before it, its rank at a host, and that host's place.
        listed = [self.texts.of((f"{self._party}:{name}" for name in names), columns)]
        keys = [np.broadcast_to(np.arange(count) + 0.9, columns.shape)]
        standing = np.argsort(np.argsort([-total for total in effects.hosts.values()], axis=0), axis=0)
        silent = {}
        for place, (host, total) in zip(standing, effects.hosts.items(), strict=True):
            granted, theirs, before = self._read(host, asking.get(host), replies.get(host), len(asked))
            silent[host] = ~granted
            theirs[~granted, 0] = self.texts.of([f"{host}:{ALL_COLUMNS}"], (total[~granted] > 0) - 1)
            before[~granted, 0] = (sizes >= total[:, None]).sum(axis=1)[~granted]
            listed.append(theirs)
            keys.append(before + (np.arange(limits.HOST_REASONS) + place[:, None] / len(standing)) / 10)
        every = np.hstack(listed)
        order = np.argsort(np.where(every > 0, np.hstack(keys), np.inf), axis=1)[:, :count]
        return np.column_stack([self._named(silent, len(asked)), np.take_along_axis(every, order, axis=1)])

    def _named(self, silent: Mapping[str, NDArray[np.bool_]], rows: int) -> Numbers:
        if not any(mask.any() for mask in silent.values()):
            return np.zeros(rows, np.int64)
        kinds, places = np.unique(np.column_stack([*silent.values()]), axis=0, return_inverse=True)
        return self.texts.of(("; ".join(np.array([*silent])[kind]) for kind in kinds), places.ravel())

    def _ask(
        self, host: str, effects: Effects, asked: Numbers, outputs: Numbers, sizes: Floats
    ) -> comparison.Asking:
        link = self._link
        assert link is not None
        if host not in self._choosers:
            link.send(host, Briefing(payload=self._scorer.briefing(host)))
            self._scorer.briefed(host, link.receive(host, Briefed).payload)
            self._choosers |= open_choosers(link, [host])
        sizes = sizes / self._scorer.unit(host, effects)
        asking, cue = comparison.Asking(self._choosers[host], sizes, host), self._scorer.cue(host, effects)
        rows = asked.astype(np.int64)
        link.send(
            host, Query(rows=rows, outputs=outputs, count=sizes.shape[1], cue=cue, transfers=asking.message)
        )
        return asking

    def _reply(self, host: str) -> Message:
        assert self._link is not None
        return self._link.receive(host, Ranked, Declined)

    def _read(
        self, host: str, asking: comparison.Asking | None, reply: Message | None, rows: int
    ) -> tuple[NDArray[np.bool_], Numbers, Numbers]:
        """Which rows the host explains, its reasons, and how many of the guest's come before each."""
        shape = rows, limits.HOST_REASONS
        if asking is None:
            return np.zeros(rows, bool), np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        told: Ranked = unless_declined(reply)
        places = checked(told.places, np.int64, shape, host)
        if ((places < -1) | (places >= len(told.names))).any():
            raise out_of_step(host)
        before = (~asking.larger(told.comparisons, limits.HOST_REASONS)).sum(axis=1)
        theirs = self.texts.of((f"{host}:{name}" for name in told.names), places)
        return checked(told.granted, np.bool_, shape[:1], host), theirs, before


class HostReasons:
    """`policy` gives the site's as it is now."""

    def __init__(
        self, scorer: HostScorer, link: Link, guest: str, policy: Callable[[], Policy], log: ReasonLog
    ) -> None:
        self._scorer, self._link, self._guest, self._policy, self._log = scorer, link, guest, policy, log
        self._names, self._briefed = [column.name for column in scorer.preprocessor.columns], False

    @property
    def willing(self) -> bool:
        """Images and text have no columns to name."""
        return self._policy().allow_reasons and bool(self._names)

    def answer_all(self, rows: Dataset, inputs: Rows) -> None:
        while not isinstance(told := self._link.receive(self._guest, Briefing, Query, Explained), Explained):
            self.answer(told, rows, inputs)

    def answer(self, told: Message, rows: Dataset, inputs: Rows) -> None:
        """`rows` are those of the last call of `score`, and `inputs` its argument.

        If they cannot be explained or counted, the guest hears of it and the same error is raised here.
        """
        link, guest = self._link, self._guest
        if isinstance(told, Briefing):
            link.send(guest, Briefed(payload=self._scorer.briefed(told.payload)))
            self._sender, self._briefed = open_sender(link, guest), True
            return
        assert isinstance(told, Query)
        at, outputs = (checked(one, np.int64, (told.rows.size,), guest) for one in (told.rows, told.outputs))
        if not (self._briefed and 0 < len(at) <= _ROWS_AT_ONCE and 0 <= at.min() <= at.max() < len(inputs)):
            raise out_of_step(guest)
        policy = self._policy()
        try:
            effects = self._scorer.effects(rows, inputs, at, outputs, told.cue)
            granted = self._log.grant(policy, [rows.ids[row] for row in at.tolist()])
        except ProtocolError:
            raise
        except LeveretError as error:
            comparison.decline(self._sender, told.transfers, told.count, len(at))
            link.send(guest, Declined(problem=Failure.of(error, link.session.party)))
            raise
        columns, sizes = strongest(np.where(granted[:, None], effects, 0), limits.HOST_REASONS)
        columns[:, told.count :], sizes[:, told.count :] = -1, 0
        used, shown = np.unique(columns[columns >= 0]), list(policy.shown_names(self._names).values())
        ranked = Ranked(
            granted=granted,
            names=[shown[column] for column in used],
            places=np.where(columns < 0, -1, used.searchsorted(columns)),
            comparisons=comparison.answer(self._sender, told.transfers, told.count, sizes),
        )
        link.send(guest, ranked)
