"""Schedules of horizontal jobs with `min_clients`, whose hosts also stay away for long, or for good."""

from functools import cache, partial

from leveret.party import reports
from leveret_core.jobs.events import Progress
from leveret_core.jobs.orders import Order, Request
from tests.party.simulated.job import Job, Process
from tests.party.simulated.party import require
from tests.party.simulated.schedule import DEADLINE_SECONDS, Schedule

CLIENTS = ("bank", "east", "north", "south", "west")
GRACE_SECONDS = 7
LAST_STEP = 25
FOR_GOOD = 70
"""Seconds, by when every job has ended."""


@cache
def order_of(job_id, minimum, guest, *hosts):
    parties = {name: {"role": "host", "dataset": "rows"} for name in (guest, *hosts)}
    parties[guest] |= {"role": "guest", "label": "y"}
    params = {"min_clients": minimum, "grace_seconds": GRACE_SECONDS}
    job = {"name": "a", "algorithm": "homo_lr", "parties": parties, "params": params}
    request = Request(id=job_id, job=job | {"deadline_seconds": DEADLINE_SECONDS})
    return Order(request=request, submitter=guest, created_at=0)


class QuorumJob(Job):
    def __init__(self, order, world):
        super().__init__(order, world)
        self.absences = {}
        """By attempt."""

    def start(self, party, attempt, resume, absent):
        name, job = party.name, self.order.job
        require(name not in self.processes, "a party runs one process for a job")
        require((name, attempt) not in self._started, "no attempt number is run twice")
        require(self._resumes.setdefault(attempt, resume) == resume, "all resume from the same checkpoint")
        require(
            self.absences.setdefault(attempt, absent) == absent, "all know the same clients in an attempt"
        )
        require(name not in absent and set(absent) <= set(job.hosts), "only hosts are left out")
        require(len(job.holders(absent)) >= job.params.min_clients, "no attempt has too few clients")
        require(set(absent) <= self.world.gone, "a host is left out only after the grace period")
        holds = resume is None or resume in self.checkpoints[name]
        require(holds or name in job.hosts, "the guest and the arbiter hold what all resume from")
        if party is self.lead and not self.unrecorded:
            newest = max(self.checkpoints[name] & self.checkpoints[job.hub], default=(0,))
            require((resume or (0,))[0] >= newest[0] - 1, "a change of clients costs one checkpoint at most")
        self._started.add((name, attempt))
        self.processes[name] = Process(attempt, resume)

    def work(self):
        if not (leads := self.processes.get(self.lead.name)):
            return
        parties = [party for party in self.parties if party.name not in self.absences[leads.attempt]]
        processes = [self.processes.get(party.name) for party in parties]
        if not all(each and each.attempt == leads.attempt for each in processes):
            return
        step = leads.confirmed[0] if leads.confirmed else 0
        some = [party for party in parties if self.world.random.random() < 0.97 and not party.disk_full]
        if step < LAST_STEP:
            for party in some:
                self.checkpoints[party.name] = {leads.confirmed, (step + 1, leads.attempt)} - {None}
            if some == parties:
                for process in processes:
                    process.confirmed = step + 1, leads.attempt
                progress = Progress(steps=step + 1, total_steps=LAST_STEP)
                self._report(self.lead, reports.Progressed(progress=progress))
                self._report(self.lead, reports.Checkpointed())
        elif not self.world.registry_away:
            for party in some:
                self._finish(party)

    def register(self):
        self.registered = self.lead.name in self._stored
        return self.registered

    def check_outcome(self):
        entry, world = self.lead.journal[self.id], self.world
        error = entry.ending.error
        require(not error or error.code in self.causes | world.causes, f"{error} has a cause")
        require(self.registered == (not error), "a job has a version if, and only if, it succeeded")
        if error and error.code == "party_lost" and error.party in self.order.job.hosts:
            named = {name for name in world.gone if name in error.message}
            enough = len(self.order.job.holders(named)) >= self.order.job.params.min_clients
            require(
                not enough or world.hub_or_lead_gone,
                "a job fails only below its minimum, and names the missing",
            )
        if not error:
            require(entry.progress.details["absent"] == list(entry.absent), "the summary says who is absent")
        for party in self.parties:
            own = self.ending_at(party)
            require(own or self.id not in party.journal, "a party that comes back ends the job too")
            alone = own and own.error and own.error.code in ("party_lost", "disk_full")
            require(own in (None, entry.ending) or alone or self.unrecorded, "all parties end alike")


class QuorumSchedule(Schedule):
    names = (*CLIENTS, "arbiter")

    def __init__(self, seed):
        self.gone, self.hub_or_lead_gone = set(), False
        super().__init__(seed)
        draw = self.random
        for name in draw.sample(self.names[1:], draw.choice((1, 1, 2, 3))):
            moment, seconds = draw.choice((0, 3, 6, 12, 16)), draw.choice((9, 12, 12, FOR_GOOD))
            self.later(moment + draw.random(), partial(self._go, name, seconds, draw.random() < 0.3))

    def _add_job(self, job_id):
        if len(self.jobs) < 2:
            hosts = self.random.sample(CLIENTS[1:], 4)
            job = self.jobs[job_id] = QuorumJob(
                order_of(job_id, self.random.choice((3, 4)), "bank", *hosts), self
            )
            self.later(self.random.uniform(0, 1), partial(self._submit, job))

    def _go(self, name, seconds, runs_on):
        """A host that `runs_on` is only cut off, and gives the job up by itself at the deadline."""
        party = self.parties[name]
        self.gone.add(name)
        self.hub_or_lead_gone |= name == "arbiter"
        if name == "arbiter" or len(self.gone) > 1 or runs_on:
            self.causes.add("party_lost")
        if runs_on:
            party.connected_since = None
            self.later(seconds, lambda: setattr(party, "connected_since", self.now))
        else:
            party.kill(seconds)

    def _stay_away(self):
        """`_go` stands in for it."""
