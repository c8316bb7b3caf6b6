"""The job file of a vertical network."""

from __future__ import annotations

from typing import Any, Final, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from leveret_core import limits
from leveret_core.errors import InputError
from leveret_core.jobs.base import NO_GRADIENT, Party, Protections
from leveret_core.jobs.names import PartyName
from leveret_core.jobs.params import BatchSize, Idle, Rounds, Seed
from leveret_core.nn.definitions import Network, check_network, custom_modules
from leveret_core.plain import Settings
from leveret_core.vertical.job import VerticalJob, VerticalParams

LEAST_SCORED_AT_ONCE = 64
BINNED: Final = "binned"
_BINNED_OUT_DIM = 2

LabelMethod = Literal["decoy", "coae", "none"]


class NetworkParty(Party):
    bottom: Network | Literal["binned"] | None = Field(  # type: ignore[assignment]
        None, description="This party's own network. A host's is by default `binned`, which gets no gradient."
    )
    out_dim: int | None = Field(
        None, ge=1, le=limits.INTERACTIVE_WIDTH, description="A binned host's values a row; by default 2."
    )

    @model_validator(mode="before")
    @classmethod
    def _knows_its_one_word(cls, given: Any) -> Any:
        bottom = given.get("bottom") if isinstance(given, dict) else None
        if isinstance(bottom, str) and bottom.strip().casefold() != BINNED:
            raise ValueError("'bottom' must be a list of layers, or the word 'binned'")
        return given

    @model_validator(mode="after")
    def _only_a_host_is_binned(self) -> Self:
        if self.bottom == BINNED and self.role != "host":
            raise ValueError("only a host's 'bottom' can be 'binned'. List the guest's layers")
        if self.out_dim is not None and not self.is_binned:
            raise ValueError("'out_dim' goes with 'bottom: binned'. Others have that of 'interactive'")
        return self

    @property
    def is_binned(self) -> bool:
        return self.role == "host" and self.bottom in (None, BINNED)


class Interactive(Settings):
    """dropout(activation(the guest's linear map + the sum of the hosts' linear maps))."""

    layer: Literal["InteractiveLayer"] = "InteractiveLayer"
    out_dim: int = Field(ge=1, le=limits.INTERACTIVE_WIDTH)
    activation: Literal["relu", "tanh", "sigmoid", "none"] | None = "relu"
    dropout: float | None = Field(None, ge=0, lt=1, description="The probability of dropping a value.")
    guest_dim: PositiveInt | None = Field(None, description="Checked if given; inferred otherwise.")
    host_dim: PositiveInt | list[PositiveInt | None] | None = Field(
        None, description="For all hosts, or each."
    )
    host_num: PositiveInt | None = None
    guest_bias: bool = True
    host_bias: bool = True
    need_guest: bool = Field(True, description="If false, the guest brings labels only.")
    initializer: dict[str, Any] | None = None


class EncryptParam(Settings):
    method: Literal["lattice", "paillier", "none"] = "lattice"
    key_length: PositiveInt = Field(2048, description="Bits of a Paillier key.")


class LabelProtection(Settings):
    method: LabelMethod = "decoy"
    epsilon: float | None = Field(
        None, ge=0.01, le=50, description="For decoys; lower hides more. By default 1 for two classes."
    )
    bounds: tuple[float, float] | None = Field(
        None, description="For a regression's decoys: the label's range. By default that of the guest's file."
    )

    @model_validator(mode="after")
    def _bounds_are_in_order(self) -> Self:
        if self.bounds and self.bounds[0] >= self.bounds[1]:
            raise ValueError("'bounds' must be [lowest, highest]")
        return self


class SelectorParam(Settings):
    method: Literal["relative"] | None = None
    selective_size: int = Field(1024, ge=2, le=1_000_000, description="How many recent losses rank a row.")
    beta: float = Field(1, gt=0, description="A row of rank q is kept with probability q^(1/beta).")
    min_prob: float = Field(0, ge=0, lt=1, description="A row ranked below this is never kept.")
    random_state: Seed | None = None


