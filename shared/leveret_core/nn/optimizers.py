"""Optimizer definitions: `{optimizer: Adam, lr: 0.01}`, with torch's arguments beside the name."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from torch import Tensor, optim

from leveret_core.nn.arguments import blamed_on, checked, look_up
from leveret_core.nn.definitions import bad_network

OPTIMIZERS: dict[str, type[optim.Optimizer]] = {
    name: member
    for name, member in vars(optim).items()
    if isinstance(member, type) and issubclass(member, optim.Optimizer) and member is not optim.Optimizer
}
FATE_SGD_RATE = 0.01


def build_optimizer(definition: dict[str, Any], parameters: Iterable[Tensor]) -> optim.Optimizer:
    weights = list(parameters)
    if not weights:
        raise bad_network("optimizer", "the network has no weights to train. Add a layer such as Linear.")
    return optimizer_for_groups(definition, [{"params": weights}])


def optimizer_for_groups(definition: dict[str, Any], groups: list[dict[str, Any]]) -> optim.Optimizer:
    """As `build_optimizer`, for torch's parameter groups, which may be empty."""
    if not isinstance(definition, dict) or "optimizer" not in definition:
        raise bad_network("optimizer", "expected a mapping like {optimizer: Adam, lr: 0.01}.")
    name = look_up(definition["optimizer"], OPTIMIZERS, "optimizer", "optimizer")
    where = f"optimizer ({name})"
    given = {key: value for key, value in definition.items() if key not in ("optimizer", "config_type")}
    if name == "SGD":
        given.setdefault("lr", FATE_SGD_RATE)
    if "learning_rate" in given:
        raise bad_network(where, "unknown argument 'learning_rate'. Did you mean 'lr'?")
    if "betas" in given and isinstance(given["betas"], list):  # Torch refuses [0, 0.99] for its whole number.
        given["betas"] = [float(beta) if isinstance(beta, int) else beta for beta in given["betas"]]
    arguments = checked(OPTIMIZERS[name], given, where, {"params": groups})
    with blamed_on(where, "cannot be built"):
        return OPTIMIZERS[name](**arguments)


def check_trainable(definition: dict[str, Any]) -> None:
    """Refuse an optimizer that builds, but cannot take a step from one batch's ordinary gradients."""
    optimizer = optimizer_for_groups(definition, [{"params": []}])
    where = f"optimizer ({type(optimizer).__name__})"
    if isinstance(optimizer, optim.LBFGS):
        raise bad_network(
            where, "it evaluates a batch many times for one step, which a job does not. Use Adam."
        )
    if isinstance(optimizer, optim.SparseAdam | optim.Muon):
        raise bad_network(where, "it cannot train ordinary weights and biases. Use Adam.")
    for flag in ("capturable", "differentiable"):
        if optimizer.defaults.get(flag):
            raise bad_network(where, f"'{flag}' cannot be used in a job. Leave it out.")
