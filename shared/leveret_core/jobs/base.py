"""What the job files of all algorithms have in common."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Any, Final, Literal, Self

from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr, field_validator, model_validator

from leveret_core import limits
from leveret_core.algorithms import algorithm_named
from leveret_core.data.names import column_key
from leveret_core.errors import InputError
from leveret_core.jobs.names import DatasetName, ModelRef, Name, PartyName
from leveret_core.jobs.params import Validation
from leveret_core.jobs.private import DifferentialPrivacy
from leveret_core.nn.definitions import Network
from leveret_core.plain import Settings

Role = Literal["guest", "host", "arbiter"]
Label = StrictBool | StrictInt | StrictFloat | StrictStr
Codes = Annotated[list[float | date], Field(max_length=limits.SPECIAL_VALUES)]
ClassWeight = Literal["balanced"] | dict[str, Annotated[float, Field(gt=0, le=1e12)]]

NO_GRADIENT: Final = "no_gradient"
"""The label protection of a job that sends its hosts nothing to protect. Every policy accepts it."""


class Party(Settings):
    role: Role
    dataset: DatasetName | None = Field(None, description="The dataset's name at this party's site.")
    validation: DatasetName | None = Field(None, alias="validate", description="A dataset to validate on.")
    id: Literal[0] | str | list[str] = Field(
        "id", description="The column, or columns, that identify a row. 0 means the first column."
    )
    label: str | None = Field(None, description="The column to predict.")
    features: list[str] | None = Field(None, description="The columns to train on; by default all others.")
    exclude: list[str] = Field([], description="Columns to leave out.")
    special_values: Codes | dict[str, Codes] = Field(
        [], description="Codes that are not amounts, such as -999: for all columns, or for each."
    )
    weight: str | None = Field(None, description="The column that holds each row's weight.")
    bottom: Network | None = Field(None, description="This party's own network in a vertical job.")
    dataset_param: dict[str, Any] | None = Field(
        None, description="Replaces `params.dataset` for this party."
    )

    @model_validator(mode="after")
    def _weight_is_a_column_of_its_own(self) -> Self:
        others = [self.label or "", *(self.features or [])]
        if self.weight is not None and column_key(self.weight) in map(column_key, others):
            raise ValueError("the 'weight' column cannot also be the label or one of the 'features'")
        return self

    @property
    def datasets(self) -> list[str]:
        return [name for name in (self.dataset, self.validation) if name]


@dataclass(frozen=True)
class Protections:
    """What a job does to protect its parties, as far as site policies rule on it."""

    encryption: Literal["lattice", "paillier", "none", "masks"]
    key_length: int | None = None
    labels: str | None = None
    """The method of label protection; None where the job neither names one nor gets one by default."""
    epsilon: float | None = None
    out_dim: int | None = None
    decoy_rate: float | None = None
    """The share of a host's cells that are decoys, where the guest could otherwise work them all out."""
    fewest_clients: int | None = None
    """The fewest whose values a masked sum may hold."""
    out_dims: Mapping[str, int] = field(default_factory=dict, compare=False)
    """Each host's own `out_dim`, where they can differ."""

    def out_dim_of(self, party: str) -> int | None:
        return self.out_dims.get(party, self.out_dim)


@dataclass(frozen=True)
class Quorum:
    """A job's terms for going on without hosts that stay silent."""

    min_clients: int
    grace_seconds: float