class CoaeParam(Settings):
    enable: bool = False
    epoch: int = Field(50, ge=1, le=10_000)
    lr: float = Field(0.001, gt=0)
    lambda1: float = Field(1.0, ge=0)
    lambda2: float = Field(2.0, ge=0)
    verbose: bool = False


class HeteroNNParams(VerticalParams):
    task_type: Literal["classification", "regression"] = "classification"
    epochs: Rounds = 10
    batch_size: BatchSize = 256
    shuffle: Literal["each_epoch", "once"] = Field("each_epoch", description="`once` is FATE's fixed order.")
    early_stop: Literal["diff", "none"] | None = "diff"
    tol: float = Field(1e-5, ge=0, description="Stop when two epochs' losses differ by less.")
    interactive_layer_lr: float = Field(0.1, ge=0, description="The interactive layer's rate of plain SGD.")
    binned_layer_lr: float = Field(0.5, ge=0, description="The same for the weights of a binned host's bins.")
    seed: Seed = 100
    encrypt_param: EncryptParam = Field(default_factory=EncryptParam)
    floating_point_precision: int | None = Field(
        None, ge=0, le=63, description="Fraction bits that the encrypted layer keeps; by default 13."
    )
    label_protection: LabelProtection | None = Field(None, description="Decoys by default, for classes.")
    selector_param: SelectorParam = Field(default_factory=SelectorParam)
    coae_param: CoaeParam = Field(default_factory=CoaeParam)
    baseline: bool = Field(False, description="Also train on the guest's columns alone, for comparison.")

    @model_validator(mode="after")
    def _protection_fits_the_task(self) -> Self:
        if self.coae_param.enable and self.label_method != "coae":
            raise ValueError("'coae_param' is enabled, but 'label_protection' names another method. Keep one")
        regression = self.task_type == "regression"
        if regression and self.label_method == "coae":
            raise ValueError("coae protects classes only. For a regression, use the method 'decoy'")
        if not regression and self.label_protection and self.label_protection.bounds:
            raise ValueError("'label_protection.bounds' is for a regression. Leave it out")
        return self

    @property
    def tolerance(self) -> float | None:
        """None where settled losses stop nothing."""
        return self.tol if self.early_stop == "diff" and not self.selector_param.method else None

    def idle(self) -> Idle:
        yield from super().idle()
        if self.encrypt_param.method != "paillier":
            yield "only Paillier has a key length", "encrypt_param.key_length"
        if self.encrypt_param.method == "none":
            yield "nothing is encrypted", "floating_point_precision"
        if self.label_method != "decoy":
            yield "there are no decoys", "label_protection.epsilon label_protection.bounds"
        if self.label_method != "coae":
            yield "CoAE is off", "coae_param.epoch coae_param.lr coae_param.lambda1 coae_param.lambda2"
        if self.selector_param.method is None:
            selection = "selector_param.selective_size selector_param.beta selector_param.min_prob"
            yield "'selector_param' has no 'method'", selection

    @property
    def label_method(self) -> LabelMethod | None:
        """None where the job neither names a method nor gets one by default."""
        if self.label_protection:
            return self.label_protection.method
        if self.coae_param.enable:
            return "coae"
        return "decoy" if self.task_type == "classification" else None


