"""Scoring with a horizontal model. It is whole in its bundle, so no other party takes part."""

from __future__ import annotations

from collections.abc import Sequence

from leveret_core.errors import InputError
from leveret_core.models.base import Predictor
from leveret_core.models.bundle import Bundle
from leveret_core.models.logistic import LogisticPredictor
from leveret_core.models.trees import TreesPredictor

__all__ = ["Predictor", "load_predictor"]


def load_predictor(bundle: Bundle, allowed_modules: Sequence[str] = ()) -> Predictor:
    """`allowed_modules` are the custom modules that a network may import. Only a network imports torch."""
    algorithm = bundle.manifest.algorithm
    if algorithm == "hetero_nn":
        raise InputError("bad_model", "A vertical model cannot score alone: it needs all of its parties.")
    try:
        if algorithm == "homo_nn":
            from leveret_core.models.network import NetworkPredictor

            return NetworkPredictor(bundle, allowed_modules)
        return LogisticPredictor(bundle) if algorithm == "homo_lr" else TreesPredictor(bundle)
    except (KeyError, ValueError, TypeError, IndexError) as error:
        message = "The model's weights do not fit its manifest. Download it again."
        raise InputError("bad_model", message, detail=repr(error)) from None
