"""Reading job files."""

from __future__ import annotations

import json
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
    try:
        json.dumps(document, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError):
        raise InputError(
            "bad_job", "The job may hold only text, finite numbers, lists and mappings."
        ) from None
    algorithm = str(document.get("algorithm")).strip().casefold()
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
        **_in_any_case(definitions),
    }


def _in_any_case(schema: Any) -> Any:
    """Words such as `L2` and `Paillier` are read in any letter case, so an editor must not mark them."""
    if isinstance(schema, list):
        return [_in_any_case(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: _in_any_case(value) for key, value in schema.items()}
    if copy.get("type") == "string" and "enum" in copy:
        words = copy.pop("enum")
        spelt = ("".join(f"[{letter.lower()}{letter.upper()}]" for letter in word) for word in words)
        copy["anyOf"] = [{"enum": words}, {"pattern": f"^({'|'.join(spelt)})$"}]
    return copy