class HeteroNNJob(VerticalJob):
    algorithm: Literal["hetero_nn"]
    parties: dict[PartyName, NetworkParty] = Field(max_length=limits.PARTIES)  # type: ignore[assignment]
    interactive: Interactive
    top: Network
    loss: dict[str, Any]
    optimizer: dict[str, Any] = Field(default={"optimizer": "Adam", "lr": 0.01})
    params: HeteroNNParams = Field(default_factory=HeteroNNParams)

    @field_validator("interactive", mode="before")
    @classmethod
    def _takes_a_network_of_one_layer(cls, given: Any) -> Any:
        members = list(given.values()) if isinstance(given, dict) else given
        lone = members[0] if isinstance(members, list) and len(members) == 1 else None
        return lone if isinstance(lone, dict) and "out_dim" in lone else given

    @model_validator(mode="after")
    def _parties_have_bottoms(self) -> Self:
        guest = self.parties[self.guest]
        if guest.features and guest.bottom is None:
            raise ValueError(f"the guest '{self.guest}' lists 'features', so it needs a 'bottom'")
        if self.binned and self.params.selector_param.method:
            raise ValueError(
                "'selector_param' tells each host which rows have a high loss, and so gives labels away to "
                "a binned one. Leave it out, or give each host a 'bottom' of layers"
            )
        return self

    @model_validator(mode="after")
    def _settings_fit_each_other(self) -> Self:
        hosts, widths = len(self.hosts), self.interactive.host_dim
        if self.interactive.host_num not in (None, hosts) or (
            isinstance(widths, list) and len(widths) != hosts
        ):
            raise ValueError(f"'interactive.host_num' and 'host_dim' must fit the job's {hosts} hosts")
        rules = {str(part).casefold(): rule for part, rule in (self.interactive.initializer or {}).items()}
        if rules.get("weight") and self.params.encrypt_param.method != "none":
            raise ValueError(
                "'interactive.initializer' cannot set weights under encryption: a rule such as 'eye' would "
                "make the secret matrix known. Leave 'weight' out"
            )
        if (self.params.baseline or self.params.fallback) and self.bottom(self.guest) is None:
            key = "baseline" if self.params.baseline else "fallback"
            raise ValueError(f"'{key}' trains on the guest's own columns, so the guest needs a 'bottom'")
        try:
            check_network(self.top, "top")
            for name in self.parties:
                if (bottom := self.bottom(name)) is not None:
                    check_network(bottom, f"{name}'s bottom")
                self.custom_modules(name)
        except InputError as error:
            raise ValueError(error.message) from None
        return self

    @property
    def classifies(self) -> bool:
        return self.params.task_type == "classification"

    @property
    def seed(self) -> int:
        return self.params.seed

    def bottom(self, party: str) -> Network | None:
        """A party's own network. A binned host has none, nor has a guest that brings labels only."""
        unused, bottom = party == self.guest and not self.interactive.need_guest, self.parties[party].bottom
        return None if unused or isinstance(bottom, str) else bottom

    @property
    def binned(self) -> dict[str, int]:
        """The hosts that get no gradient, each with its `out_dim`."""
        hosts = ((name, party) for name, party in self.parties.items() if party.is_binned)
        return {name: party.out_dim or _BINNED_OUT_DIM for name, party in hosts}

    @property
    def label_method(self) -> str | None:
        """As that of `params`, which applies only if some host gets a gradient."""
        return NO_GRADIENT if len(self.binned) == len(self.hosts) else self.params.label_method

    def features(self, party: str) -> list[str] | None:
        return [] if party == self.guest and self.bottom(party) is None else super().features(party)

    @property
    def scored_at_once(self) -> int:
        size, most = self.params.batch_size, super().scored_at_once
        return most if size == -1 else min(max(size, LEAST_SCORED_AT_ONCE), most)

    def stated_width(self, party: str) -> int | None:
        """The width that `interactive` expects of a party's bottom, if it says."""
        if party == self.guest:
            return self.interactive.guest_dim
        widths = self.interactive.host_dim
        return widths[self.hosts.index(party)] if isinstance(widths, list) else widths

    def protections(self) -> Protections:
        cipher, labels, asked = self.params.encrypt_param, self.label_method, self.params.label_protection
        out_dims = dict.fromkeys(self.hosts, self.interactive.out_dim) | self.binned
        return Protections(
            encryption=cipher.method,
            key_length=cipher.key_length if cipher.method == "paillier" else None,
            labels=labels,
            epsilon=asked.epsilon if asked and labels == "decoy" else None,
            out_dim=max(out_dims.values()),
            out_dims=out_dims,
        )

    def custom_modules(self, party: str) -> set[str]:
        return custom_modules(self.bottom(party), *([self.top, self.loss] if party == self.guest else []))
