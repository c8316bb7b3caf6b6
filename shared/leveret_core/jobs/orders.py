"""What a submitter asks for, and what the lead party then asks of the others."""

from __future__ import annotations

import hashlib
import json
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field

from leveret_core import limits
from leveret_core.jobs.base import Job, Quorum
from leveret_core.jobs.names import DatasetName, Name, PartyName
from leveret_core.jobs.parse import parse_job
from leveret_core.jobs.private import DifferentialPrivacy
from leveret_core.plain import Settings
from leveret_core.wire.named import Named
from leveret_core.wire.signed import Signed

Kind = Literal["train", "check", "profile", "predict", "evaluate", "drift", "serve"]

_FIRST_FIELDS: dict[str, Any] = {
    "request": {"id", "kind", "job", "model", "datasets"},
    **dict.fromkeys(("submitter", "proof", "model", "created_at"), True),
}
"""The fields of version 1, which a digest covers even at their defaults. Never add to them."""


class EvaluationOptions(Settings):
    segment: str | None = Field(None, min_length=1, max_length=1000)
    """The column by which to part the rows."""
    held_out: bool = False
    """Whether to take only the rows that the job's `validation_fraction` kept from training."""


class Request(Settings, Named, wire_name="Request"):
    """A submitter's wish. To score with a vertical model, `job` is the job that trained it."""

    id: Name
    kind: Kind = "train"
    job: dict[str, Any]
    model: str | None = None
    """The version to score with, as `name/3`."""
    datasets: dict[PartyName, DatasetName] = {}
    """The dataset that each party scores."""
    evaluation: EvaluationOptions | None = None
    """Set by a guest that evaluates for itself. It then gets every row's answer and label."""
    reasons: Annotated[int, Field(ge=0, le=limits.REASONS)] = 0
    """How many a prediction gives for each row."""


class Order(Settings):
    """A request as its lead party took it on. Every party of a job holds the same order."""

    request: Request
    submitter: PartyName
    proof: Signed | None = None
    """The request under the submitter's signature; absent when a plain AMQP client published the job."""
    model: str | None = None
    """The version that is scored with or warm-started from, pinned as `name/3`."""
    created_at: float
    trained_by: Name | None = None
    """The job that the lead knows to have trained `model`, so that all open parts of the same one."""

    @property
    def id(self) -> str:
        return self.request.id

    @property
    def kind(self) -> Kind:
        return self.request.kind

    @property
    def scores(self) -> bool:
        """Whether this order uses a model instead of making or checking one."""
        return self.kind in ("predict", "evaluate", "drift", "serve")

    @property
    def asked_model(self) -> str | None:
        """The model that the submitter named, to score with or to go on from. A profile needs none."""
        if self.scores:
            return self.request.model
        return None if self.kind == "profile" else self.job.warm_start

    @property
    def quorum(self) -> Quorum | None:
        """Only training goes on without a client. A check or a profile is about all of them."""
        return self.job.quorum if self.kind == "train" else None

    @property
    def private(self) -> DifferentialPrivacy | None:
        """The guarantee that covers what this order releases."""
        return self.job.private if self.kind in ("train", "check") else None

    @cached_property
    def job(self) -> Job:
        return parse_job(self.request.job)

    @cached_property
    def digest(self) -> str:
        """A later field counts only where it is not at its default, so an old order keeps its digest."""
        text = self.model_dump_json(include=_FIRST_FIELDS)
        later = self.model_dump(mode="json", exclude=_FIRST_FIELDS, exclude_defaults=True)
        if later != {"request": {}}:
            text += json.dumps(later, sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def pinned(self, model: str | None, trained_by: str | None = None) -> Order:
        # `model_copy` would carry the cached digest along.
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return type(self)(**fields | {"model": model, "trained_by": trained_by})

    def datasets(self, party: str) -> list[str]:
        """The datasets that `party` would read."""
        if self.scores:
            return [self.request.datasets[party]] if party in self.request.datasets else []
        return self.job.parties[party].datasets if party in self.job.parties else []
