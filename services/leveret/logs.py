"""Services log one JSON object a line, on standard error."""

from __future__ import annotations

import json
import logging
import traceback
from datetime import UTC, datetime


class _JsonLines(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "message": record.getMessage(),
        }
        if job := getattr(record, "job", None):
            line["job"] = job
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own text may quote a row or a password, so only its type and place are logged.
            frames = traceback.extract_tb(error.__traceback__)
            line["exception"] = type(error).__name__
            line["trace"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return json.dumps(line)


def log_as(service: str) -> None:
    """Set up this process's logging. Pass `extra={"job": id}` to a logger to name the job."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines(service))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("leveret", "leveret_core", "leveret_registry"):
        logging.getLogger(package).setLevel(logging.INFO)
