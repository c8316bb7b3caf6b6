"""The components of the vertical algorithms, whose parties hold different columns of the same rows."""

from __future__ import annotations

import warnings
from typing import Any, ClassVar, Self

from leveret.pipeline.component import PartyId
from leveret.pipeline.sequential import Sequential
from leveret.pipeline.trainer import NetworkTrainer, Trainer
from leveret_core.errors import InputError
from leveret_core.nn.definitions import is_kind

_BOTTOM, _TOP, _INTERACTIVE = "bottom_nn_define", "top_nn_define", "interactive_layer_define"
_BINNED = "binned"


class _Vertical(Trainer):
    def settings_for(self, role: str, party_id: PartyId) -> dict[str, Any]:
        settings = super().settings_for(role, party_id)
        if role == "host" and settings.get("label") == self.settings.get("label"):
            settings.pop("label", None)
        return settings


class _Regression(_Vertical):
    only_fates: ClassVar[tuple[str, ...]] = (
        *("optimizer", "learning_rate", "decay", "decay_sqrt", "early_stop", "sqn_param", "stepwise_param"),
        *("batch_size", "batch_strategy", "masked_rate", "shuffle"),
        *("encrypt_param", "encrypted_mode_calculator_param", "floating_point_precision"),
    )


class HeteroLR(_Regression):
    """Logistic regression or, with `scorecard`, a points scorecard."""

    module = "HeteroLR"


class HeteroLinR(_Regression):
    """Linear regression."""

    module = "HeteroLinR"


class HeteroPoisson(_Regression):
    """Poisson regression, of counts."""

    module = "HeteroPoisson"
    only_fates = (*_Regression.only_fates, "exposure_colname")


class HeteroSecureBoost(_Vertical):
    """Gradient-boosted trees."""

    module = "HeteroSecureBoost"
    only_fates = (
        *("boosting_strategy", "work_mode", "tree_num_per_party", "guest_depth", "host_depth"),
        *("cipher_compress", "cipher_compress_error", "encrypt_param", "encrypted_mode_calculator_param"),
        *("complete_secure", "new_ver", "sparse_optimization", "run_goss", "top_rate", "other_rate"),
        *("EINI_inference", "EINI_random_mask", "EINI_complexity_check"),
    )


class HeteroNN(_Vertical, NetworkTrainer):
    """A network. Each party has a bottom network, and the guest the top."""

    module = "HeteroNN"

    def component_param(self, **settings: Any) -> Self:
        for key, what in ((_TOP, "top model"), (_INTERACTIVE, "interactive layer")):
            if settings.get(key) is not None and self.role not in ("common", "guest"):
                raise WrongRole("bad_role", f"A {self.role} cannot set the {what}: it is the guest's.")
        if not _is_binned(settings.get(_BOTTOM)):
            return super().component_param(**settings)
        super().component_param(**settings | {_BOTTOM: None})
        return Trainer.component_param(self, **{_BOTTOM: _BINNED})  # It is no network to be read.

    def add_bottom_model(self, model: Any, out_dim: int | None = None) -> Self:
        """Set this party's own network. As in FATE, a second call replaces the first.

        A host's is by default `"binned"`, which gets no gradient and gives the guest `out_dim` values a row.
        """
        self._replace(_BOTTOM, model, "bottom model")
        self.settings.pop("out_dim", None)
        return self if out_dim is None else self.component_param(out_dim=out_dim)

    def add_top_model(self, model: Any) -> Self:
        """Set the guest's network above the interactive layer."""
        return self._replace(_TOP, model, "top model")

    def set_interactive_layer(self, layer: Any) -> Self:
        """Set the `InteractiveLayer` that joins the bottoms."""
        if isinstance(layer, dict) and "out_dim" in layer:
            layer = {"layer": "InteractiveLayer"} | layer
        first, *others = Sequential(layer).layers()
        if self.role in ("common", "guest") and (others or not is_kind(first, "InteractiveLayer")):
            raise InputError("bad_network", "The interactive layer must be an InteractiveLayer(out_dim=...).")
        return self._replace(_INTERACTIVE, layer, "interactive layer")

    set_interactve_layer = set_interactive_layer  # as FATE spelt it in many releases

    def get_bottom_model(self) -> Any:
        """This party's bottom, or None. The common component gives its own, or else each party's by id."""
        return self._held(_BOTTOM)

    def get_top_model(self) -> Any:
        """As `get_bottom_model`, for the top."""
        return self._held(_TOP)

    def _replace(self, key: str, model: Any, what: str) -> Self:
        had_one = self.settings.get(key) is not None
        self.component_param(**{key: model if _is_binned(model) else Sequential(model)})
        if had_one:
            advice = "To chain layers, give them in one Sequential."
            warnings.warn(f"This {what} replaces the one given before. {advice}", stacklevel=3)
        return self

    def _held(self, key: str) -> Any:
        if own := self.settings.get(key) or self.common.settings.get(key):
            return _model(own)
        held = {
            party: _model(instance.settings[key])
            for (role, ids), instance in self.instances.items()
            if instance.settings.get(key)
            for party in ids or [role]
        }
        return held or None


def _is_binned(given: Any) -> bool:
    return isinstance(given, str) and given.strip().casefold() == _BINNED


def _model(given: Any) -> Any:
    return given if isinstance(given, str) else given.get_model()


class WrongRole(InputError, RuntimeError):
    """A RuntimeError too, which is what FATE raises."""
