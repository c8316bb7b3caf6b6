"""The fork servers, as a worker sees them.

A job's imports take seconds, so a fork server does them once and forks a process for each attempt. There is
one for the algorithms that use torch and one for the rest, which are spared its memory. Each is a program
of its own, not `multiprocessing`'s, which would import the user's script again.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import socket
import subprocess
import sys
import threading
from functools import cache

from leveret_core.algorithms import algorithm_named

_COMMAND = [sys.executable, "-P", "-m", "leveret.party.forkserver"]
# Every step allocates and frees buffers of some megabytes. Left alone, glibc hands each back to the system.
_KEEP_BUFFERS = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}


class ForkServer:
    def __init__(self, uses_torch: bool) -> None:
        self._kind = "torch" if uses_torch else "plain"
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
                with theirs:
                    self._server = subprocess.Popen(
                        [*_COMMAND, str(theirs.fileno()), self._kind],
                        pass_fds=[theirs.fileno()],
                        stdin=subprocess.DEVNULL,
                        stdout=2,  # whatever a job's own code prints must not spoil `--json`
                        start_new_session=True,
                        env=_KEEP_BUFFERS | os.environ,
                    )

    @property
    def ready(self) -> bool:
        """Whether it has ever come through its imports."""
        with self._lock, contextlib.suppress(OSError):
            self._ready = self._ready or bool(self._requests.recv(1, socket.MSG_DONTWAIT))
        return self._ready

    def fork(self) -> socket.socket:
        """A socket to a new process. If the server dies first, the socket simply closes."""
        ours, theirs = socket.socketpair()
        with self._lock, theirs, contextlib.suppress(OSError):
            socket.send_fds(self._requests, [b"f"], [theirs.fileno()])
        return ours

    def close(self) -> None:
        self._requests.close()
        if self._server is not None:
            self._server.kill()
            self._server.wait()


class ForkServers:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._plain, self._torch = ForkServer(uses_torch=False), ForkServer(uses_torch=True)
        self._plain_is_spare = False

    def start_spare(self) -> None:
        """Be ready for a first job without torch. If the first uses torch, this server's memory is freed."""
        self._plain_is_spare = True
        self._plain.start()

    def start_for(self, algorithm: str, private: bool = False) -> ForkServer:
        """Opacus needs torch, so a `private` job has it whatever its algorithm."""
        server = self._torch if private or algorithm_named(algorithm).uses_torch else self._plain
        with self._lock:
            if self._plain_is_spare and server is self._torch:
                self._plain.close()
            self._plain_is_spare = False
            server.start()
        return server

    @property
    def ready(self) -> bool:
        """Whether a server has come through its imports."""
        return self._plain.ready or self._torch.ready


@cache
def fork_servers() -> ForkServers:
    """This process's. In embedded mode all parties share them."""
    return ForkServers()
