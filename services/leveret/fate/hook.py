"""`fate_torch_hook`. Plain torch objects can be described as they are, so the hook replaces no class.

It adds only what FATE's scripts use and torch lacks. Every call that worked before does the same after it.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from torch import nn, optim

from leveret.pipeline import CustLoss, CustModel, InteractiveLayer, Sequential
from leveret_core.nn.custom import DEFINITION
from leveret_core.nn.describe import describe_loss, describe_optimizer
from leveret_core.nn.initializers import FUNCTIONS, initialize, read_rules
from leveret_core.nn.layers import LAYERS, LOSSES
from leveret_core.nn.optimizers import FATE_SGD_RATE, OPTIMIZERS

Torch = TypeVar("Torch")


def fate_torch_hook(torch_module: Torch) -> Torch:
    """Give torch FATE's additions, for the whole process, and return `torch_module`.

    They are `nn.InteractiveLayer`, `nn.CustModel`, `nn.CustLoss`, optimizers without parameters, init
    functions that take a layer, and `to_dict()`.
    """
    _hook()
    return torch_module


@functools.cache
def _hook() -> None:
    for added in (InteractiveLayer, CustModel, CustLoss):
        setattr(nn, added.__name__, added)
    for name in FUNCTIONS:
        setattr(nn.init, f"{name}_", _taking_layers(name, getattr(nn.init, f"{name}_")))
    for cls in OPTIMIZERS.values():
        cls.__init__ = _without_parameters(cls.__init__)  # type: ignore[method-assign]
    _add_to_dict(OPTIMIZERS.values(), describe_optimizer)
    _add_to_dict([*LOSSES.values(), CustLoss], describe_loss)
    _add_to_dict([*LAYERS.values(), CustModel], lambda layer: Sequential(layer).layers()[0])
    _add_to_dict([nn.Sequential], lambda network: Sequential(network).get_network_config())


def _add_to_dict(classes: Iterable[Any], describe: Callable[[Any], dict[str, Any]]) -> None:
    for cls in classes:
        cls.to_dict = describe


def _without_parameters(original: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(original)
    def construct(self: optim.Optimizer, params: Any = (), *args: Any, **settings: Any) -> None:
        if params is None or inspect.isgenerator(params):
            params = list(params or ())
        if isinstance(params, list | tuple) and not params:
            params = [{"params": []}]
            if isinstance(self, optim.SGD) and not args:
                settings.setdefault("lr", FATE_SGD_RATE)
        original(self, params, *args, **settings)

    return construct


def _taking_layers(name: str, original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def fill(tensor: Any, *args: Any, **settings: Any) -> Any:
        if not isinstance(tensor, nn.Module):
            return original(tensor, *args, **settings)
        names = [key for key in inspect.signature(original).parameters if key not in ("tensor", "generator")]
        param = dict(zip([*names, "init"], args, strict=False)) | settings
        part = param.pop("init", "weight")
        _record(tensor, {part: {"init_type": part, "init_func": name, "param": param}})
        return tensor

    return fill


def _record(module: nn.Module, rule: dict[str, Any]) -> None:
    """Apply the rule here, and keep it in each layer's definition for the parties to apply."""
    if type(module) is nn.Sequential:
        for child in module:
            _record(child, rule)
    elif isinstance(module, CustModel) or next(module.parameters(), None) is not None:
        (entry,) = Sequential(module).layers()
        initialize(module, read_rules(rule, type(module).__name__))
        setattr(module, DEFINITION, entry | {"initializer": (entry.get("initializer") or {}) | rule})
