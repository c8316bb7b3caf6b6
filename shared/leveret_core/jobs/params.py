"""Settings under `params` that vertical and horizontal jobs share, by FATE's names."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from leveret_core import limits
from leveret_core.plain import Settings


def _batch_size(size: int) -> int:
    if size < 1 and size != -1:
        raise ValueError("must be a number of rows, or -1 for all of them")
    return size


BatchSize = Annotated[int, AfterValidator(_batch_size)]
Rounds = Annotated[int, Field(ge=1, le=limits.EPOCHS)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Idle = Iterator[tuple[str, str]]
"""Each a reason, and the dotted paths of the settings that have no effect for that reason."""


class PredictParam(Settings):
    threshold: float = Field(0.5, ge=0, le=1, description="A binary score above this is positive.")


class CvParam(Settings):
    """The last four settings are FATE's. They are accepted, and change nothing."""

    need_cv: bool = False
    n_splits: int = Field(5, ge=2, le=100)
    shuffle: bool = True
    random_seed: Seed = 1
    mode: Literal["hetero", "homo"] | None = None
    role: Literal["guest", "host", "arbiter"] | None = None
    output_fold_history: bool = True
    history_value_type: Literal["score", "instance"] = "score"


class Validation(Settings):
    """When a model is scored during training, and when those scores stop it."""

    validation_freqs: PositiveInt | list[NonNegativeInt] | None = Field(
        None, description="Validate after every n-th epoch, or after these epochs, counted from 0."
    )
    early_stopping_rounds: PositiveInt | None = Field(
        None, description="Stop once a watched metric has not improved for this many validations."
    )
    use_first_metric_only: bool = False
    metrics: list[str] | None = Field(None, description="The metrics that early stopping watches.")

    def due(self, epoch: int) -> bool:
        """Whether to validate after this epoch, counted from 0. Early stopping alone means after each."""
        if self.validation_freqs is None:
            return self.early_stopping_rounds is not None
        if isinstance(self.validation_freqs, list):
            return epoch in self.validation_freqs
        return (epoch + 1) % self.validation_freqs == 0


class CallbackParam(Validation):
    callbacks: list[Literal["EarlyStopping", "PerformanceEvaluate", "ModelCheckpoint"]] = Field(
        default_factory=list
    )
    save_freq: PositiveInt = 1

    def saves(self, epoch: int) -> bool:
        """Whether a checkpoint is asked for after this epoch, counted from 0."""
        return "ModelCheckpoint" in self.callbacks and epoch % self.save_freq == 0


class CommonParams(Validation):
    """The base of `params`. Validation is set here or in `callback_param`, and `validation` joins them."""

    dataset: dict[str, Any] | None = Field(None, description="How rows are shaped, as FATE's DatasetParam.")
    predict_param: PredictParam = Field(default_factory=PredictParam)
    cv_param: CvParam = Field(default_factory=CvParam)
    callback_param: CallbackParam = Field(default_factory=CallbackParam)

    @model_validator(mode="before")
    @classmethod
    def _can_be_private(cls, given: Any) -> Any:
        if isinstance(given, dict) and "differential_privacy" in given.keys() - cls.model_fields.keys():
            raise ValueError(
                "'differential_privacy' is for homo_lr and homo_nn. Trees and vertical jobs cannot promise it"
            )
        return given

    @model_validator(mode="after")
    def _validation_is_set_once(self) -> Self:
        inner = _given(self.callback_param)
        for name, value in _given(self).items():
            if inner.get(name, value) != value:
                raise ValueError(f"'{name}' has another value in 'callback_param'. Keep one of them")
        if "EarlyStopping" in self.callback_param.callbacks and not self.validation.early_stopping_rounds:
            raise ValueError("the callback EarlyStopping needs 'early_stopping_rounds'")
        return self

    @property
    def validation(self) -> CallbackParam:
        return self.callback_param.model_copy(update=_given(self))

    def idle(self) -> Idle:
        """What the other settings leave without effect. A job is warned of those that it changes."""
        if not self.cv_param.need_cv:
            yield "'need_cv' is off", "cv_param.n_splits"
        if not self.validation.early_stopping_rounds:
            watching = (
                "metrics use_first_metric_only callback_param.metrics callback_param.use_first_metric_only"
            )
            yield "there is no 'early_stopping_rounds'", watching
        if "ModelCheckpoint" not in self.callback_param.callbacks:
            yield "'callbacks' lacks ModelCheckpoint", "callback_param.save_freq"


def _given(settings: Validation) -> dict[str, Any]:
    return {name: value for name in Validation.model_fields if (value := getattr(settings, name))}
