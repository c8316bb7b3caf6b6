"""The helpers with which FATE's scripts read their own configuration."""

from __future__ import annotations

from pathlib import Path
from types import SimpleNamespace
from typing import Any

from leveret.pipeline.place import PathLike
from leveret_core.errors import InputError
from leveret_core.plain import read_file


class JobParameters(dict[str, Any]):
    """Settings of FATE's scheduler and engines. They change nothing, and `fit` says so."""


class JobConfig(SimpleNamespace):
    """A configuration's keys as attributes, with a list of ids in `parties.guest`, `host` and `arbiter`."""

    def __init__(self, config: dict[str, Any]) -> None:
        if not isinstance(config.get("parties"), dict):
            raise InputError("bad_document", "The configuration needs 'parties', with the ids in each role.")
        parties = SimpleNamespace(**{"guest": None, "host": None, "arbiter": None} | config["parties"])
        super().__init__(
            **{"backend": 0, "work_mode": 0, "data_base_dir": ""} | config | {"parties": parties}
        )

    @staticmethod
    def load_from_file(path: PathLike) -> dict[str, Any]:
        return read_file(Path(path), f"The configuration {Path(path).name}")


def load_job_config(path: PathLike) -> JobConfig:
    return JobConfig(JobConfig.load_from_file(path))
