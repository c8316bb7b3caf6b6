"""What the job files of all horizontal algorithms have in common."""

from __future__ import annotations

from typing import Self

from pydantic import Field, model_validator

from leveret_core.jobs.base import Job, Party, Protections, Quorum, Role
from leveret_core.jobs.names import ARBITER
from leveret_core.jobs.params import CommonParams, Idle
from leveret_core.jobs.private import DifferentialPrivacy

_GRACE_SECONDS = 30.0
PRIVATE_STEPS = "with 'differential_privacy', all clients take each step together, on rows drawn at random"
PRIVATE_LOSS = "with 'differential_privacy', the loss is not released"


class HorizontalParams(CommonParams):
    min_clients: int | None = Field(
        None,
        ge=2,
        description="Go on without silent hosts while this many clients remain, the guest included.",
    )
    grace_seconds: float | None = Field(
        None, ge=5, description="How long a host may be silent first. By default 30, or half the deadline."
    )

    def idle(self) -> Idle:
        yield from super().idle()
        if self.min_clients is None:
            yield "there is no 'min_clients'", "grace_seconds"


class PrivateParams(HorizontalParams):
    """Of the algorithms that follow gradients."""

    differential_privacy: DifferentialPrivacy | None = Field(
        None, description="Train by DP-SGD, and release nothing about the rows without noise."
    )

    @model_validator(mode="after")
    def _folds_would_spend_again(self) -> Self:
        if self.differential_privacy and self.cv_param.need_cv:
            raise ValueError(
                "each fold of 'cv_param' would spend the epsilon of 'differential_privacy' again. Use "
                "'validation_fraction'"
            )
        return self


class HorizontalJob(Job):
    """Clients (the guest and the hosts) hold the same columns about different rows."""

    params: HorizontalParams

    @model_validator(mode="after")
    def _parties_fit_their_roles(self) -> Self:
        if len(self.named("arbiter")) > 1:
            raise ValueError("at most one party may have 'role: arbiter'")
        if self.hub in self.clients:
            raise ValueError(f"'{ARBITER}' holds data here, so another party needs 'role: arbiter'")
        if self.parties[self.guest].label is None:
            raise ValueError(f"the guest '{self.guest}' needs a 'label'")
        if any(party.bottom for party in self.parties.values()):
            raise ValueError("only a vertical job has a 'bottom'. In a horizontal job all train one model")
        named = any(party.validation for party in self.parties.values())
        self._check_validation(self.params.validation, named)
        return self

    @model_validator(mode="after")
    def _quorum_can_be_met(self) -> Self:
        if (self.params.min_clients or 0) > len(self.clients):
            raise ValueError(f"'min_clients' is more than the job's {len(self.clients)} clients")
        if (self.params.grace_seconds or 0) >= self.deadline_seconds:
            raise ValueError("'grace_seconds' must be less than 'deadline_seconds'")
        return self

    @property
    def quorum(self) -> Quorum | None:
        grace = self.params.grace_seconds or min(_GRACE_SECONDS, self.deadline_seconds / 2)
        return Quorum(self.params.min_clients, grace) if self.params.min_clients else None

    @model_validator(mode="after")
    def _only_classes_are_listed(self) -> Self:
        if self.private and self.private.classes and not self.classifies:
            raise ValueError("a regression has no 'differential_privacy.classes'")
        return self

    @property
    def private(self) -> DifferentialPrivacy | None:
        return self.params.differential_privacy if isinstance(self.params, PrivateParams) else None

    @property
    def clients(self) -> list[str]:
        return self.holders()

    def holder(self, party: str) -> Party:
        """A host that names no label, features or weight has the guest's."""
        own, guest = self.holder_like(party), self.parties[self.guest]
        shared = {key: getattr(own, key) or getattr(guest, key) for key in ("label", "features", "weight")}
        return own.model_copy(update={**shared, "dataset_param": own.dataset_param or self.params.dataset})

    @property
    def hub(self) -> str:
        return next(iter(self.named("arbiter")), ARBITER)

    @property
    def roles(self) -> dict[str, Role]:
        return {**super().roles, self.hub: "arbiter"}

    def protections(self) -> Protections:
        return Protections(encryption="masks", fewest_clients=self.params.min_clients or len(self.clients))
