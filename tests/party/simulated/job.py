"""A simulated job: its processes, which write checkpoints as `Context` does, and what must hold of it."""

from collections import Counter
from dataclasses import dataclass

from leveret.party import reports
from leveret.party.life import events
from leveret.party.life.step import CRASHES
from leveret_core.jobs.events import Failure
from leveret_core.jobs.manifest import ModelCard, Privacy
from tests.party.simulated.party import require

LAST_CHECKPOINT = 3
CARD = ModelCard(algorithm="hetero_nn", task="binary", parts=[], privacy=Privacy(encryption="none"))


@dataclass
class Process:
    attempt: int
    confirmed: tuple | None
    done: bool = False


class Job:
    def __init__(self, order, world):
        self.order, self.id, self.world = order, order.id, world
        self.parties = [world.parties[name] for name in order.job.roles]
        self.lead = world.parties[order.job.guest]
        self.processes, self.checkpoints = {}, {name: set() for name in order.job.roles}
        self.refusers, self.approvers, self.approved = set(), set(), set()
        self.causes = set()
        """The codes with which the schedule has given this job a reason to fail."""
        self.mishaps = []
        """For each attempt in turn: the party that it befalls, after which checkpoint, and what it does."""
        self.unrecorded = set()
        """The parties that ended it while their disks were full, and so may forget that they did."""
        self.cancelled_in_time = self.registered = self._parts_lost = False
        self._started, self._resumes, self._stored, self._crashes = set(), {}, set(), Counter()

    def start(self, party, attempt, resume, absent):
        name = party.name
        require(not absent, "only a job with min_clients goes on without a party")
        require(name not in self.processes, "a party runs one process for a job")
        require((name, attempt) not in self._started, "no attempt number is run twice")
        require(party.journal[self.id].attempt == attempt, "an attempt is journalled before it starts")
        require(not self.refusers and self.approvers <= self.approved, "nothing runs without all consents")
        require(self._resumes.setdefault(attempt, resume) == resume, "all resume from the same checkpoint")
        require(resume is None or resume in self.checkpoints[name], "a party holds what it resumes from")
        if party is self.lead and not self.unrecorded:
            require(not self.processes, "an attempt starts only when the last has stopped everywhere")
            require(resume == self._newest_common(), "attempts resume from the newest checkpoint of all")
        self._started.add((name, attempt))
        self.processes[name] = Process(attempt, resume)

    def work(self):
        """A process that has lost a peer hangs, so it is up to the workers to notice."""
        processes = list(self.processes.values())
        if len(processes) < len(self.parties) or len({each.attempt for each in processes}) > 1:
            return
        attempt, confirmed = processes[0].attempt, processes[0].confirmed
        step = confirmed[0] if confirmed else 0
        some = [party for party in self.parties if self.world.random.random() < 0.8 and not party.disk_full]
        if self.mishaps and step >= self.mishaps[0][1]:
            party, _, befall = self.mishaps.pop(0)
            befall(self, party)
        elif step < LAST_CHECKPOINT:
            mark = step + 1, attempt
            for party in some:
                self.checkpoints[party.name] = {confirmed, mark} - {None}
            if self._newest_common() == mark:
                for process in processes:
                    process.confirmed = mark
        elif not self.world.registry_away:
            for party in some:
                self._finish(party)

    def _finish(self, party):
        if (process := self.processes.get(party.name)) and not process.done:
            process.done = True
            self._stored.add(party.name)
            has_card = party is self.lead and self.order.kind == "train"
            self._report(party, reports.Done(card=CARD if has_card else None))

    def crash(self, party):
        if process := self.processes.pop(party.name, None):
            self._crashes[party.name, self._resumes[process.attempt]] += 1
            party.tell(self.id, events.ProcessDied)

    def break_link(self, party):
        self._report(party, reports.Broken(trouble="A message was lost."))

    def meet_bad_data(self, party):
        self.causes.add("bad_cell")
        self._report(party, reports.Failed(failure=Failure(code="bad_cell", party=party.name, message="")))

    def _report(self, party, report):
        if party.name in self.processes:
            party.tell(self.id, events.ProcessReported, report)

    def lose_parts(self):
        """As a restore of the registry does."""
        if self.order.kind == "train" and not self.registered and self._stored:
            self._stored.clear()
            self._parts_lost = True

    def register(self):
        if self._parts_lost and len(self._stored) < len(self.parties):
            return False
        require(len(self._stored) == len(self.parties), "a version is registered only with all its parts")
        self.registered = True
        return True

    def _newest_common(self):
        return max(set.intersection(*self.checkpoints.values()), default=None)

    def ending_at(self, party):
        return party.journal[self.id].ending if self.id in party.journal else None

    def check_outcome(self):
        ending = self.ending_at(self.lead)
        code = ending.error and ending.error.code
        if code == "keeps_crashing":
            deaths = self._crashes[ending.error.party, self._newest_common()]
            require(deaths >= CRASHES or self.unrecorded, "a job is not failed for crashes that it got past")
        else:
            require(code is None or code in self.causes | self.world.causes, f"{code} has a cause")
        if self.order.kind == "train" and code != "registry_unreachable":
            require(self.registered == (code is None), "a job has a version if, and only if, it succeeded")
        require(code or len(self._stored) == len(self.parties), "a job succeeds only when all are done")
        require(code or not self.cancelled_in_time or self.unrecorded, "a cancel ends the job")
        for party in self.parties:
            if (own := self.ending_at(party)) and own != ending:
                require(own.error and self._may_differ(party, own, ending), "all parties end alike")

    def _may_differ(self, party, own, leads):
        """A member ends a job alone if it turns it down, cannot write, or waits past the deadline."""
        alone = party.name in self.refusers or "party_lost" in self.world.causes
        full_disk = (own.error.code, own.error.party) == ("disk_full", party.name)
        return alone or full_disk or (leads.error and self.lead.name in self.unrecorded)
