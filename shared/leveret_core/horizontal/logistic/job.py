"""The job file of `homo_lr`. Settings keep FATE's names."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from leveret_core.horizontal.job import PRIVATE_LOSS, PRIVATE_STEPS, HorizontalJob, PrivateParams
from leveret_core.jobs.params import BatchSize, Idle, Rounds, Seed
from leveret_core.plain import Settings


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


class LogisticParams(PrivateParams):
    penalty: Literal["l1", "l2", "none"] | None = "l2"
    alpha: NonNegativeFloat = Field(1e-4, description="Weighs |w|²/2 or |w| against the mean log loss.")
    multi_class: Literal["multinomial", "ovr"] = "multinomial"
    optimizer: Literal["sgd", "nesterov_momentum_sgd", "rmsprop", "adam", "adagrad"] | None = Field(
        None, description="By default the pooled problem is solved exactly."
    )
    max_iter: Rounds | None = Field(None, description="By default 1000, or 100 epochs of a named optimizer.")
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

    def idle(self) -> Idle:
        yield from super().idle()
        if self.differential_privacy:
            yield PRIVATE_STEPS, "aggregate_iters"
            yield PRIVATE_LOSS, "early_stop tol"
            yield "with 'differential_privacy', the weights start at 0", "init_param.init_method"
            if self.optimizer is None:
                yield "without an 'optimizer', the rate falls evenly to 0", "decay"
        elif self.optimizer is None:
            steps = "learning_rate decay batch_size aggregate_iters early_stop init_param.init_method"
            yield "without an 'optimizer', the problem is solved exactly", steps
        if self.penalty in (None, "none"):
            yield "there is no 'penalty'", "alpha"


class LogisticJob(HorizontalJob):
    algorithm: Literal["homo_lr"]
    params: LogisticParams = Field(default_factory=LogisticParams)

    @property
    def classifies(self) -> bool:
        return True

    @property
    def seed(self) -> int:
        named = self.params.init_param.random_seed
        return self.params.seed if named is None else named
