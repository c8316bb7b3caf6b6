"""Job processes, as the worker sees them.

A process reads its `Assignment` from a socket, and then the site again whenever that changes. It answers with
`reports`, and dies when the socket closes.
"""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import socket
import sys
import threading
from collections import deque

from pydantic import BaseModel, ValidationError

from leveret.party.forking import fork_servers
from leveret.party.reports import Dropped, Failed, Progressed, Report, Started, read_report
from leveret.party.resources import Resources
from leveret_core.jobs.events import Failure
from leveret_core.jobs.history import History
from leveret_core.jobs.orders import Order
from leveret_core.site.file import Site

log = logging.getLogger(__name__)


class Assignment(BaseModel):
    order: Order
    site: Site
    attempt: int
    resume: tuple[int, int] | None = None
    absent: tuple[str, ...] = ()
    import_path: list[str]
    working_dir: str


class JobProcess:
    """A thread fills `reports` and wakes the worker. Once it has set `exited`, it adds no more."""

    def __init__(
        self,
        order: Order,
        site: Site,
        attempt: int,
        resume: tuple[int, int] | None,
        resources: Resources,
        absent: tuple[str, ...] = (),
    ) -> None:
        self.reports: deque[Report] = deque()
        self.pid: int | None = None
        self.exited = False
        self._resources = resources
        self._history: History = []
        private = bool(order.private and order.datasets(site.party))
        self._socket = fork_servers().start_for(order.job.algorithm, private).fork()
        assignment = Assignment(
            order=order,
            site=site,
            attempt=attempt,
            resume=resume,
            absent=absent,
            import_path=sys.path,
            working_dir=os.getcwd(),
        )
        self._reader = threading.Thread(target=self._converse, args=(assignment,), daemon=True)
        self._reader.start()

    def renew(self, site: Site) -> None:
        """Give a process that has started, and so has a `pid`, the site as it is now."""
        with contextlib.suppress(OSError):
            self._socket.sendall(site.model_dump_json(by_alias=True).encode() + b"\n")

    def stop(self) -> None:
        """Kill the process and all that it started. It writes no checkpoint after this returns."""
        with contextlib.suppress(OSError):
            if pid := self.pid:
                os.kill(pid, signal.SIGKILL)
                os.killpg(pid, signal.SIGTERM)
                self._reader.join(5)
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _converse(self, assignment: Assignment) -> None:
        with contextlib.suppress(OSError, ValueError), self._socket, self._socket.makefile("rb") as lines:
            self._socket.sendall(assignment.model_dump_json(by_alias=True).encode() + b"\n")
            for line in lines:
                if line.endswith(b"\n"):  # or else the process died while it wrote
                    self._take(line, assignment.order.id)
        if pid := self.pid:
            self.pid = None
            # This ends joblib's workers. Their resource tracker outlives it, and unlinks their semaphores.
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGTERM)
        self.exited = True
        self._resources.wake.set()

    def _take(self, line: bytes, job: str) -> None:
        try:
            report = read_report(line)
        except ValidationError:
            log.exception("A report of the job's process cannot be read.", extra={"job": job})
            party = self._resources.party
            message = f"{party}'s worker cannot read its process's report: see its log."
            report = Failed(failure=Failure(code="internal_error", party=party, message=message))
        if isinstance(report, Progressed) and report.history_change:
            self._history = report.history_change.applied_to(self._history)
            report = Progressed(progress=report.progress.model_copy(update={"history": self._history}))
        if isinstance(report, Started):
            self.pid = report.pid
        elif isinstance(report, Dropped):
            for reason, count in report.counts.items():
                self._resources.metrics.dropped.labels(reason).inc(count)
        else:
            self.reports.append(report)
            self._resources.wake.set()
