"""The job files of the horizontal algorithms. Settings keep FATE's names."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, field_validator, model_validator

from leveret_core import limits
from leveret_core.errors import InputError
from leveret_core.jobs.base import Job, Protections, Role
from leveret_core.jobs.params import BatchSize, CommonParams, Seed
from leveret_core.nn.definitions import Network, check_network, custom_modules
from leveret_core.plain import Settings

ARBITER = "arbiter"

_Rounds = Annotated[int, Field(ge=1, le=limits.EPOCHS)]

Objective = Literal["cross_entropy", "lse", "lae", "huber", "fair", "log_cosh", "tweedie"]


class HorizontalParams(CommonParams):
    dataset: dict[str, Any] | None = Field(None, description="How rows are shaped, as FATE's DatasetParam.")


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
        if named and self.validation_fraction:
            raise ValueError("give either 'validation_fraction' or a 'validate' dataset, not both")
        if self.params.validation.early_stopping_rounds and not (named or self.validation_fraction):
            raise ValueError("'early_stopping_rounds' needs 'validation_fraction' or a 'validate' dataset")
        return self

    @property
    def clients(self) -> list[str]:
        return [self.guest, *self.hosts]

    @property
    def hub(self) -> str:
        return next(iter(self.named("arbiter")), ARBITER)

    @property
    def roles(self) -> dict[str, Role]:
        return {**super().roles, self.hub: "arbiter"}

    def protections(self) -> Protections:
        return Protections(encryption="masks")


class InitParam(Settings):
    init_method: Literal["zeros", "ones", "const", "random_uniform", "random_normal"] = Field(
        "zeros", description="Where a named optimizer starts."
    )
    init_const: float = 1.0
    fit_intercept: bool = True
    random_seed: Seed | None = None


class NoEncryption(Settings):
    """FATE's examples carry this, and FATE ignores it too: masks protect the sums."""

    method: None = None
    key_length: PositiveInt | None = None


class LogisticParams(HorizontalParams):
    penalty: Literal["l1", "l2", "none"] | None = "l2"
    alpha: NonNegativeFloat = Field(1e-4, description="Weighs |w|²/2 or |w| against the mean log loss.")
    multi_class: Literal["multinomial", "ovr"] = "multinomial"
    optimizer: Literal["sgd", "nesterov_momentum_sgd", "rmsprop", "adam", "adagrad"] | None = Field(
        None, description="By default the pooled problem is solved exactly."
    )
    max_iter: _Rounds | None = Field(None, description="By default 1000, or 100 epochs of a named optimizer.")
    early_stop: Literal["diff", "abs", "weight_diff", "none"] | None = "diff"
    tol: NonNegativeFloat | None = Field(None, description="By default 1e-8, or 1e-4 for a named optimizer.")
    learning_rate: float = Field(0.01, gt=0)
    decay: NonNegativeFloat = 0.0
    decay_sqrt: bool = True
    batch_size: BatchSize = -1
    aggregate_iters: PositiveInt = 1
    init_param: InitParam = Field(default_factory=InitParam)
    encrypt_param: NoEncryption | None = None
    seed: Seed = 100


class LogisticJob(HorizontalJob):
    algorithm: Literal["homo_lr"]
    params: LogisticParams = Field(default_factory=LogisticParams)

    @property
    def seed(self) -> int:
        named = self.params.init_param.random_seed
        return self.params.seed if named is None else named


class NetworkParams(HorizontalParams):
    task_type: Literal["auto", "classification", "binary", "multi", "regression"] = "auto"
    epochs: _Rounds = 10
    batch_size: BatchSize = 256
    shuffle: bool = True
    early_stop: Literal["diff", "abs", "none"] | None = None
    tol: NonNegativeFloat = 1e-4
    weighted_aggregation: bool = Field(True, description="Weigh each client by its rows, or all equally.")
    aggregate_every_n_epoch: PositiveInt | None = None
    keep_optimizer_state: bool | None = Field(
        None, description="Across averages, as FATE does. By default only if they are under 20 steps apart."
    )
    proximal_mu: NonNegativeFloat = Field(0.0, description="FedProx: the pull towards the last average.")
    seed: Seed = 100
    torch_seed: Seed | None = Field(None, description="FATE's name for `seed`.")
    # FATE's, accepted without effect: sums are always masked, and the site file chooses the hardware.
    secure_aggregate: bool = True
    server_init: bool = False
    checkpoint_save_freqs: PositiveInt | None = None
    cuda: bool | int | list[int] | None = None
    pin_memory: bool = True
    data_loader_worker: int = 0
    save_to_local_dir: bool = False
    collate_fn: None = None
    collate_fn_params: None = None


