"""The job file of `homo_nn`. Settings keep FATE's names."""

from __future__ import annotations

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from leveret_core.errors import InputError
from leveret_core.horizontal.job import PRIVATE_LOSS, PRIVATE_STEPS, HorizontalJob, PrivateParams
from leveret_core.jobs.params import BatchSize, Idle, Rounds, Seed
from leveret_core.nn.definitions import Network, check_network, custom_modules, is_kind, layers
from leveret_core.nn.privacy import check_private

_DISTANCES = ("mseloss", "l1loss", "smoothl1loss", "huberloss", "poissonnllloss")


class NetworkParams(PrivateParams):
    task_type: Literal["auto", "classification", "binary", "multi", "regression"] = "auto"
    epochs: Rounds = 10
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

    def idle(self) -> Idle:
        yield from super().idle()
        yield "sums are always masked", "secure_aggregate"
        yield "each site's file chooses its hardware", "cuda data_loader_worker"
        if self.differential_privacy:
            averaging = "weighted_aggregation aggregate_every_n_epoch keep_optimizer_state proximal_mu"
            yield PRIVATE_STEPS, f"shuffle {averaging}"
            yield PRIVATE_LOSS, "early_stop"
        if self.early_stop in (None, "none"):
            yield "there is no 'early_stop'", "tol"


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
            if self.private:
                check_private(self.model, "model")
        except InputError as error:
            raise ValueError(error.message) from None
        return self

    @property
    def classifies(self) -> bool:
        """`auto` is a regression where the loss is a distance and the network gives no probabilities."""
        if self.params.task_type != "auto":
            return self.params.task_type != "regression"
        *_, last = layers(self.model, "model")
        distance = str(self.loss.get("loss_fn")).casefold() in _DISTANCES
        return not distance or is_kind(last.definition, "Sigmoid", "Softmax")

    @property
    def seed(self) -> int:
        return self.params.seed if self.params.torch_seed is None else self.params.torch_seed

    def custom_modules(self, party: str) -> set[str]:
        return set() if party == self.hub else custom_modules(self.model, self.loss)
