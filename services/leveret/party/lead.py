"""The seat of the lead party, which invites the others, numbers the attempts and registers the model.

Slots are reserved in order of party name, so jobs that cross cannot deadlock. After any break the lead
has everyone halt and name their checkpoints, then starts the next attempt from the newest that all hold.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from leveret.party.office import Office
from leveret.party.seat import Seat
from leveret_core.errors import LeveretError, UnreachableError
from leveret_core.jobs.control import Directive, Ending, Status
from leveret_core.jobs.events import State
from leveret_core.jobs.manifest import ModelCard
from leveret_core.site.journal import Entry

STALLS = 25
_RETRY_SECONDS = 0.5


class Lead(Seat):
    def __init__(self, office: Office, entry: Entry) -> None:
        super().__init__(office, entry)
        self._others = [name for name in self.job.roles if name != office.party]
        self._statuses: dict[str, Status] = {}
        self._running = False
        self._asked_to_reserve: set[str] = set()
        self._not_before = 0.0
        self._errand: Future[Any] | None = None
        self._errand_failing_since: float | None = None

    def hear(self, sender: str, status: Status) -> None:
        if sender in self._others and self.is_news(sender, status):
            self._statuses[sender] = status
            if status.verdict and status.verdict.state in ("failed", "refused", "cancelled"):
                self.give_up(status.verdict)

    def give_up(self, ending: Ending) -> None:
        """Once all parts are stored and the version may be registered, it is too late for that."""
        if self.entry.card is None:
            self.end(ending)

    def end(self, ending: Ending) -> None:
        super().end(ending)
        # A party that misses this hears it in answer to its next status.
        for name in self._others:
            self.say(Directive(to=name, job=self.entry.id, digest=self.order.digest, ending=ending))

    def tick(self) -> None:
        entry = self.entry
        self.watch()
        if not entry.ending and not entry.admitted:
            self._ask_registry(self._admit, self._admitted)
        if entry.ending:
            return
        if not (entry.admitted and entry.approved):
            self.expect_no_one()
        if not entry.admitted:
            return
        if not entry.approved:
            self.publish("awaiting_approval", f"Waiting for approval by {self.office.party}.")
            return
        state: State = "running"
        waiting = None
        if entry.card is None and not (waiting := self.absence(self._others)) and not entry.ending:
            state, waiting = self._advance()
        elif not entry.attempt:
            state = "queued"
        if (card := entry.card) and not entry.ending:
            succeed = Ending(state="succeeded")
            self._ask_registry(lambda: self._register(card), lambda _: self.end(succeed))
        if not entry.ending:
            self.publish(state, waiting or self.waiting)
            for name in self._others:
                self.say(self._directive(name))

    def _directive(self, name: str) -> Directive:
        status = self._statuses.get(name)
        return Directive(
            to=name,
            job=self.entry.id,
            digest=self.order.digest,
            invitation=self.order if status is None or status.stage == "unknown" else None,
            reserve=name in self._asked_to_reserve,
            attempt=self.entry.attempt,
            running=self._running,
            resume=self.entry.resume,
        )

    def _advance(self) -> tuple[State, str | None]:
        """Take the next step that the parties' positions allow. Returns the job's state, and its wait."""
        entry, me = self.entry, self.office.party
        state: State = "running" if entry.attempt else "queued"
        stages = {name: "unknown" for name in self._others} | {n: s.stage for n, s in self._statuses.items()}
        here = {name: s.stage for name, s in self._statuses.items() if s.attempt == entry.attempt}
        if self._running:
            seated = set(stages.values()) <= {"ready", "running", "done"}
            if self.process is None or "ready" in here.values() or not seated:
                self._running = False
                self._not_before = time.monotonic() + min(0.25 * (entry.stalls - 1), 5)
                self.halt()
            elif self.done and all(here.get(name) == "done" for name in self._others):
                self._conclude()
            return state, None
        if undecided := [name for name, stage in stages.items() if stage == "awaiting_approval"]:
            return "awaiting_approval", f"Waiting for approval by {', '.join(undecided)}."
        if "unknown" in stages.values():
            return state, None
        for name in sorted(self.job.roles):
            self._asked_to_reserve.add(name)
            if not (self.reserve() if name == me else stages[name] != "accepted"):
                busy = name == me or self._statuses[name].busy
                return state, f"Waiting for a free slot at {name}." if busy else None
        if all(here.get(name) == "ready" for name in self._others) and time.monotonic() >= self._not_before:
            self._start_next()
            return "running", None
        return state, None

    def _start_next(self) -> None:
        common = set(self.marks()).intersection(*(status.marks for status in self._statuses.values()))
        resume = max(common, default=None)
        if resume == self.entry.resume and self.entry.stalls >= STALLS:
            message = (
                f"{STALLS} attempts in a row broke before another checkpoint. "
                "Run `leveret doctor` at each site, and check the workers' logs."
            )
            self.fail(LeveretError("keeps_breaking", message))
        else:
            self.start(self.entry.attempt + 1, resume)
            self._running = True

    def _conclude(self) -> None:
        if self.card is None:
            self.end(Ending(state="succeeded"))
        else:
            self.entry.card = self.card
            self.save()

    def _register(self, card: ModelCard) -> None:
        self.office.registry.put_card(self.entry.id, card)
        summary = self.office.registry.job(self.entry.id)
        if not (summary and summary["model"]):
            raise LeveretError(
                "parts_lost", "The registry has lost a part of the model. Submit the job again."
            )

    def _admit(self) -> str | None:
        """Claim the model's name, and pin the version that the job builds on."""
        registry, order = self.office.registry, self.order
        ref = order.request.model if order.scores else self.job.warm_start
        pinned = registry.version(ref)["model"] if ref else None
        if order.kind == "train":
            registry.claim(self.job.name)
        return pinned

    def _admitted(self, model: str | None) -> None:
        self.order = self.entry.order = self.order.pinned(model)
        self.entry.admitted = True
        self.save()

    def _ask_registry(self, call: Callable[[], Any], then: Callable[[Any], None]) -> None:
        """Run `call` aside, so that heartbeats go on, and again while the registry is away."""
        errand, now = self._errand, time.monotonic()
        if errand is None and now >= self._not_before:
            self._errand = _aside(call, self.office.wake.set)
        if errand is None or not errand.done():
            return
        self._errand = None
        try:
            result = errand.result()
        except LeveretError as error:
            since = self._errand_failing_since = self._errand_failing_since or now
            if isinstance(error, UnreachableError) and now - since < self.job.deadline_seconds:
                self._not_before = now + _RETRY_SECONDS
                self.wait_for(error.message)
            else:
                self.entry.card = None
                self.fail(error, "failed" if self.entry.admitted or error.exit_status == 3 else "refused")
        else:
            self._errand_failing_since = self.waiting = None
            then(result)


def _aside(call: Callable[[], Any], wake: Callable[[], None]) -> Future[Any]:
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)
        wake()

    threading.Thread(target=run, daemon=True).start()
    return future
