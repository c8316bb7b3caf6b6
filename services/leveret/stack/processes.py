"""A service as a group of local processes, none of which outlives its owner.

The group's leader is a shell that waits on a pipe. If the owner dies, however it dies, the pipe closes
and the shell ends the group. As the leader is ours to reap, the group's id is never somebody else's.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

_LIFELINE = 'trap "" HUP INT TERM; read _; kill -TERM 0; sleep 10; kill -KILL 0'
_ROTATE_BYTES = 64 << 20


class Process:
    """Runs `commands`, of which the last is the service and the others its helpers, logging to `log`."""

    def __init__(self, commands: Sequence[Sequence[str]], environment: Mapping[str, str], log: Path) -> None:
        log.parent.mkdir(mode=0o700, exist_ok=True)
        if log.exists() and log.stat().st_size > _ROTATE_BYTES:
            log.replace(log.with_suffix(".log.1"))
        log.touch(0o600)
        self._members: list[subprocess.Popen[bytes]] = []
        with log.open("ab") as output:
            self._leader = subprocess.Popen(
                ["/bin/sh", "-c", _LIFELINE],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                process_group=0,
            )
            try:
                for command in commands:
                    member = subprocess.Popen(
                        command,
                        env=environment,
                        stdin=subprocess.DEVNULL,
                        stdout=output,
                        stderr=output,
                        process_group=self._leader.pid,
                        umask=0o077,
                    )
                    self._members.append(member)
            except BaseException:
                self.kill()
                raise

    @property
    def pid(self) -> int:
        return self._members[-1].pid

    @property
    def status(self) -> int | None:
        """None while the service runs."""
        return self._members[-1].poll()

    def terminate(self) -> None:
        self._members[-1].terminate()

    def wait(self, seconds: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._members[-1].wait(seconds)

    def kill(self) -> None:
        """End whatever is left of the group, at once."""
        if self._leader.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._leader.pid, signal.SIGKILL)
            self._leader.communicate()
        for member in self._members:
            member.wait()
