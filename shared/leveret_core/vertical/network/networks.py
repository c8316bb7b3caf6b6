"""Each party's own torch modules, and their weights as plain arrays."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from leveret_core.errors import InputError, LeveretError
from leveret_core.nn.build import build_network
from leveret_core.nn.definitions import Network
from leveret_core.nn.initializers import initialize, read_rules
from leveret_core.nn.interactive import InteractiveLayer
from leveret_core.nn.losses import probabilities
from leveret_core.nn.optimizers import optimizer_for_groups
from leveret_core.vertical.network.bins import drawn_weights
from leveret_core.vertical.network.confusion import Confusion
from leveret_core.vertical.network.design import GuestDesign
from leveret_core.vertical.network.job import Interactive

Tensors = dict[str, NDArray[Any]]

_FUSED = ("adam", "adamw")


class Bottom(nn.Module):
    """A party's network over its own rows. Whatever shape it gives, each row's output is one vector."""

    def __init__(self, definition: Network, allowed: Sequence[str], sample: Tensor | None = None) -> None:
        super().__init__()
        self.layers = build_network(definition, where="bottom", allowed_modules=allowed, sample=sample)

    def forward(self, rows: Tensor) -> Tensor:
        output: Tensor = self.layers(rows)
        return output.reshape(len(rows), -1).float()


class GuestNetwork(nn.Module):
    """All of the model but the hosts' bottoms and their matrices in the interactive layer.

    Its parts are built in FATE's order, so that a seed gives the same weights. `host_weights` holds what was
    drawn for those matrices, `width` by `out_dim`. A binned host's is narrow, and one of `lifts` maps its
    term up to the interactive layer's width.
    """

    def __init__(self, design: GuestDesign, allowed: Sequence[str], sample: Tensor | None = None) -> None:
        super().__init__()
        self.design = design
        joined = None if sample is None else torch.zeros(len(sample), design.interactive.out_dim)
        self.top = build_network(design.top, where="top", allowed_modules=allowed, sample=joined)
        self.bottom = None if design.bottom is None else Bottom(design.bottom, allowed, sample)
        self.interactive = build_interactive(design.interactive, design.width, design.host_widths.values())
        self.host_weights: dict[str, NDArray[Any]] = {}
        for host, linear in zip(design.host_widths, self.interactive.host_model, strict=True):
            self.host_weights[host] = linear.get_parameter("weight").detach().numpy().T.copy()
            linear.register_parameter("weight", None)
        self._host_biases = list(self.interactive.host_model.parameters())
        self.confusion = Confusion(design.class_count) if design.confused and design.class_count else None
        out_dim = design.interactive.out_dim
        self.lifts = nn.ModuleList(nn.Linear(narrow, out_dim, False) for narrow in design.binned.values())
        for host, narrow in design.binned.items():
            self.host_weights[host] = drawn_weights(design.host_widths[host], narrow)

    def lift(self, host: str) -> Tensor:
        """`out_dim` by a binned host's own."""
        return self.lifts[list(self.design.binned).index(host)].get_parameter("weight")

    def lifted(self, terms: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Those of the binned hosts among `terms`, at the interactive layer's width."""
        lifts = {host: self.lift(host) for host in self.design.binned if host in terms}
        return {host: terms[host].to(lift.device) @ lift.T for host, lift in lifts.items()}

    def own_term(self, rows: Tensor) -> Tensor:
        """What the guest adds to the hosts' terms before the activation."""
        if self.bottom is None or self.interactive.guest_model is None:
            term = torch.zeros(len(rows), self.interactive.out_dim, device=rows.device)
        else:
            term = self.interactive.guest_model(self.bottom(rows))
        for bias in self._host_biases:
            term = term + bias
        return term

    def forward(self, joined: Tensor) -> Tensor:
        return finite(self.unchecked(joined), "The top's output")

    def unchecked(self, joined: Tensor) -> Tensor:
        output: Tensor = self.top(self.interactive.finish(joined)).reshape(len(joined), -1)
        unit = self.design.label_unit
        return output if unit is None else output * unit.size + unit.origin

    def chances(self, output: Tensor) -> Tensor:
        """The top's output as one probability for each class, or for each of CoAE's codes."""
        assert self.design.class_count is not None
        return probabilities(self.design.loss, output, self.design.class_count, self.design.top)

    def answers(self, output: Tensor) -> NDArray[np.float64]:
        """A probability for each class, or a regression's one value."""
        if self.design.class_count is not None:
            output = self.chances(output)
        if self.confusion is not None:
            output = self.confusion(output)
        return output.detach().cpu().double().numpy()


def build_interactive(
    settings: Interactive, width: int | None, host_widths: Iterable[int]
) -> InteractiveLayer:
    widths = list(host_widths)
    layer = InteractiveLayer(
        settings.out_dim,
        guest_dim=width,
        host_num=len(widths),
        host_dim=widths,
        activation=settings.activation,
        dropout=settings.dropout,
        guest_bias=settings.guest_bias,
        host_bias=settings.host_bias,
        need_guest=width is not None,
    )
    initialize(layer, read_rules(settings.initializer, "interactive"))
    return layer


def optimizer_of(definition: dict[str, Any], *modules: nn.Module | None) -> torch.optim.Optimizer:
    """One optimizer for these modules, which may have no weights. Adam is fused unless told not to be."""
    weights = [weight for module in modules if module is not None for weight in module.parameters()]
    unsaid = all(definition.get(flag) is None for flag in ("fused", "foreach"))
    if unsaid and str(definition.get("optimizer")).lower() in _FUSED:
        definition = {**definition, "fused": True}
    return optimizer_for_groups(definition, [{"params": weights}])


def take_step(optimizer: torch.optim.Optimizer) -> None:
    """Step and clear the gradients, without torch's profiling hooks, which cost more than a small step."""
    with torch.no_grad():
        inspect.unwrap(type(optimizer).step)(optimizer)
    for weight in optimizer.param_groups[0]["params"]:
        weight.grad = None


def restore_optimizer(optimizer: torch.optim.Optimizer, state: dict[int, Any]) -> None:
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})


def set_training(module: nn.Module, training: bool) -> None:
    if module.training != training:
        module.train(training)


def weights_of(module: nn.Module) -> Tensors:
    return {name: tensor.cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def load_weights(module: nn.Module, tensors: Mapping[str, NDArray[Any]]) -> None:
    """Load a module's weights from among `tensors`."""
    names = module.state_dict().keys() & tensors.keys()
    try:
        module.load_state_dict({name: torch.tensor(tensors[name]) for name in names})
    except RuntimeError as error:
        message = "The stored weights do not fit the networks. Define them as they were in training."
        raise InputError("bad_model", message, detail=str(error)) from None


def device_named(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        message = f"The site's compute.device is '{name}', which torch cannot use here. Set it to cpu."
        raise InputError("bad_device", message, detail=str(error)) from None


def as_tensor(rows: NDArray[Any], device: torch.device) -> Tensor:
    return torch.as_tensor(rows, device=device)


def finite(values: Tensor, what: str) -> Tensor:
    if not math.isfinite(values.detach().sum().item()):
        raise LeveretError(
            "diverged",
            f"{what} is infinite or not a number. Scale the columns and label, or lower the learning rates.",
        )
    return values
