"""The descriptions of a model: the manifest inside each bundle, and the card that the registry shows."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field

from leveret_core.jobs.base import Label, Role
from leveret_core.jobs.events import Record
from leveret_core.jobs.names import AlgorithmName
from leveret_core.jobs.private import Spent

FORMAT_VERSION = 2
"""Version 2 adds bounds and special values, without which a model would score wrongly."""

Task = Literal["binary", "multi", "regression"]


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    algorithm: AlgorithmName
    name: str
    job_id: str
    job: dict[str, Any]
    parties: dict[str, Role]
    part: str | None = None
    """The party whose part of a vertical model this is. A horizontal model is whole."""
    parent: str | None = None
    libraries: dict[str, str]
    task: Task | None = None
    """A host's part leaves out the task, the classes and the metrics."""
    feature_names: list[str] = []
    """The raw columns that the model takes, in order."""
    classes: list[Label] | None = None
    positive_index: int | None = None
    threshold: float = 0.5
    preprocessing: dict[str, Any] | None = None
    metrics: dict[str, dict[str, Any]] = {}
    details: dict[str, Any] = {}
    """What only this algorithm needs, such as its networks with every size filled in."""
    reference: dict[str, Any] | None = Field(None, exclude_if=lambda given: given is None)
    """The training rows' distributions, for drift and reports. The first release kept none."""
    participation: list[dict[str, Any]] | None = Field(None, exclude_if=lambda given: given is None)
    """Under `min_clients`: each run of rounds, with the clients that took part in it."""
    differential_privacy: Spent | None = Field(None, exclude_if=lambda given: given is None)


class Privacy(Record):
    encryption: str
    key_length: int | None = None
    label_protection: str | None = None
    epsilon: float | None = None
    leak_auc: float | None = None
    decoy_rate: float | None = Field(None, exclude_if=lambda given: given is None)
    feature_leak_r2: float | None = Field(None, exclude_if=lambda given: given is None)
    """That of the most exposed host."""
    binned_hosts: list[str] | None = Field(None, exclude_if=lambda given: given is None)
    min_clients: int | None = Field(None, exclude_if=lambda given: given is None)
    differential_privacy: Spent | None = Field(None, exclude_if=lambda given: given is None)


class ModelCard(Record):
    """What every party of a job may know about its model. The lead sends it to the registry."""

    version: Literal[1] = 1
    algorithm: AlgorithmName
    task: Task | None
    parts: list[str]
    """The parties that upload: all of a vertical job's, or the lead of a horizontal job."""
    description: str = ""
    rows: int | None = None
    metrics: dict[str, dict[str, Any]] = {}
    privacy: Privacy
    warnings: list[str] = []
