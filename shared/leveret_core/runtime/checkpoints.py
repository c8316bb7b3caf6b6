"""One party's checkpoints of one job, on disk."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple

from leveret_core.errors import InputError
from leveret_core.files import write_private
from leveret_core.site.keys import Keys
from leveret_core.wire import codec

FORMAT_VERSION = 2


class Mark(NamedTuple):
    """Names a checkpoint. Shares that different attempts wrote at the same step do not add up."""

    step: int
    attempt: int


def marks(folder: Path) -> list[Mark]:
    names = (re.fullmatch(r"(\d+)-(\d+)", path.stem) for path in folder.glob("*.checkpoint"))
    return sorted(Mark(int(name[1]), int(name[2])) for name in names if name)


class Checkpoints:
    """Files sealed to their party, job and mark, so that a damaged or misplaced one is never resumed from.

    `folder` has the job's id as its name.
    """

    def __init__(self, folder: Path, keys: Keys) -> None:
        self._folder, self._keys = folder, keys

    def save(self, mark: Mark, content: dict[str, Any]) -> None:
        packed = codec.pack({"version": FORMAT_VERSION, **content})
        write_private(self._path(mark), self._keys.seal(packed, *self._about(mark)))

    def load(self, mark: Mark) -> dict[str, Any]:
        packed = self._keys.unseal(self._path(mark).read_bytes(), *self._about(mark))
        content: dict[str, Any] = codec.unpack(packed)
        if content["version"] > FORMAT_VERSION:
            raise InputError(
                "newer_format", "A newer release of Leveret wrote this job's checkpoint. Upgrade."
            )
        return content

    def held(self) -> list[Mark]:
        return marks(self._folder)

    def keep_only(self, mark: Mark | None) -> None:
        for other in marks(self._folder):
            if other != mark:
                self._path(other).unlink()

    def _about(self, mark: Mark) -> tuple[str, ...]:
        return "checkpoint", self._folder.name, str(mark.step), str(mark.attempt)

    def _path(self, mark: Mark) -> Path:
        return self._folder / f"{mark.step}-{mark.attempt}.checkpoint"
