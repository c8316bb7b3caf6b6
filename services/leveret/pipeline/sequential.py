"""Networks, losses and optimizers, from whatever a user holds to the definitions in a job."""

from __future__ import annotations

from typing import Any, Literal

from torch import nn, optim

from leveret.pipeline.keras_layers import is_keras, translate_layers
from leveret.pipeline.keras_training import LOSS_NAMES, translate_loss, translate_optimizer
from leveret_core.errors import InputError
from leveret_core.nn.definitions import Entry, check_network, is_layer, steps
from leveret_core.nn.describe import describe_loss, describe_network, describe_optimizer
from leveret_core.nn.optimizers import check_trainable

LayerType = Literal["torch", "keras", "definition"]


class Sequential:
    """Holds a network of torch modules, Keras layers or definitions. A job gets only its structure."""

    def __init__(self, *layers: Any) -> None:
        self._parts: list[Any] = []
        for layer in layers:
            self.add(layer)

    def add(self, layer: Any) -> None:
        """Append a layer or a whole network. One that cannot be described is refused here, by name."""
        parts = [*self._parts, *(layer._parts if isinstance(layer, Sequential) else [layer])]
        if len(kinds := {_layer_type(part) for part in parts}) > 1:
            raise InputError("bad_network", f"One network cannot mix {' and '.join(sorted(kinds))} layers.")
        _describe(parts)
        self._parts = parts

    def is_empty(self) -> bool:
        return not self._parts

    def get_layer_type(self) -> LayerType | None:
        return _layer_type(self._parts[0]) if self._parts else None

    def get_model(self) -> Any:
        """What was added, or None. Torch layers come as one `nn.Sequential`, several others as a list."""
        if self.get_layer_type() == "torch":
            return _joined(self._parts)
        return self._parts[0] if len(self._parts) == 1 else list(self._parts) or None

    def layers(self) -> list[Entry]:
        """The network as a job file lists it, under the names that torch gives its weights."""
        return _describe(self._parts)

    def get_network_config(self) -> dict[str, Entry]:
        """The network as FATE writes it: an object with the keys `0-0`, `1-1` and so on."""
        return {f"{at}-{entry.pop('name', at)}": entry for at, entry in enumerate(self.layers())}

    @staticmethod
    def get_loss_config(loss: Any) -> dict[str, Any]:
        """The definition of a torch or Keras loss, given as an object, a class, a name or a definition."""
        if is_keras(loss) or (isinstance(loss, str) and loss in LOSS_NAMES):
            return translate_loss(loss)
        if isinstance(loss, nn.Module) or (isinstance(loss, type) and issubclass(loss, nn.Module)):
            return describe_loss(loss)
        return _as_definition(loss, "loss_fn", "loss", "torch.nn.BCELoss()")

    @staticmethod
    def get_optimizer_config(optimizer: Any) -> dict[str, Any]:
        """As `get_loss_config`, for an optimizer. Its settings count, and not the weights it was given."""
        if is_keras(optimizer):
            definition = translate_optimizer(optimizer)
        elif isinstance(optimizer, optim.Optimizer):
            definition = describe_optimizer(optimizer)
        else:
            named = optimizer.__name__ if isinstance(optimizer, type) else optimizer
            definition = _as_definition(named, "optimizer", "optimizer", "Adam(model.parameters(), lr=0.01)")
        check_trainable(definition)
        return definition


def _layer_type(layer: object) -> LayerType:
    if is_keras(layer):  # first, because with its torch backend a Keras layer is a torch module too
        return "keras"
    if isinstance(layer, nn.Module):
        return "torch"
    if isinstance(layer, dict | list):
        return "definition"
    what = f"The class {layer.__name__}" if isinstance(layer, type) else f"A {type(layer).__name__}"
    raise InputError(
        "not_describable",
        f"{what} is not a network. Give a torch module such as nn.Linear(4, 1), a Keras Sequential, or a "
        "definition.",
    )


def _joined(modules: list[nn.Module]) -> nn.Sequential:
    if len(modules) == 1 and type(modules[0]) is nn.Sequential:
        return modules[0]
    flat = (list(module) if type(module) is nn.Sequential else [module] for module in modules)
    return nn.Sequential(*(layer for layers in flat for layer in layers))


def _describe(parts: list[Any]) -> list[Entry]:
    if not parts:
        raise InputError("bad_network", "The network is empty. Add a layer first.")
    kind = _layer_type(parts[0])
    if kind == "torch":
        network = describe_network(_joined(parts))
    elif kind == "keras":
        network = translate_layers(parts)
    else:
        members = [step.definition for part in parts for step in steps(part, "model")]
        network = [
            dict(one) if is_layer(one) else {"layer": "Sequential", "layers": _describe([one])}
            for one in members
        ]
    check_network(network, "model")
    return [step.definition for step in steps(network, "model")]


def _as_definition(given: object, key: str, what: str, example: str) -> dict[str, Any]:
    if isinstance(given, str):
        return {key: given}
    if isinstance(given, dict):
        return dict(given)
    name = getattr(given, "__name__", type(given).__name__)
    raise InputError("not_describable", f"'{name}' cannot be a job's {what}. Give one such as {example}.")
