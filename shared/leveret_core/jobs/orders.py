"""What a submitter asks for, and what the lead party then asks of the others."""

from __future__ import annotations

import hashlib
from functools import cached_property
from typing import Any, Literal

from leveret_core.jobs.base import Job
from leveret_core.jobs.names import DatasetName, Name, PartyName
from leveret_core.jobs.parse import parse_job
from leveret_core.plain import Settings
from leveret_core.wire.signed import Signed

Kind = Literal["train", "check", "predict", "evaluate", "serve"]


class Request(Settings):
    """A submitter's wish. To score with a vertical model, `job` is the job that trained it."""

    id: Name
    kind: Kind = "train"
    job: dict[str, Any]
    model: str | None = None
    """The version to score with, as `name/3`."""
    datasets: dict[PartyName, DatasetName] = {}
    """The dataset that each party scores."""


class Order(Settings):
    """A request as its lead party took it on. Every party of a job holds the same order."""

    request: Request
    submitter: PartyName
    proof: Signed | None = None
    """The request under the submitter's signature; absent when a plain AMQP client published the job."""
    model: str | None = None
    """The version that is scored with or warm-started from, pinned as `name/3`."""
    created_at: float

    @property
    def id(self) -> str:
        return self.request.id

    @property
    def kind(self) -> Kind:
        return self.request.kind

    @property
    def scores(self) -> bool:
        """Whether this order uses a model instead of making or checking one."""
        return self.kind in ("predict", "evaluate", "serve")

    @cached_property
    def job(self) -> Job:
        return parse_job(self.request.job)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    def pinned(self, model: str | None) -> Order:
        return Order(
            request=self.request,
            submitter=self.submitter,
            proof=self.proof,
            model=model,
            created_at=self.created_at,
        )

    def datasets(self, party: str) -> list[str]:
        """The datasets that `party` would read."""
        if self.scores:
            return [self.request.datasets[party]] if party in self.request.datasets else []
        return self.job.parties[party].datasets if party in self.job.parties else []
