"""The job process: one party's side of one attempt, from the handshake to the upload."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from typing import Any

import joblib
from threadpoolctl import threadpool_limits

from leveret.client.patience import patiently
from leveret.client.registry import RegistryClient
from leveret.party import reports
from leveret.party.answering import Answering
from leveret.party.keeping import Room, SiteCheckpoints
from leveret.party.parts import own_bundle, uploads
from leveret.party.processes import Assignment
from leveret_core.errors import InputError, LeveretError, UnreachableError
from leveret_core.files import is_full
from leveret_core.jobs.events import Failure, Progress
from leveret_core.jobs.history import History, HistoryChange
from leveret_core.jobs.manifest import ModelCard
from leveret_core.runtime.attendance import peers_of, terms_of
from leveret_core.runtime.checkpoints import Mark
from leveret_core.runtime.context import Context, Outcome
from leveret_core.runtime.entry import run
from leveret_core.site import gate
from leveret_core.site.file import Compute, Site
from leveret_core.site.journal import Journal
from leveret_core.site.keys import verify_keys
from leveret_core.transport.connect import connect
from leveret_core.transport.handshake import Session
from leveret_core.transport.link import Link

_LINK_PATIENCE_SECONDS = 120
# While a job computes, pika's threads need the interpreter's lock back after every 64 kB that they move.
_SWITCH_SECONDS = 0.0002


class _Worker:
    """The way back to the worker, and the context's sink."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._lock = threading.Lock()
        self._history: History = []
        self.link: Link | None = None

    def tell(self, report: reports.Report) -> None:
        told = [report]
        if self.link and self.link.dropped:
            told.append(reports.Dropped(counts=dict(self.link.dropped)))
            self.link.dropped.clear()
        with self._lock:
            self._channel.sendall(b"".join(each.model_dump_json().encode() + b"\n" for each in told))

    def progress(self, progress: Progress) -> None:
        change, self._history = HistoryChange.between(self._history, progress.history), [*progress.history]
        rest = progress.model_copy(update={"history": []})
        self.tell(reports.Progressed(progress=rest, history_change=change))

    def checkpointed(self) -> None:
        self.tell(reports.Checkpointed())

    def note(self, key: str, value: Any) -> None:
        self.tell(reports.Noted(notes={key: value}))

    def fail(self, failure: Failure, detail: str | None) -> None:
        if detail:
            self.note("error_detail", detail.encode(errors="backslashreplace").decode())
        self.tell(reports.Failed(failure=failure))


def live(channel: socket.socket) -> None:
    """Do the assignment that arrives on `channel`, then stay until the worker hangs up.

    Staying keeps the link's heartbeats going for peers that still wait for this party's last message.
    """
    worker = _Worker(channel)
    lines = channel.makefile("rb")
    assignment = Assignment.model_validate_json(lines.readline())
    worker.tell(reports.Started(pid=os.getpid()))

    def die_with_worker() -> None:
        with contextlib.suppress(OSError, ValueError):
            for line in lines:
                assignment.site = Site.model_validate_json(line)
        os.killpg(0, signal.SIGTERM)
        os._exit(1)

    watchdog = threading.Thread(target=die_with_worker, daemon=True)
    watchdog.start()
    party = assignment.site.party
    try:
        sys.path[:] = assignment.import_path
        os.chdir(assignment.working_dir)
        with _engines(assignment.site.compute):
            worker.tell(reports.Done(card=_attempt(assignment, worker)))
        if worker.link:
            worker.link.linger()
    except LeveretError as error:
        if isinstance(error, UnreachableError) and error.code != "gave_up":
            worker.tell(reports.Broken(trouble=error.message))
        else:
            worker.fail(Failure.of(error, party), error.detail)
    except BaseException as error:
        # An exception's text may quote a row, so only its owner gets to read it.
        message = f"{party} met an unexpected {type(error).__name__}. `leveret jobs show` there has details."
        worker.fail(Failure(code="internal_error", party=party, message=message), traceback.format_exc())
    watchdog.join()


@contextlib.contextmanager
def _engines(compute: Compute) -> Iterator[None]:
    """Set the threads for arithmetic, and where joblib sends the work that needs no shared state."""
    if torch := sys.modules.get("torch"):  # The fork server has loaded it if the job uses it.
        torch.set_num_threads(compute.threads)
    sys.setswitchinterval(_SWITCH_SECONDS)
    warnings.filterwarnings("ignore", "A worker stopped")  # An idle one of joblib's, which it then replaces.
    with contextlib.ExitStack() as stack:
        stack.enter_context(threadpool_limits(compute.threads))
        if compute.dask_scheduler:
            try:
                from distributed import Client

                stack.enter_context(Client(compute.dask_scheduler, timeout=30))
            except (ImportError, OSError) as error:
                message = "compute.dask_scheduler needs the 'dask' extra and a scheduler that answers."
                raise InputError("bad_site", message, detail=str(error)) from None
        backend = "dask" if compute.dask_scheduler else "loky"
        stack.enter_context(joblib.parallel_config(backend, n_jobs=compute.cores or -1))
        yield


def _attempt(assignment: Assignment, worker: _Worker) -> ModelCard | None:
    """Returns the model's card at the lead of a training job."""
    order, site = assignment.order, assignment.site
    job, party, patience = order.job, site.party, order.job.deadline_seconds
    gate.admit(site, order)
    registry = RegistryClient(site.registry_url, site.registry_token, site.ca_file)
    members = verify_keys(site.members)
    absent, terms = assignment.absent, terms_of(order, assignment.absent)
    session = Session(order.id, assignment.attempt, terms, party, site.keys.signing_key, members)
    if order.kind == "serve":
        Answering(order, own_bundle(order, site, registry), lambda: assignment.site, worker.tell).run(session)
        return None
    bus = connect(site.broker_url, site.ca_file)
    peers = peers_of(order, party, absent)
    link = worker.link = Link(bus, session, peers, max(patience, _LINK_PATIENCE_SECONDS))

    def waiting(error: UnreachableError) -> None:
        worker.tell(reports.Waiting(trouble=error.message))

    model = None
    only_objects = order.kind == "check" and any(gate.refusals(site, order))
    if order.model and job.roles[party] != "arbiter" and not only_objects:
        model = patiently(lambda: own_bundle(order, site, registry), patience, waiting)
    checkpoints = SiteCheckpoints(Journal(site.state_dir).folder(order.id), site.keys)
    room = checkpoints.room = Room(party, patience, worker.tell)
    resume = Mark(*assignment.resume) if assignment.resume else None
    ctx = Context(order, site, link, checkpoints, worker, resume, model, absent=absent)
    if not ctx.is_concluded():
        try:
            ctx.conclude(uploads(run(ctx), ctx, site))
        except OSError as error:
            if is_full(error):
                raise room.after_failed_write(site.state_dir) from None
            raise
    result = ctx.result or uploads(Outcome(), ctx, site)  # A host that missed the end has nothing to store.
    ctx.report(phase="storing")
    if result["part"] is not None:
        patiently(lambda: registry.put_part(order.id, result["part"]), patience, waiting)
    if result["output"] is not None:
        patiently(lambda: registry.put_output(order.id, result["output"]), patience, waiting)
    ctx.report(phase="done")
    return ModelCard.model_validate(result["card"]) if result["card"] else None
