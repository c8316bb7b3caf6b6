"""Run an algorithm's roles against each other, over the local transport.

There is no worker and no registry here, so a test can watch or break the protocol itself.
"""

import contextlib
import copy
import faulthandler
import gc
import importlib
import multiprocessing
import pkgutil
import queue
import sys
import tempfile
import threading
import traceback
from dataclasses import dataclass, field
from functools import cache, partial
from multiprocessing.connection import wait
from pathlib import Path

import torch

import leveret_core
from leveret_core.algorithms import algorithm_named
from leveret_core.errors import LeveretError
from leveret_core.jobs.events import Progress
from leveret_core.jobs.orders import Order, Request
from leveret_core.learning.metrics import score
from leveret_core.nn.build import build_network
from leveret_core.runtime.attendance import peers_of, terms_of
from leveret_core.runtime.checkpoints import Checkpoints, marks
from leveret_core.runtime.context import Context, _libraries
from leveret_core.runtime.entry import run
from leveret_core.site.file import Site
from leveret_core.site.keys import Keys, verify_keys, write_members
from leveret_core.site.policy import SIMULATION
from leveret_core.transport.handshake import Session
from leveret_core.transport.link import Link
from leveret_core.transport.local import LocalBus, LocalHub


@dataclass
class Ran:
    """What one party returned, published and noted."""

    returned: object = None
    last: Progress = field(default_factory=Progress)
    notes: dict = field(default_factory=dict)

    def progress(self, progress):
        self.last = Progress.model_validate_json(progress.model_dump_json())

    def checkpointed(self):
        self.notes.setdefault("checkpointed", []).append(self.last.steps)

    def note(self, key, value):
        self.notes[key] = value


class Crash(Exception):
    """Raise this in a role to break the attempt. The next one resumes from the newest common checkpoint."""


def run_roles(
    role,
    job,
    data,
    *,
    kind="train",
    datasets=None,
    models=None,
    sites=None,
    checkpoint_seconds=4.0,
    tidy=False,
    submitter="test",
    absences=(),
    **asked,
):
    """Call `role(ctx)` at every party of the `job` document, and return each party's `Ran`.

    `models` gives each party's bundle to score with or warm-start from, and `sites` each party's changes
    to its site. What `role` returns must pickle. The first `LeveretError` is raised here.
    `absences` lists, for each attempt in turn, the hosts that it goes on without.

    Each party is a forked process, in which `role` may patch anything. A `tidy` role changes only its `ctx`.
    Its parties are threads, at about half the cost, unless they would share torch's random numbers.
    """
    request = Request(id="test", kind=kind, job=job, datasets=datasets or {}, **asked)
    order = Order(request=request, submitter=submitter, model="parent/1" if models else None, created_at=0)
    threads = (tidy or role is run) and not algorithm_named(order.job.algorithm).uses_torch
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        hub = LocalHub(home / "hub", [])
        keys = {name: Keys.generate(name) for name in order.job.roles}
        write_members(home / "members", {name: key.card for name, key in keys.items()})
        made = {}
        for name, key in keys.items():
            key.save(home / name / "keys")
            settings = {
                "party": name,
                "broker_url": hub.url(name),
                "registry_url": "",
                "registry_token": "",
                "keys_file": home / name / "keys",
                "members_file": home / "members",
                "state_dir": home / name,
                "data_dir": data,
                "policy": SIMULATION,
                "simulation": True,
            }
            made[name] = Site(**settings | (sites or {}).get(name, {}))
        try:
            for attempt in range(1, 20):
                absent = absences[min(attempt, len(absences)) - 1] if absences else ()
                present = {name: site for name, site in made.items() if name not in absent}
                needed = (order.job.guest, order.job.hub) if absences else made
                held = (set(marks(made[name].state_dir)) for name in needed)
                resume = max(set.intersection(*held), default=None)
                play = partial(_play, role, order, attempt, resume, absent, models or {}, checkpoint_seconds)
                with (
                    (_in_threads if threads else _in_processes)(play, present, hub) as answers,
                    contextlib.suppress(Crash),
                ):
                    return dict(map(_unless_failed, answers))
            raise AssertionError("the job never finished")
        finally:
            hub.close()


def _play(role, order, attempt, resume, absent, models, checkpoint_seconds, site, held):
    """The party's name and its `Ran` or error. `held` keeps its link until the attempt is over."""
    ran = Ran()
    try:
        members = verify_keys(site.members)
        terms, peers = terms_of(order, absent), peers_of(order, site.party, absent)
        session = Session(order.id, attempt, terms, site.party, site.keys.signing_key, members)
        bus = held.enter_context(contextlib.closing(LocalBus(site.broker_url)))
        link = held.enter_context(contextlib.closing(Link(bus, session, peers)))
        store, model = Checkpoints(site.state_dir, site.keys), copy.deepcopy(models.get(site.party))
        ctx = Context(order, site, link, store, ran, resume, model, checkpoint_seconds, absent)
        ran.returned = role(ctx)
        ctx.flush()
        return site.party, ran
    except (Crash, LeveretError) as error:
        return site.party, error
    except BaseException:
        return site.party, AssertionError(f"{site.party} crashed:\n{traceback.format_exc()}")


def _unless_failed(answer):
    party, ran = answer
    if isinstance(ran, BaseException):
        raise ran
    return party, ran


@contextlib.contextmanager
def _in_threads(play, sites, hub):
    answers = queue.SimpleQueue()
    with contextlib.ExitStack() as held:
        threads = [
            threading.Thread(target=lambda site=site: answers.put(play(site, held)), daemon=True)
            for site in sites.values()
        ]
        for thread in threads:
            thread.start()
        try:
            yield (answers.get() for _ in threads)
        finally:
            for thread in threads:
                while thread.is_alive():
                    hub.disconnect()
                    thread.join(0.05)


@contextlib.contextmanager
def _in_processes(play, sites, hub):
    def live(site, pipe):
        gc.freeze()  # the test process's garbage may wait, as it is collected, for threads that are not here
        faulthandler.dump_traceback_later(100, file=sys.__stderr__)  # shows where, should a party hang
        pipe.recv()
        torch.set_num_threads(1)
        pipe.send(play(site, contextlib.ExitStack()))

    def answers():
        while pipes:
            pipes.remove(pipe := wait(pipes)[0])
            yield pipe.recv()

    _warm_up()
    fork = multiprocessing.get_context("fork")
    pipes, processes = [], []
    for site in sites.values():
        ours, theirs = fork.Pipe()
        processes.append(fork.Process(target=live, args=(site, theirs)))
        processes[-1].start()
        theirs.close()
        pipes.append(ours)
    try:
        # A party that connects wakes the broker's threads, and a fork must not catch one holding a lock.
        for pipe in pipes:
            pipe.send("start")
        yield answers()
    finally:
        for process in processes:
            process.kill()
            process.join()


@cache
def _warm_up():
    """What a job loads on first use is loaded here once, and not again in every forked party."""
    own = [module.name for module in pkgutil.walk_packages(leveret_core.__path__, "leveret_core.")]
    for name in (*own, "scipy.optimize", "sklearn.utils.extmath", "torch._dynamo"):
        importlib.import_module(name)
    build_network([{"layer": "Linear", "out_features": 2}, {"layer": "ReLU"}], sample=torch.zeros(2, 2))
    score([0, 1], [0.2, 0.7], [0, 1])
    _libraries()
