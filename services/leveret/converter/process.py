"""A conversion in a process of its own, so that a crash, a hang or a lack of memory ends only that one."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

from leveret.converter import child
from leveret_core.errors import LeveretError

_COMMAND = (sys.executable, "-P", "-m", child.__name__)


class Converted(NamedTuple):
    content: bytes
    manifest: bytes


class Stopping(Exception):
    """The service stops. Its request goes back to the queue."""


def convert_apart(bundle: bytes, format_name: str, seconds: float, stop: threading.Event) -> Converted:
    """The file, or a `LeveretError` with the reason why there is none."""
    try:
        with tempfile.TemporaryDirectory(prefix="leveret-") as scratch:
            folder = Path(scratch)
            (folder / child.BUNDLE).write_bytes(bundle)
            status = _run([*_COMMAND, format_name, scratch], scratch, seconds, stop)
            if status != 0:
                raise LeveretError("conversion_failed", _death(status))
            if (folder / child.FAILURE).exists():
                failure = json.loads((folder / child.FAILURE).read_bytes())
                raise LeveretError("conversion_failed", failure["reason"], detail=" ".join(failure["trace"]))
            return Converted((folder / child.CONTENT).read_bytes(), (folder / child.MANIFEST).read_bytes())
    except OSError as error:
        raise LeveretError(
            "conversion_failed", f"The converter's machine failed: {error.strerror}."
        ) from None


def _run(command: list[str], scratch: str, seconds: float, stop: threading.Event) -> int:
    deadline = time.monotonic() + seconds
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "TMPDIR": scratch},
        start_new_session=True,  # Ctrl-C is for the service. Here it would look like a crash.
    ) as process:
        try:
            while (status := process.poll()) is None:
                if stop.wait(0.05):
                    raise Stopping
                if time.monotonic() > deadline:
                    raise LeveretError(
                        "conversion_failed",
                        f"The conversion was stopped after {seconds:g} s. "
                        "The converter's operator can raise timeout_seconds.",
                    )
            return status
        finally:
            process.kill()


def _death(status: int) -> str:
    if status == -signal.SIGKILL:
        return "The conversion was killed, most likely for lack of memory. Its operator should give it more."
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return f"The conversion crashed ({how}). Try again, or take another format."
