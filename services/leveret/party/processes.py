"""Job processes, as the worker sees them.

Importing torch takes seconds, so one fork server does it once and forks a process for each attempt. It is
a program of its own, not `multiprocessing`'s, which would import the user's script again. A job process
talks to its worker in lines of JSON over a socket, and dies when that socket closes.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import BaseModel

from leveret_core.jobs.orders import Order
from leveret_core.site.file import Site

# Every step allocates and frees buffers of some megabytes. Left alone, glibc hands each back to the system.
_KEEP_BUFFERS = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}


class Assignment(BaseModel):
    order: Order
    site: Site
    attempt: int
    resume: tuple[int, int] | None = None
    import_path: list[str]
    working_dir: str


class ForkServer:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._server: subprocess.Popen[bytes] | None = None
        self._requests = socket.socket(socket.AF_UNIX)
        self._ready = False
        atexit.register(self.close)

    def start(self) -> None:
        """Start it unless it runs. This returns at once; requests queue while it imports."""
        with self._lock:
            if self._server is None or self._server.poll() is not None:
                self._requests.close()
                self._requests, theirs = socket.socketpair()
                self._ready = False
                with theirs:
                    self._server = subprocess.Popen(
                        [sys.executable, "-P", "-m", "leveret.party.forkserver", str(theirs.fileno())],
                        pass_fds=[theirs.fileno()],
                        stdin=subprocess.DEVNULL,
                        stdout=2,  # whatever a job's own code prints must not spoil `--json`
                        start_new_session=True,
                        env=_KEEP_BUFFERS | os.environ,
                    )

    @property
    def ready(self) -> bool:
        """Whether its imports are done."""
        with self._lock, contextlib.suppress(OSError):
            self._ready = self._ready or bool(self._requests.recv(1, socket.MSG_DONTWAIT))
        return self._ready

    def fork(self) -> socket.socket:
        """A socket to a new process. If the server dies first, the socket simply closes."""
        self.start()
        ours, theirs = socket.socketpair()
        with self._lock, theirs, contextlib.suppress(OSError):
            socket.send_fds(self._requests, [b"f"], [theirs.fileno()])
        return ours

    def close(self) -> None:
        self._requests.close()
        if self._server is not None:
            self._server.kill()
            self._server.wait()


@cache
def fork_server() -> ForkServer:
    """This process's fork server. In embedded mode all parties share it."""
    return ForkServer()


class JobProcess:
    """`messages` fills from a thread, which calls `wake` each time. The last is `{"exited": True}`."""

    def __init__(
        self, order: Order, site: Site, attempt: int, resume: tuple[int, int] | None, wake: Callable[[], None]
    ) -> None:
        self.messages: deque[dict[str, Any]] = deque()
        self.pid: int | None = None
        self._wake = wake
        self._socket = fork_server().fork()
        assignment = Assignment(
            order=order,
            site=site,
            attempt=attempt,
            resume=resume,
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
            self.pid = json.loads(lines.readline())["pid"]
            for line in lines:
                self.messages.append(json.loads(line))
                self._wake()
        if pid := self.pid:
            self.pid = None
            # This ends joblib's workers. Their resource tracker outlives it, and unlinks their semaphores.
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGTERM)
        self.messages.append({"exited": True})
        self._wake()
