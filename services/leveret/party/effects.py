"""Performs the actions of a worker's jobs for real, and turns what comes of them into events."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import assert_never

from leveret.party.forking import fork_servers
from leveret.party.intake import check_new_job, facts_of
from leveret.party.life import actions, events
from leveret.party.processes import JobProcess
from leveret.party.resources import Resources
from leveret_core.errors import DiskFullError, LeveretError
from leveret_core.files import is_full
from leveret_core.jobs.manifest import ModelCard
from leveret_core.jobs.names import ModelRef
from leveret_core.jobs.orders import Order
from leveret_core.runtime.checkpoints import marks
from leveret_core.site.journal_entry import Entry
from leveret_core.site.known_versions import note_registered

log = logging.getLogger(__name__)


class Effects:
    """The driver's `World`."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._processes: dict[str, JobProcess] = {}
        self._registry_answers: deque[tuple[str, events.Event]] = deque()

    @property
    def slots(self) -> int:
        return self._resources.site.compute.slots

    def entry(self, job: str) -> Entry | None:
        return self._resources.journal.read(job)

    def marks(self, job: str) -> events.Marks:
        return tuple((step, attempt) for step, attempt in marks(self._resources.journal.folder(job)))

    def perform(self, job: str, action: actions.Effect) -> events.Event | None:
        try:
            return self._perform(job, action)
        except OSError as error:
            if is_full(error):
                raise DiskFullError(self._resources.party) from None
            raise

    def _perform(self, job: str, action: actions.Effect) -> events.Event | None:
        resources = self._resources
        match action:
            case actions.Send():
                resources.send(action.message)
            case actions.Publish():
                resources.publish(action.entry, facts_of(action.entry), action.state, action.waiting)
            case actions.Consider():
                return self._consider(action.entry)
            case actions.Save():
                resources.journal.write(action.entry)
            case actions.Audit():
                resources.journal.audit(action.what, action.entry)
            case actions.RecordEnd():
                self._record_end(action.entry)
            case actions.Preload():
                fork_servers().start_for(action.algorithm)
            case actions.StartProcess():
                process = JobProcess(
                    action.order, resources.site, action.attempt, action.resume, resources, action.absent
                )
                self._processes[job] = process
                resources.metrics.attempts.inc()
                log.info("Started attempt %d.", action.attempt, extra={"job": job})
            case actions.StopProcess():
                return self._stop(job)
            case actions.Admit(order=order):
                self._call_registry(job, lambda: self._admit(order))
            case actions.Register(name=name, card=card):
                self._call_registry(job, lambda: self._register(job, name, card))
            case actions.Log():
                level = logging.getLevelNamesMapping()[action.level]
                log.log(level, "%s", action.text, exc_info=action.error, extra={"job": job})
            case actions.CountDropped():
                resources.metrics.dropped.labels(action.reason).inc()
            case _:
                assert_never(action)
        return None

    def news(self) -> Iterator[tuple[str, events.Event]]:
        """What the registry and the jobs' processes have said since the last call, by job."""
        while self._registry_answers:
            yield self._registry_answers.popleft()
        for job, process in list(self._processes.items()):
            exited = process.exited
            while self._processes.get(job) is process and process.reports:
                yield job, events.ProcessReported(time.monotonic(), process.reports.popleft())
            if self._processes.get(job) is process and exited:
                yield job, events.ProcessDied(time.monotonic())

    def stop_processes(self) -> None:
        while self._processes:
            self._processes.popitem()[1].stop()

    def _stop(self, job: str) -> events.ProcessStopped:
        if process := self._processes.pop(job, None):
            process.stop()
        return events.ProcessStopped(
            time.monotonic(), self.marks(job), tuple(process.reports if process else ())
        )

    def _consider(self, entry: Entry) -> events.Accepted | events.Refused:
        resources, order = self._resources, entry.order
        assert order is not None
        about = {"kind": order.kind, "name": order.job.name, "algorithm": order.job.algorithm}
        who = {"submitter": order.submitter, "parties": order.job.roles}
        resources.journal.audit("received", entry, **about, **who, datasets=order.datasets(resources.party))
        log.info("Received a job to %s from %s.", order.kind, order.submitter, extra={"job": entry.id})
        try:
            site = resources.reread_site()
            check_new_job(site, order)
        except LeveretError as error:
            return events.Refused(time.monotonic(), error)
        return events.Accepted(time.monotonic(), site.policy.require_approval)

    def _record_end(self, entry: Entry) -> None:
        try:
            self._resources.finish(entry, facts_of(entry))
        except OSError:
            # The disk may be full. This makes room for the next try.
            for checkpoint in self._resources.journal.folder(entry.id).glob("*.checkpoint"):
                checkpoint.unlink(missing_ok=True)
            raise
        except Exception:
            log.exception("The job's end cannot be recorded.", extra={"job": entry.id})
            raise

    def _admit(self, order: Order) -> events.Admitted:
        registry = self._resources.registry
        ref = order.asked_model
        version = registry.version(ref) if ref else {}
        if order.kind == "train":
            registry.claim(order.job.name)
        return events.Admitted(time.monotonic(), version.get("model"), version.get("job"))

    def _register(self, job: str, name: str, card: ModelCard) -> events.Registered:
        registry, numbers = self._resources.registry, self._resources.numbers
        registry.put_card(job, card, after=numbers.learn({}).get(name, 0), last=True)
        summary = registry.job(job)
        if not (summary and summary["model"]):
            raise LeveretError("parts_lost", "The registry has lost the version that it just made.")
        numbers.learn({name: int(ModelRef.parse(summary["model"]).version)})
        note_registered(self._resources.site, summary["model"], job)
        return events.Registered(time.monotonic())

    def _call_registry(self, job: str, call: Callable[[], events.Event]) -> None:
        """On a thread of its own, so that heartbeats go on."""

        def run() -> None:
            try:
                answer = call()
            except LeveretError as error:
                answer = events.RegistryFailed(time.monotonic(), error)
            except Exception as error:
                answer = events.WorkerFailed(time.monotonic(), error)
            self._registry_answers.append((job, answer))
            self._resources.wake.set()

        threading.Thread(target=run, daemon=True).start()