class NetworkJob(HorizontalJob):
    algorithm: Literal["homo_nn"]
    model: Network
    loss: dict[str, Any]
    optimizer: dict[str, Any] = Field({"optimizer": "Adam", "lr": 0.01})
    params: NetworkParams = Field(default_factory=NetworkParams)

    @model_validator(mode="after")
    def _model_is_a_network(self) -> Self:
        try:
            check_network(self.model, "model")
            self.custom_modules(self.guest)
        except InputError as error:
            raise ValueError(error.message) from None
        return self

    @property
    def seed(self) -> int:
        return self.params.seed if self.params.torch_seed is None else self.params.torch_seed

    def custom_modules(self, party: str) -> set[str]:
        return set() if party == self.hub else custom_modules(self.model, self.loss)


class Penalties(Settings):
    l2: NonNegativeFloat = 0.1
    l1: NonNegativeFloat = 0.0


class TreeParam(Settings):
    max_depth: int = Field(5, ge=1, le=32, description="Levels of splits.")
    criterion_method: Literal["xgboost"] = "xgboost"
    criterion_params: Penalties = Field(default_factory=Penalties, description="[L2, L1], or {l2:, l1:}.")
    min_sample_split: PositiveInt = 2
    min_leaf_node: int = Field(10, ge=0, description="The fewest pooled rows in a leaf.")
    min_child_weight: NonNegativeFloat = 0.0
    min_impurity_split: NonNegativeFloat = Field(0.0, description="A split must gain more than this.")
    max_split_nodes: PositiveInt = Field(65536, description="The most nodes in one message.")
    feature_importance_type: Literal["split", "gain"] = "split"
    # FATE's, accepted without effect: it reads them from `params`, as we do.
    use_missing: bool | None = None
    zero_as_missing: bool | None = None
    n_iter_no_change: bool | None = None
    tol: float | None = None
    deterministic: bool | None = None

    @field_validator("criterion_params", mode="before")
    @classmethod
    def _takes_a_list(cls, given: Any) -> Any:
        listed = isinstance(given, list) and len(given) <= 2
        return dict(zip(("l2", "l1"), given, strict=False)) if listed else given


class ObjectiveParam(Settings):
    objective: Objective
    params: list[float] | None = Field(None, max_length=1)

    @model_validator(mode="after")
    def _constant_is_in_range(self) -> Self:
        if self.objective in ("huber", "fair") and not self.constant > 0:
            raise ValueError(f"{self.objective} needs 'params: [x]' with x above 0")
        if self.objective == "tweedie" and not 1 <= self.constant < 2:
            raise ValueError("tweedie needs 'params: [x]' with x from 1 up to, but not including, 2")
        return self

    @property
    def constant(self) -> float:
        return self.params[0] if self.params else 0.0


class TreesParams(HorizontalParams):
    task_type: Literal["classification", "regression"] | None = Field(
        None, description="By default that of the objective, or classification."
    )
    objective_param: ObjectiveParam | None = None
    num_trees: _Rounds = Field(50, description="Boosting rounds; extra rounds on a warm start.")
    learning_rate: float = Field(0.1, gt=0)
    boost_from_average: bool = Field(
        True, description="Start from the best constant, or from 0 as FATE does."
    )
    bin_num: int = Field(32, ge=2, le=1024)
    binning_error: float = Field(1e-4, ge=0, le=1)
    subsample_feature_rate: float = Field(1.0, gt=0, le=1)
    random_seed: Seed = 100
    n_iter_no_change: bool = Field(False, description="Stop when the loss moves by less than `tol`.")
    tol: NonNegativeFloat = 1e-4
    use_missing: bool = Field(True, description="Gaps are always routed; `zero_as_missing` needs this.")
    zero_as_missing: bool = False
    multi_mode: Literal["single_output", "multi_output"] = "single_output"
    backend: Literal["distributed", "memory"] | None = Field(None, description="FATE's; without effect.")
    tree_param: TreeParam = Field(default_factory=TreeParam)

    @model_validator(mode="after")
    def _objective_fits_the_task(self) -> Self:
        name = self.objective.objective
        if self.task_type and (self.task_type == "classification") != (name == "cross_entropy"):
            raise ValueError(f"the objective '{name}' does not fit 'task_type: {self.task_type}'")
        return self

    @property
    def objective(self) -> ObjectiveParam:
        default: Objective = "lse" if self.task_type == "regression" else "cross_entropy"
        return self.objective_param or ObjectiveParam(objective=default)


class TreesJob(HorizontalJob):
    algorithm: Literal["homo_secureboost"]
    params: TreesParams = Field(default_factory=TreesParams)

    @property
    def seed(self) -> int:
        return self.params.random_seed
