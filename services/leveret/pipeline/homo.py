"""The components of the horizontal algorithms, whose parties hold different rows of the same columns."""

from __future__ import annotations

from typing import Any, Self

from leveret.pipeline.trainer import NetworkTrainer, Trainer


class HomoLR(Trainer):
    """Logistic regression."""

    module = "HomoLR"


class HomoSecureBoost(Trainer):
    """Gradient-boosted trees."""

    module = "HomoSecureBoost"


class HomoNN(NetworkTrainer):
    """A network, given as `model`, `loss` and `optimizer`.

    Settings such as `epochs` are keywords, or grouped in `trainer=TrainerParam(...)`.
    """

    module = "HomoNN"

    def component_param(self, **settings: Any) -> Self:
        if "model" in settings:
            settings["nn_define"] = settings.pop("model")
        return super().component_param(**settings)

    def get_model(self) -> Any:
        """The network that was given, untrained, or None."""
        held = self.settings.get("nn_define") or self.common.settings.get("nn_define")
        return held.get_model() if held else None
