"""Reading job files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pydantic.json_schema import models_json_schema

from leveret_core.errors import InputError, suggestion
from leveret_core.jobs.base import Job
from leveret_core.jobs.horizontal import LogisticJob, NetworkJob, TreesJob
from leveret_core.jobs.vertical import VerticalJob
from leveret_core.plain import check_size, read_file, validate

JOB_TYPES: dict[str, type[Job]] = {
    "hetero_nn": VerticalJob,
    "homo_lr": LogisticJob,
    "homo_nn": NetworkJob,
    "homo_secureboost": TreesJob,
}


def parse_job(document: dict[str, Any]) -> Job:
    check_size(document, "The job")
    algorithm = str(document.get("algorithm"))
    if algorithm not in JOB_TYPES:
        hint = suggestion(algorithm, JOB_TYPES)
        raise InputError("bad_job", f"The job's 'algorithm' must be one of {', '.join(JOB_TYPES)}.{hint}")
    return validate(JOB_TYPES[algorithm], document, "The job", "bad_job")


def read_job(path: Path) -> Job:
    return parse_job(read_file(path, "The job file"))


def job_schema() -> dict[str, Any]:
    """The JSON Schema of job files: the settings of whichever algorithm the file names."""
    references, definitions = models_json_schema([(kind, "validation") for kind in JOB_TYPES.values()])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Leveret job",
        "type": "object",
        "required": ["algorithm"],
        "properties": {"algorithm": {"enum": list(JOB_TYPES)}},
        "allOf": [
            {"if": {"properties": {"algorithm": {"const": name}}}, "then": references[kind, "validation"]}
            for name, kind in JOB_TYPES.items()
        ],
        **definitions,
    }
