"""One step in the making, with the moves that the lead and its members have in common."""

from __future__ import annotations

from typing import Any

from leveret.party.life.actions import Action, AskForSlot, Log, Publish, Save, Send, StartProcess, StopProcess
from leveret.party.life.state import JobState
from leveret_core.errors import LeveretError
from leveret_core.jobs.control import Directive, Ending, Status
from leveret_core.jobs.events import Failure, State
from leveret_core.site.journal_entry import Entry

HEARTBEAT_SECONDS = 1.0
CRASHES = 5
_EVENT_SECONDS = 0.5
_IDLE_EVENT_SECONDS = 20.0
_QUEUED_EVENT_SECONDS = 600.0


class Step:
    """The rules change `state`, which is a copy, and add to `actions`."""

    def __init__(self, state: JobState, now: float, repeats: bool) -> None:
        self.state, self.now = state.copy(), now
        self._repeats = repeats
        """Only a tick repeats what was said. If a message did, two slow parties would never fall silent."""
        self.actions: list[Action] = []

    @property
    def entry(self) -> Entry:
        return self.state.entry

    def do(self, action: Action) -> None:
        self.actions.append(action)

    def change(self, **fields: Any) -> None:
        """Change the entry. The journal gets the change with the next `save`."""
        self.state.entry = self.entry.model_copy(update=fields)

    def save(self, **fields: Any) -> None:
        self.change(**fields)
        self.do(Save(self.entry))

    def ask_for_slot(self) -> None:
        if self.state.stage == "accepted" and self.state.slot_wait == "none":
            self.state.slot_wait = "asked"
            self.do(AskForSlot())

    def start(self, attempt: int, resume: tuple[int, int] | None, absent: tuple[str, ...]) -> None:
        """The attempt's number is on disk before its process starts, so no number is ever used twice."""
        if resume != self.entry.resume:
            self.change(stalls=0, crashes=0)
        if self.entry.crashes >= CRASHES:
            message = (
                f"{self.state.party}'s process died {CRASHES} times without reaching another checkpoint. "
                "It may be out of memory: try a smaller batch or model."
            )
            self.give_up(self.ending_for(LeveretError("keeps_crashing", message)))
            return
        self.save(attempt=attempt, resume=resume, stalls=self.entry.stalls + 1)
        self.state.process = "running"
        self.do(StartProcess(self.state.order, attempt, resume, absent))

    def halt(self) -> None:
        if self.state.process in ("running", "done"):
            self.state.process = "stopping"
            self.do(StopProcess())

    def ending_for(self, error: LeveretError, state: State = "failed") -> Ending:
        """The error's detail stays at this site."""
        if error.detail:
            self.change(notes=self.entry.notes | {"error_detail": error.detail})
        return Ending(state=state, error=Failure.of(error, self.state.party))

    def give_up(self, ending: Ending) -> None:
        """A member leaves the end to the lead, so that all report the first reason that reached it.

        Once the lead has the card, the version may be registered, and so it is too late to give up. So it is
        once it has written down a success, of which members may have heard.
        """
        if not self.state.leads:
            self.halt()
            self.save(verdict=self.entry.verdict or ending, has_slot=False)
        elif self.entry.card is None:
            self.end(self.entry.verdict or ending)

    def end(self, ending: Ending) -> None:
        """The next step records the end, with the process gone and its last reports read."""
        self.change(ending=self.entry.ending or ending)
        self.state.process = "stopping"
        if StopProcess() not in self.actions:
            self.do(StopProcess())

    def wait_for(self, trouble: str) -> None:
        text = f"{self.state.party} waits up to {self.state.order.job.deadline_seconds:g} s. {trouble}"
        if text != self.state.trouble:
            self.do(Log(text))
        self.state.trouble = text

    def say(self, message: Directive | Status) -> None:
        """Send at once what is new, and repeat the rest as a heartbeat."""
        last, at = self.state.said.get(message.to, (None, 0.0))
        if message != last or (self._repeats and self.now - at > HEARTBEAT_SECONDS):
            self.state.said[message.to] = message, self.now
            self.do(Send(message))

    def publish(self, waiting: str | None, unapproved: bool = False) -> None:
        """Publish at once when the job's position changes, progress twice a second, and else now and then.

        The event of a job that has not begun is repeated seldom, since there may be a thousand such jobs.
        """
        state, entry = self.state, self.entry
        shown: State = "awaiting_approval" if unapproved else "running" if entry.attempt else "queued"
        position = shown, waiting or state.trouble, entry.attempt, state.process == "done"
        last_position, last_progress, at = state.published
        idle = _IDLE_EVENT_SECONDS if entry.has_slot else _QUEUED_EVENT_SECONDS
        pause = idle if entry.progress is last_progress else _EVENT_SECONDS
        if position != last_position or self.now - at > pause:
            if waiting and position != last_position:
                self.do(Log(waiting))
            state.published = position, entry.progress, self.now
            self.do(Publish(entry, shown, waiting or state.trouble))
