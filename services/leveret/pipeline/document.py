"""From each party's settings, under the names that components and FATE use, to a job file."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from leveret_core.algorithms import NAMES, algorithm_named
from leveret_core.errors import InputError
from leveret_core.jobs.base import Job
from leveret_core.jobs.parse import parse_job

_SECRET_SHARED = {"heterosshelr": "hetero_lr", "heterosshelinr": "hetero_linr"}
ALGORITHMS = {name.replace("_", ""): name for name in NAMES} | _SECRET_SHARED
"""By a component's module, in lower case."""

_PARTY_KEYS = {
    "data": "dataset",
    "validate": "validate",
    "id": "id",
    "label": "label",
    "features": "features",
    "exclude": "exclude",
    "special_values": "special_values",
    "weight": "weight",
    "dataset": "dataset_param",
    "bottom_nn_define": "bottom",
    "out_dim": "out_dim",
}
_JOB_KEYS = {key: key for key in Job.model_fields if key not in ("version", "name", "algorithm", "parties")}
_NETWORK_KEYS = {
    "nn_define": "model",
    "interactive_layer_define": "interactive",
    "top_nn_define": "top",
    "loss": "loss",
    "optimizer": "optimizer",
}
_HOW_TO_SET = {
    "interactive": "set_interactive_layer",
    "top": "add_top_model",
    "model": "HomoNN(model=...)",
    "loss": "compile(optimizer, loss)",
}


class Member(NamedTuple):
    role: str
    settings: dict[str, Any]


def known_settings(algorithm: str) -> list[str]:
    fields = algorithm_named(algorithm).job.model_fields
    params: Any = fields["params"].annotation
    own = [key for key in _PARTY_KEYS if "top" in fields or key not in ("bottom_nn_define", "out_dim")]
    grouped = ["trainer", "ds_config"] if "model" in fields else []
    return sorted({*params.model_fields, *own, *_JOB_KEYS, *_network_keys(algorithm), *grouped})


def ungroup(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings, with those of a HomoNN's `trainer` beside the others."""
    flat = dict(settings)
    trainer = flat.pop("trainer", None) or {}
    if not isinstance(trainer, dict) or not isinstance(trainer.get("param") or {}, dict):
        raise InputError("bad_job", "'trainer' must be a TrainerParam: a trainer_name with its param.")
    if (name := trainer.get("trainer_name")) not in (None, "fedavg_trainer"):
        raise InputError("unsupported", f"Leveret has no trainer '{name}'. It has fedavg_trainer only.")
    if flat.pop("ds_config", None):
        raise InputError("unsupported", "Leveret does not run DeepSpeed. Leave 'ds_config' out.")
    return flat | (trainer.get("param") or {})


def disagreements(members: Mapping[str, Member]) -> Iterator[tuple[str, str]]:
    """The parties and settings that differ from the guest's, though a job has one value for all."""
    guest = _guest(members)
    for party, (_, settings) in members.items():
        for key, value in settings.items():
            if key not in _PARTY_KEYS and value is not None and value != guest.get(key):
                yield party, key


def build_job(name: str, algorithm: str, members: Mapping[str, Member]) -> Job:
    """Whatever is not a party's own is taken from the guest."""
    guest, lifted = _guest(members), _JOB_KEYS | _network_keys(algorithm)
    document = {
        "name": name,
        "algorithm": algorithm,
        **_renamed(guest, _JOB_KEYS),
        "parties": {
            party: {"role": role, **_renamed(own, _PARTY_KEYS)} for party, (role, own) in members.items()
        },
        **_renamed(guest, _network_keys(algorithm)),
        "params": {key: value for key, value in guest.items() if key not in lifted | _PARTY_KEYS},
    }
    for key, call in _HOW_TO_SET.items():
        if key in lifted.values() and key not in document:
            raise InputError("bad_job", f"The job '{name}' has no '{key}'. In Python, {call} sets it.")
    return parse_job(document)


def write_job(job: Job, path: Path, comments: list[str] | None = None) -> None:
    """As JSON if the file's name ends so, or else as YAML under the comments."""
    if path.suffix.lower() == ".json":
        text = json.dumps(job.document(), indent=2) + "\n"
    else:
        head = "".join(f"# {' '.join(filter(str.isprintable, line.split()))}\n" for line in comments or [])
        text = head + yaml.safe_dump(job.document(), sort_keys=False, default_flow_style=None, width=110)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def _network_keys(algorithm: str) -> dict[str, str]:
    fields = algorithm_named(algorithm).job.model_fields
    return {key: ours for key, ours in _NETWORK_KEYS.items() if ours in fields}


def _guest(members: Mapping[str, Member]) -> dict[str, Any]:
    guests = [settings for role, settings in members.values() if role == "guest"]
    if len(guests) != 1:
        raise InputError("bad_job", f"A job has exactly one guest, and this one has {len(guests)}.")
    return guests[0]


def _renamed(settings: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {ours: settings[key] for key, ours in names.items() if settings.get(key) is not None}
