"""Gets a party's events to the registry, however long the broker or the registry is away."""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from leveret_core.errors import LeveretError
from leveret_core.files import write_private
from leveret_core.loops import Pulse

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 3.0
_RESENDS = 100


@dataclass
class _Final:
    due: float = 0.0
    sends: int = 0


class Outbox:
    """A job's newer event replaces its older one, unsent or not.

    A final event stays on disk until the registry shows it, as a broker that is killed can lose even a
    message that it has confirmed.
    """

    def __init__(self, folder: Path, send: Callable[[bytes], None], arrived: Callable[[str], bool]) -> None:
        self._folder, self._send, self._arrived = folder, send, arrived
        self._lock = threading.Lock()
        self._unsent: dict[str, bytes] = {}
        self._finals = {path.stem: _Final() for path in folder.glob("*.json")}
        self._wake = threading.Event()
        self._closed = False
        self.pulse = Pulse("sender of events")
        self._thread = threading.Thread(target=self._run, name="outbox", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def post(self, job: str, event: bytes, final: bool) -> None:
        with self._lock:
            self._unsent[job] = event  # so it goes out even if the disk is full
            if final:
                write_private(self._path(job), event)
                del self._unsent[job]
                self._finals[job] = _Final()
        self._wake.set()

    def holds(self, job: str) -> bool:
        """Whether the job's next event may replace one that was never sent."""
        return job in self._unsent

    def close(self, seconds: float) -> None:
        """Give final events `seconds` to arrive. Those that do not are sent after the next start."""
        self._closed = True
        self._wake.set()
        self._thread.join(seconds)
        deadline = time.monotonic() + seconds
        with contextlib.suppress(LeveretError):
            while self._finals and time.monotonic() < deadline:
                for job, final in list(self._finals.items()):
                    self._follow_up(job, final)
                time.sleep(0.02)

    def _run(self) -> None:
        while not self._closed:
            self._wake.clear()
            with self.pulse.turn(), contextlib.suppress(LeveretError, OSError):
                self._send_news()
                for job, final in list(self._finals.items()):
                    if time.monotonic() >= final.due and not self._unsent:
                        self._follow_up(job, final)
            self._wake.wait(0.5)

    def _send_news(self) -> None:
        for job, event in list(self._unsent.items()):
            self._send(event)
            self.pulse.beat()
            with self._lock:
                if self._unsent.get(job) is event:
                    del self._unsent[job]
        for job, final in list(self._finals.items()):
            if not final.sends:
                self._follow_up(job, final)

    def _follow_up(self, job: str, final: _Final) -> None:
        self.pulse.beat()
        due = time.monotonic() >= final.due
        if due:
            final.due = time.monotonic() + _RECHECK_SECONDS
        if final.sends >= _RESENDS:
            log.warning("The registry does not accept this job's events.", extra={"job": job})
        elif not (final.sends and self._arrived(job)):
            if due or not final.sends:
                with contextlib.suppress(FileNotFoundError):
                    self._send(self._path(job).read_bytes())
                final.sends += 1
            return
        self._path(job).unlink(missing_ok=True)
        self._finals.pop(job, None)

    def _path(self, job: str) -> Path:
        return self._folder / f"{job}.json"
