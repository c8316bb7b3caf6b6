"""Where bytes lie, each under its SHA-256: what a store must do, and the store that is a folder."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Protocol

from leveret_registry.problems import Problem

CHUNK_BYTES = 1 << 20

_ABANDONED_SECONDS = 3600


class Store(Protocol):
    """Every method raises a `Problem` of status 503 while the store is away."""

    def check(self) -> None:
        """Make sure that the store is there, creating it if need be."""

    def put(self, sha256: str, content: IO[bytes], size: int) -> None:
        """Store all of `content` or nothing, in place of whatever has this name."""

    def read(self, sha256: str) -> Iterator[bytes]:
        """The object's bytes in chunks. Raises `FileNotFoundError` if there is no such object."""

    def delete(self, sha256: str) -> None:
        """Remove the object, if it is there."""


def object_key(sha256: str) -> str:
    return f"sha256/{sha256[:2]}/{sha256}"


def store_away(why: str) -> Problem:
    return Problem(503, "store_unreachable", f"The registry's object store {why}.")


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._incoming = root / "incoming"

    def check(self) -> None:
        with _translated():
            self._make_folders()
            for leftover in self._incoming.iterdir():
                with suppress(FileNotFoundError):
                    if leftover.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                        shutil.rmtree(leftover)

    def put(self, sha256: str, content: IO[bytes], size: int) -> None:
        path = self._root / object_key(sha256)
        with _translated():
            self._make_folders()
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._incoming) as scratch:
                with (whole := Path(scratch, sha256)).open("wb") as file:
                    shutil.copyfileobj(content, file, CHUNK_BYTES)
                    file.flush()
                    os.fsync(file.fileno())
                whole.replace(path)
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def read(self, sha256: str) -> Iterator[bytes]:
        with _translated(), (self._root / object_key(sha256)).open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    def delete(self, sha256: str) -> None:
        with _translated():
            (self._root / object_key(sha256)).unlink(missing_ok=True)

    def _make_folders(self) -> None:
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._incoming.mkdir(exist_ok=True)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except OSError as error:
        raise store_away(f"cannot be used: {error.strerror}") from None
