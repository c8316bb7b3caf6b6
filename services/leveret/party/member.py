"""The seat of a party that was invited. It follows the lead's directives, within its own policy."""

from __future__ import annotations

from leveret.party.seat import Seat
from leveret_core.jobs.control import Directive, Ending, Status
from leveret_core.jobs.events import State


class Member(Seat):
    _wanted = False

    def hear(self, directive: Directive) -> None:
        if not self.is_news(self.job.guest, directive):
            return
        entry = self.entry
        if directive.ending:
            self.end(directive.ending)
            return
        self._wanted = directive.reserve
        if directive.attempt > entry.attempt or (
            directive.attempt == entry.attempt and not directive.running
        ):
            self.halt()
        if directive.attempt > entry.attempt and self.stage == "ready":
            if directive.running and (directive.resume is None or directive.resume in self.marks()):
                self.start(directive.attempt, directive.resume)
            else:
                entry.attempt = directive.attempt
                self.save()

    def give_up(self, ending: Ending) -> None:
        """The lead makes this, or a reason that reached it sooner, the one that all parties report."""
        self.halt()
        self.entry.verdict, self.entry.has_slot = self.entry.verdict or ending, False
        self.office.slots.discard(self.entry.id)
        self.save()

    def tick(self) -> None:
        self.watch()
        absence = self.absence([self.job.guest])
        if self.entry.ending:
            return
        if self._wanted:
            self.reserve()
        entry, stage = self.entry, self.stage
        state: State = "running" if entry.attempt else "queued"
        self.publish("awaiting_approval" if stage == "awaiting_approval" else state, absence or self.waiting)
        self.say(
            Status(
                to=self.job.guest,
                job=entry.id,
                digest=self.order.digest,
                stage=stage,
                attempt=entry.attempt,
                busy=self._wanted and stage == "accepted",
                marks=self.marks() if stage == "ready" else [],
                verdict=entry.verdict,
            )
        )