class Job(Settings):
    """A validated job file. Each algorithm has a subclass that adds its own settings."""

    version: Literal[1] = 1
    name: Name = Field(description="The name under which the model is registered.")
    algorithm: str
    description: str = Field("", max_length=2000)
    parties: dict[PartyName, Party] = Field(max_length=limits.PARTIES)
    positive_label: Label | None = Field(None, description="By default the class that sorts last.")
    class_weight: ClassWeight | None = Field(None, description="`balanced`, or a weight for each class.")
    validation_fraction: float = Field(0.0, ge=0, lt=1, description="Rows held out by a hash of their id.")
    warm_start: str | None = Field(None, description="A registered model to go on from.")
    scale: Literal["standard", "minmax", "none"] = "standard"
    impute: Literal["mean", "none"] | float = Field("mean", description="How gaps are filled; or a number.")
    deadline_seconds: float = Field(600, ge=1, le=7 * 86400, description="How long a party may stay away.")

    @field_validator("class_weight", mode="before")
    @classmethod
    def _names_classes_as_text(cls, given: Any) -> Any:
        """YAML allows a key such as `1` or `true`, and JSON does not."""
        return {str(label): weight for label, weight in given.items()} if isinstance(given, dict) else given

    @field_validator("warm_start")
    @classmethod
    def _names_a_model(cls, text: str | None) -> str | None:
        try:
            return text and ModelRef.parse(text) and text
        except InputError as error:
            raise ValueError(error.message) from None

    @model_validator(mode="after")
    def _has_a_guest_and_hosts(self) -> Self:
        if len(self.named("guest")) != 1:
            raise ValueError("exactly one party must have 'role: guest'")
        if not self.hosts:
            raise ValueError("at least one party must have 'role: host'")
        for name, party in self.parties.items():
            if party.role not in algorithm_named(self.algorithm).roles:
                kind = "vertical" if self.vertical else "horizontal"
                raise ValueError(f"a {kind} job has no {party.role}. Remove that party")
            if (party.role == "arbiter") != (party.dataset is None):
                needs = "is an arbiter, which has no" if party.dataset else "needs a"
                raise ValueError(f"party '{name}' {needs} 'dataset'")
        return self

    def _check_validation(self, validation: Validation, named: bool) -> None:
        """`named` is whether the job has a 'validate' dataset."""
        if named and self.validation_fraction:
            raise ValueError("give either 'validation_fraction' or a 'validate' dataset, not both")
        if validation.early_stopping_rounds and not (named or self.validation_fraction):
            raise ValueError("'early_stopping_rounds' needs 'validation_fraction' or a 'validate' dataset")

    @property
    def vertical(self) -> bool:
        return algorithm_named(self.algorithm).vertical

    def named(self, role: Role) -> list[str]:
        return [name for name, party in self.parties.items() if party.role == role]

    @property
    def guest(self) -> str:
        """The lead party."""
        return self.named("guest")[0]

    @property
    def hosts(self) -> list[str]:
        return self.named("host")

    def holders(self, absent: Collection[str] = ()) -> list[str]:
        """The parties with data, the guest first, but for those that are `absent`."""
        return [name for name in (self.guest, *self.hosts) if name not in absent]

    def holder_like(self, party: str) -> Party:
        """`party` if it has data in this job, and otherwise the guest."""
        return self.parties[party if party in self.hosts else self.guest]

    def holder(self, party: str) -> Party:
        """`holder_like`, with the settings filled in that it takes from elsewhere in the job."""
        raise NotImplementedError

    def with_all_rows(self) -> Self:
        """The same job without validation, so that it uses every row of each `dataset`."""
        parties = {name: one.model_copy(update={"validation": None}) for name, one in self.parties.items()}
        return self.model_copy(update={"parties": parties, "validation_fraction": 0.0})

    @property
    def classifies(self) -> bool:
        """Whether the label holds classes, and not amounts."""
        raise NotImplementedError

    @property
    def weighted(self) -> bool:
        """Whether rows may count unequally in training."""
        return bool(self.class_weight) or self.has_weight_column

    @property
    def has_weight_column(self) -> bool:
        """Whether they do in its metrics too."""
        return any(party.weight for party in self.parties.values())

    @property
    def roles(self) -> dict[str, Role]:
        """Everyone who takes part, with an arbiter that the file leaves unsaid."""
        return {name: party.role for name, party in self.parties.items()}

    @property
    def hub(self) -> str:
        """The party that all others talk to. They have no links to each other."""
        return self.guest

    @property
    def seed(self) -> int:
        """The job's public seed."""
        raise NotImplementedError

    @property
    def quorum(self) -> Quorum | None:
        """None if the job needs all of its parties."""
        return None

    @property
    def private(self) -> DifferentialPrivacy | None:
        """Its `differential_privacy`, if it has any."""
        return None

    def protections(self) -> Protections:
        raise NotImplementedError

    def score_at(self, points: float) -> float:
        """The score above which a row has fewer than these points."""
        raise InputError("bad_option", f"'{self.name}' is no scorecard, so give its cut-off as a score.")

    def custom_modules(self, party: str) -> set[str]:
        """The modules that `party` would import to build its networks and loss."""
        return set()

    def document(self) -> dict[str, Any]:
        """The job as JSON-safe data, holding only the settings that were given."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)
