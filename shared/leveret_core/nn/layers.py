"""One entry of a definition to one module. The table of names is torch.nn itself."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn.modules.lazy import LazyModuleMixin

from leveret_core.nn.arguments import blamed_on, checked, look_up, parameters_of
from leveret_core.nn.definitions import Entry, arguments_of, bad_network, is_kind, kind_of
from leveret_core.nn.interactive import InteractiveLayer
from leveret_core.nn.ops import OPS

_TORCH_MODULES: dict[str, type[nn.Module]] = {
    name: member
    for name, member in vars(nn).items()
    if isinstance(member, type) and issubclass(member, nn.Module)
}
_CONTAINERS = {
    *("Container", "DataParallel", "Module", "ModuleDict", "ModuleList", "ParameterDict", "ParameterList"),
    "Sequential",
}
LOSSES = {name: cls for name, cls in _TORCH_MODULES.items() if issubclass(cls, nn.modules.loss._Loss)}
LAYERS: dict[str, type[nn.Module]] = {
    **{name: cls for name, cls in _TORCH_MODULES.items() if name not in _CONTAINERS | LOSSES.keys()},
    **OPS,
    "InteractiveLayer": InteractiveLayer,
    "NonDynamicallyQuantizableLinear": nn.modules.linear.NonDynamicallyQuantizableLinear,
}
LAYER_ARGUMENTS = {"encoder_layer", "decoder_layer", "custom_encoder", "custom_decoder", "norm", "activation"}
_DTYPES = ("float16", "bfloat16", "float32", "float64")


class Width(NamedTuple):
    """The argument that must equal the size of one axis of a layer's input."""

    argument: str
    axis: int


_WIDTHS: list[tuple[Any, Width]] = [
    (nn.Linear, Width("in_features", -1)),
    (nn.modules.conv._ConvNd, Width("in_channels", 1)),
    (nn.modules.batchnorm._NormBase, Width("num_features", 1)),
    (nn.GroupNorm, Width("num_channels", 1)),
    ((nn.RNNBase, nn.RNNCellBase), Width("input_size", -1)),
    ((nn.LayerNorm, nn.RMSNorm), Width("normalized_shape", -1)),
    (nn.TransformerEncoderLayer, Width("d_model", -1)),
]


def width_of(cls: type[nn.Module]) -> Width | None:
    return next((width for bases, width in _WIDTHS if issubclass(cls, bases)), None)


def layer_class(entry: Entry, where: str) -> type[nn.Module]:
    names = [*LAYERS, "CustModel", "Sequential"]
    return LAYERS[look_up(kind_of(entry), names, "op" if "op" in entry else "layer", where)]


def sized_class(cls: type[nn.Module]) -> type[nn.Module]:
    """The ordinary class that a lazy one turns into."""
    return (cls.cls_to_become or cls) if issubclass(cls, LazyModuleMixin) else cls


def make_layer(entry: Entry, where: str, nested: Mapping[str, nn.Module]) -> nn.Module:
    """The module for a torch layer or an op, given those of its arguments that are modules themselves."""
    cls = layer_class(entry, where)
    given = arguments_of(entry)
    if is_kind(entry, "Flatten") and "op" in entry:
        given.setdefault("start_dim", 0)
    if is_kind(entry, "Select") and "idx" in given:  # FATE writes `index` and reads `idx`.
        given["index"] = given.pop("idx")
    width = width_of(cls)
    if width and given.get(width.argument) is None and f"Lazy{cls.__name__}" in LAYERS:
        given.pop(width.argument, None)
        cls = LAYERS[f"Lazy{cls.__name__}"]
    ready: dict[str, Any] = {
        name: nested[name] for name in nested.keys() & LAYER_ARGUMENTS & parameters_of(cls).keys()
    }
    if given.get("dtype") is not None and "dtype" in parameters_of(cls):
        ready["dtype"] = getattr(
            torch, look_up(str(given["dtype"]).removeprefix("torch."), _DTYPES, "dtype", where)
        )
    arguments = checked(cls, given, where, ready)
    with blamed_on(where, "cannot be built"):
        module = cls(**arguments)
    if any(not nn.parameter.is_lazy(weight) and weight.numel() == 0 for weight in module.parameters()):
        raise bad_network(where, "its sizes must be 1 or more.")
    return module
