"""A simulated site around the real driver: a journal and checkpoints in memory, and a worker that can die."""

import contextlib
import itertools
from functools import partial

from leveret.party.driver import Driver
from leveret.party.life import actions, events
from leveret_core.errors import DiskFullError, LeveretError, UnreachableError
from leveret_core.site.journal_entry import Entry
from leveret_core.site.policy import refusal


class Killed(BaseException):
    pass


class Violation(BaseException):
    """No `Exception`, which the driver would take for a fault of the site."""


def require(holds, invariant):
    if not holds:
        raise Violation(invariant)


class Party:
    """The driver's `World`."""

    def __init__(self, name, world, slots):
        self.name, self.world, self.slots = name, world, slots
        self.journal, self.driver = {}, Driver(name, self)
        self.connected_since, self.disk_full = 0.0, False
        self.traps = []
        """Each is an action's type, how many of them pass first, and what then happens just before one."""
        self._serials = itertools.count(1)

    def kill(self, seconds):
        if self.driver:
            self.driver = None
            for job in self.world.jobs.values():
                job.processes.pop(self.name, None)
            self.world.later(seconds, self._restart)

    def _restart(self):
        self.driver, self.connected_since = Driver(self.name, self), self.world.now
        for job, entry in self.journal.items():
            if not entry.ending:
                written = Entry.model_validate_json(entry.model_dump_json())
                self.driver.take_up(written, self._marks(job), self.world.now)

    def call(self, act):
        """Whether the worker lived through `act(driver)`."""
        if self.driver:
            with contextlib.suppress(Killed):
                act(self.driver)
        return self.driver is not None

    def tell(self, job, kind, *fields):
        return self.call(lambda driver: driver.handle(job, kind(self.world.now, *fields)))

    def tick(self):
        now = self.world.now
        self.call(lambda driver: driver.tick(events.Tick(now, now, self.connected_since, 20 / 3600)))

    def hear(self, sender, message):
        if self.connected_since is not None:
            self.call(lambda driver: driver.hear(sender, message, self.world.now, self.world.now))

    def entry(self, job):
        return self.journal.get(job)

    def perform(self, job_id, action):
        if self.traps:
            self._spring_traps(action)
        world, job = self.world, self.world.jobs[job_id]
        match action:
            case actions.Send(message=message):
                if self.connected_since is not None:
                    world.send(self.name, message.model_copy(update={"serial": next(self._serials)}))
            case actions.Consider():
                if self.name in job.refusers:
                    return events.Refused(world.now, refusal(self.name, "peers", "does not work with them"))
                return events.Accepted(world.now, self.name in job.approvers)
            case actions.Save(entry=entry):
                self._write(job, entry)
                holders = [each for each in self.journal.values() if each.has_slot and not each.ending]
                require(len(holders) <= self.slots or world.disk_filled, "slots are never exceeded")
            case actions.RecordEnd(entry=entry):
                if self.disk_full:
                    job.checkpoints[self.name].clear()
                    job.unrecorded.add(self.name)
                require(self.name not in job.processes, "a job that has ended leaves no process")
                self._write(job, entry)
            case actions.StartProcess():
                job.start(self, action.attempt, action.resume, action.absent)
                running = sum(self.name in each.processes for each in world.jobs.values())
                require(running <= self.slots or world.disk_filled, "slots are never exceeded")
            case actions.StopProcess():
                job.processes.pop(self.name, None)
                return events.ProcessStopped(world.now, self._marks(job_id))
            case actions.Admit():
                self._call_registry(job, lambda: None, events.Admitted, None)
            case actions.Register():
                require(self.journal[job_id].card == action.card, "the card is journalled before it is sent")
                self._call_registry(job, job.register, events.Registered)
            case actions.Log(error=error):
                require(error is None, f"the rules raise nothing: {error!r}")
        return None

    def _spring_traps(self, action):
        for trap in self.traps:
            if isinstance(action, trap[0]):
                trap[1] -= 1
                if trap[1] == -1:
                    trap[2]()
        if self.driver is None:
            raise Killed

    def _write(self, job, entry):
        if self.disk_full:
            raise DiskFullError(self.name)
        require(not job.ending_at(self), "a job that has ended stays so")
        self.journal[job.id] = entry

    def _marks(self, job):
        return tuple(sorted(self.world.jobs[job].checkpoints[self.name]))

    def _call_registry(self, job, change, *answer):
        """The call may arrive after its caller has died, and its answer may be lost."""
        world, caller = self.world, self.driver

        def arrive():
            tell = partial(self.tell, job.id) if self.driver is caller else lambda *_: None
            lost = not world.registry_away and change() is False
            if world.registry_away or world.loses():
                tell(events.RegistryFailed, UnreachableError("registry_unreachable", "It is away."))
            elif lost:
                tell(events.RegistryFailed, LeveretError("parts_lost", "A part is lost."))
            else:
                tell(*answer)

        world.later(world.delay(), arrive)
