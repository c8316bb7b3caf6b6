"""Three parties and a few jobs on a simulated clock, with every fault drawn from one seed."""

import heapq
import itertools
import random
from functools import cache, partial

from leveret.party.life import actions, events
from leveret_core.jobs.orders import Order, Request
from tests.party.simulated.job import LAST_CHECKPOINT, Job
from tests.party.simulated.party import Party, require
from tests.support.jobs import vertical

NAMES = ("bank", "bureau", "north")
STORM_SECONDS = 6
"""Faults begin within this time."""
DEADLINE_SECONDS = 14
"""Longer than any silence that the storm causes. Only `_stay_away` outlasts it."""
_TICK_SECONDS = 0.4
_PATIENCE_SECONDS = 200
_TRAPPED = (actions.Save, actions.Send, actions.StartProcess, actions.Register, actions.RecordEnd)


@cache
def order_of(job_id, kind, guest, *hosts):
    job = vertical(guest=guest, host=hosts[0]) | {"deadline_seconds": DEADLINE_SECONDS}
    job["parties"] |= dict.fromkeys(hosts, job["parties"][hosts[0]])
    return Order(request=Request(id=job_id, kind=kind, job=job), submitter=guest, created_at=0)


class Schedule:
    names = NAMES

    def __init__(self, seed):
        self.random = draw = random.Random(seed)
        self.now, self.registry_away, self.causes = 0.0, False, set()
        self._agenda, self._order = [], itertools.count()
        self._loss, self._lateness = draw.choice((0, 0.1, 0.3)), draw.choice((0, 0.1, 0.3))
        self.parties = {name: Party(name, self, slots=draw.choice((1, 1, 2))) for name in self.names}
        self.jobs = {}
        for number in range(draw.randint(1, 3)):
            self._add_job(f"job-{number}")
        faults = [
            self._kill,
            self._kill,
            self._hurt,
            self._hurt,
            self._cut,
            self._lose_registry,
            self._cancel,
        ]
        for fault in draw.choices(faults, k=draw.randint(0, 5)):
            self.later(draw.uniform(0, STORM_SECONDS), partial(fault, self._anyone()))
        for _ in range(draw.randint(0, 2)):
            party, fault = self._anyone(), draw.choice((self._kill, self._kill, self._fill_disk))
            party.traps.append([draw.choice(_TRAPPED), draw.choice((0, 0, 1, 3, 6)), partial(fault, party)])
        if draw.random() < 0.2:
            party = self._anyone()
            party.traps.append([actions.Register, 0, partial(self.later, 0, partial(self._cancel, party))])
        if draw.random() < 0.1:
            moment = draw.uniform(0, STORM_SECONDS / 2)
            for party in self.parties.values():
                self.later(moment, partial(self._cancel, party))
        if draw.random() < 0.2:
            self._anyone().traps.append([actions.Register, 0, self._restore_registry])
        if draw.random() < 0.06:
            self.later(draw.uniform(0, STORM_SECONDS), self._stay_away)

    def run(self):
        self._tick()
        while self._agenda:
            self.now, _, happen = heapq.heappop(self._agenda)
            require(self.now < _PATIENCE_SECONDS, "every job ends once the faults stop")
            happen()
        for job in self.jobs.values():
            job.check_outcome()
        return self

    def later(self, seconds, happen):
        heapq.heappush(self._agenda, (self.now + seconds, next(self._order), happen))

    def loses(self):
        return self.now < STORM_SECONDS and self.random.random() < self._loss

    def delay(self):
        late = self.now < STORM_SECONDS and self.random.random() < self._lateness
        return self.random.uniform(0, 4 if late else 0.05)

    def send(self, sender, message):
        hear = partial(self.parties[message.to].hear, sender, message)
        if not self.loses():
            self.later(self.delay(), hear)
        if self.random.random() < self._lateness / 2:
            self.later(self.random.uniform(0, 4), hear)

    @property
    def disk_filled(self):
        """A job whose end could not be written holds its slot again after a restart, until it hears of it."""
        return any(job.unrecorded for job in self.jobs.values())

    def _tick(self):
        for party in self.parties.values():
            party.tick()
        for job in self.jobs.values():
            job.work()
        if self._agenda or any(party.driver is None or party.driver.jobs for party in self.parties.values()):
            self.later(_TICK_SECONDS, self._tick)

    def _anyone(self):
        return self.parties[self.random.choice(self.names)]

    def _add_job(self, job_id):
        draw = self.random
        names = draw.sample(NAMES, draw.randint(2, 3))
        job = self.jobs[job_id] = Job(order_of(job_id, draw.choice(("train", "check")), *names), self)
        self.later(draw.uniform(0, 1), partial(self._submit, job))
        party, lot = draw.choice(job.parties), draw.random()
        if lot < 0.04:
            job.refusers.add(party.name)
            job.causes.add("policy")
        elif lot < 0.2:
            job.approvers.add(party.name)
            verb = draw.choice(("approve",) * 6 + ("reject", "ignore"))
            job.causes |= set() if verb == "approve" else {"policy"}
            self.later(draw.uniform(0, 3), partial(self._decide, job, party, verb))
        elif lot < 0.24:
            job.mishaps = [(party, draw.randint(0, LAST_CHECKPOINT), Job.meet_bad_data)]
        elif lot < 0.32:
            steps = sorted(draw.choices((0, 0, 0, 0, 1), k=draw.randint(4, 6)))
            job.mishaps = [(party, step, Job.crash) for step in steps]
        elif lot < 0.33:
            job.mishaps = [(party, 1, draw.choice((Job.crash, Job.break_link)))] * 1000
            job.causes.add("keeps_breaking")

    def _submit(self, job):
        """As `leveret run` does, again until the lead has it."""
        lead = job.lead
        if job.id not in lead.journal:
            if lead.driver and job.id not in lead.driver.jobs:
                lead.call(lambda driver: driver.receive(job.order, self.now, self.now))
            self.later(0.5, partial(self._submit, job))

    def _decide(self, job, party, verb):
        entry = party.journal.get(job.id)
        if verb != "ignore" and not job.ending_at(job.lead) and not (entry and entry.approved):
            if entry:
                job.approved |= {party.name} if verb == "approve" else set()
                party.tell(job.id, events.Commanded, party.name, verb)
            self.later(0.5, partial(self._decide, job, party, verb))

    def _cancel(self, party):
        job = self.random.choice(list(self.jobs.values()))
        entry = party.journal.get(job.id)
        job.causes.add("cancelled")
        if party.tell(job.id, events.Commanded, party.name, "cancel") and party is job.lead and entry:
            job.cancelled_in_time |= not (entry.card or entry.verdict or entry.ending)

    def _kill(self, party):
        party.kill(self.random.uniform(0, 2))

    def _hurt(self, party):
        for job in self.jobs.values():
            self.random.choice((job.crash, job.break_link))(party)

    def _cut(self, party):
        party.connected_since = None
        self.later(self.random.uniform(0, 2), lambda: setattr(party, "connected_since", self.now))

    def _lose_registry(self, _, seconds=2):
        self.registry_away += 1
        self.later(seconds, lambda: setattr(self, "registry_away", self.registry_away - 1))

    def _restore_registry(self):
        for job in self.jobs.values():
            job.lose_parts()

    def _fill_disk(self, party):
        """A short spell is no reason for a job to fail."""
        seconds = self.random.choice((2, 2, 2, DEADLINE_SECONDS + 3))
        if seconds > DEADLINE_SECONDS:
            self.causes.add("disk_full")
        party.disk_full += 1
        if self.random.random() < 0.5:
            self.later(self.random.uniform(0, 2), partial(self._kill, party))
        self.later(seconds, lambda: setattr(party, "disk_full", party.disk_full - 1))

    def _stay_away(self):
        if self.random.random() < 0.7:
            self.causes.add("party_lost")
            self._anyone().kill(DEADLINE_SECONDS + self.random.uniform(-2, 3))
        else:
            self.causes.add("registry_unreachable")
            self._lose_registry(None, DEADLINE_SECONDS + 5)
