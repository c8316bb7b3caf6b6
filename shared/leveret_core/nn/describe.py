"""Plain torch objects to definitions.

Torch keeps nearly every constructor argument as an attribute of the same name, so an object is described by
reading its signature's names back from it. That is a guess, so each description is proved: it is built again
on the meta device and compared with the original. Only structure is described, never weights.
"""

from __future__ import annotations

import inspect
import json
import warnings
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn, optim
from torch.nn import functional

from leveret_core.errors import InputError
from leveret_core.nn.arguments import parameters_of
from leveret_core.nn.build import build_network
from leveret_core.nn.bundled_losses import BUNDLED
from leveret_core.nn.custom import DEFINITION
from leveret_core.nn.definitions import Entry, Network, custom_modules
from leveret_core.nn.layers import LAYERS, LOSSES
from leveret_core.nn.losses import build_loss
from leveret_core.nn.ops import OPS
from leveret_core.nn.optimizers import OPTIMIZERS

_Readers = dict[str, Callable[[Any], Any]]
_ATTENTION_BLOCK: _Readers = {
    "d_model": attrgetter("self_attn.embed_dim"),
    "nhead": attrgetter("self_attn.num_heads"),
    "batch_first": attrgetter("self_attn.batch_first"),
    "dim_feedforward": attrgetter("linear1.out_features"),
    "dropout": attrgetter("dropout.p"),
    "layer_norm_eps": attrgetter("norm1.eps"),
    "bias": attrgetter("linear1.bias"),
}
# The arguments that torch does not keep under their own name.
_READERS: dict[type, _Readers] = {
    nn.MultiheadAttention: {"bias": attrgetter("in_proj_bias"), "add_bias_kv": attrgetter("bias_k")},
    nn.TransformerEncoderLayer: _ATTENTION_BLOCK,
    nn.TransformerDecoderLayer: _ATTENTION_BLOCK,
    nn.TransformerEncoder: {"encoder_layer": lambda module: module.layers[0]},
    nn.TransformerDecoder: {"decoder_layer": lambda module: module.layers[0]},
    nn.Transformer: {"custom_encoder": attrgetter("encoder"), "custom_decoder": attrgetter("decoder")},
    nn.AdaptiveLogSoftmaxWithLoss: {"cutoffs": lambda module: module.cutoffs[:-1]},
    nn.PairwiseDistance: {"p": attrgetter("norm")},
    nn.LinearCrossEntropyLoss: {
        "in_features": attrgetter("linear.in_features"),
        "bias": attrgetter("linear.bias"),
    },
    nn.RNNCellBase: {"num_chunks": lambda module: len(module.weight_hh) // module.hidden_size},
}
_ACTIVATIONS: dict[object, str] = {functional.relu: "relu", functional.gelu: "gelu"}
_ABSENT = object()


def describe_network(module: nn.Module) -> Network:
    """The list of layers that builds `module` again, a Sequential under the same state-dict names."""
    entries = _describe_steps(module if type(module) is nn.Sequential else nn.Sequential(module), "model")
    first_name: dict[int, str] = {}
    for name, weight in module.named_parameters(remove_duplicate=False):
        owner = first_name.setdefault(id(weight), name)
        inside_custom = any(hasattr(module.get_submodule(path), DEFINITION) for path in _parents(name, owner))
        if owner != name and not inside_custom:
            raise _refusal("model", f"'{owner}' and '{name}' are one shared weight")
    return entries


def _parents(name: str, other: str) -> list[str]:
    """The paths of the modules that hold both weights."""
    parts = name.split(".")
    paths = [".".join(parts[:length]) for length in range(len(parts))]
    return [path for path in paths if not path or other.startswith(f"{path}.")]


def _describe_steps(sequence: nn.Sequential, where: str) -> list[Entry]:
    if _hooks(sequence):
        raise _refusal(where, "it has hooks")
    entries = []
    # named_children() would list a ReLU that is used twice only once.
    for position, (name, child) in enumerate(sequence._modules.items()):
        entry = _describe_layer(child, f"{where}[{name}] ({type(child).__name__})")
        entries.append(entry if name == str(position) else entry | {"name": name})
    return entries


def _describe_layer(module: Any, where: str) -> Entry:
    if hasattr(module, DEFINITION):
        return {key: value for key, value in getattr(module, DEFINITION).items() if key != "name"}
    if type(module) is nn.Sequential:
        return {"layer": "Sequential", "layers": _describe_steps(module, where)}
    name = type(module).__name__
    if LAYERS.get(name) is not type(module):
        raise _refusal(where, "it is not a layer of torch.nn")
    entry = {"op" if name in OPS else "layer": name, **_read_arguments(module, where)}
    dtype = next((weight.dtype for weight in module.parameters()), torch.float32)
    if dtype != torch.float32 and "dtype" in parameters_of(type(module)):
        entry["dtype"] = str(dtype).removeprefix("torch.")
    if not custom_modules(entry):
        _prove(module, lambda: build_network([entry]).get_submodule("0"), where)
    return entry


def describe_loss(loss: nn.Module | type[nn.Module]) -> dict[str, Any]:
    """The definition of a loss, or of a loss class with its defaults."""
    loss = loss() if isinstance(loss, type) else loss
    if hasattr(loss, DEFINITION):
        return dict(getattr(loss, DEFINITION))
    name = type(loss).__name__
    where = f"loss ({name})"
    for (module_name, class_name), cls in BUNDLED.items():
        if cls is type(loss):
            named = {"loss_module_name": module_name, "class_name": class_name}
            return {"loss_fn": "CustLoss", **named, "param": _read_arguments(loss, where)}
    if LOSSES.get(name) is not type(loss):
        raise _refusal(where, "it is not a loss of torch.nn")
    definition = {"loss_fn": name, **_read_arguments(loss, where)}
    _prove(loss, lambda: build_loss(definition), where)
    return definition


def describe_optimizer(optimizer: optim.Optimizer) -> dict[str, Any]:
    name = type(optimizer).__name__
    where = f"optimizer ({name})"
    if OPTIMIZERS.get(name) is not type(optimizer):
        raise InputError("not_describable", f"{where} is not one of torch.optim's: {', '.join(OPTIMIZERS)}.")
    parameters = parameters_of(type(optimizer))
    first, *others = (
        {key: _plain(value, where) for key, value in group.items() if key in parameters and key != "params"}
        for group in optimizer.param_groups
    )
    if any(other != first for other in others):
        raise InputError("not_describable", f"{where} has groups with different settings. A job has one.")
    return {"optimizer": name, "lr": first["lr"], **_without_defaults(first, parameters)}


def _read_arguments(module: nn.Module, where: str) -> dict[str, Any]:
    parameters = parameters_of(type(module))
    readers = _READERS.get(type(module), {})
    arguments = {}
    for name, parameter in parameters.items():
        value = readers[name](module) if name in readers else getattr(module, name, _ABSENT)
        if value is _ABSENT or name.startswith("_"):
            continue
        is_flag = isinstance(parameter.default, bool) or name == "bias"
        if is_flag and (value is None or isinstance(value, Tensor)):
            value = value is not None
        arguments[name] = _plain(value, f"{where}.{name}")
    return _without_defaults(arguments, parameters)


def _without_defaults(
    arguments: dict[str, Any], parameters: Mapping[str, inspect.Parameter]
) -> dict[str, Any]:
    return {
        name: value
        for name, value in arguments.items()
        if (tuple(value) if isinstance(value, list) else value) != parameters[name].default
    }


def _plain(value: Any, where: str) -> Any:
    """`value` as JSON holds it."""
    if isinstance(value, nn.Module):
        return _describe_layer(value, f"{where} ({type(value).__name__})")
    if callable(value) and value in _ACTIVATIONS:
        return _ACTIVATIONS[value]
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=lambda array: array.tolist()))
    except (AttributeError, ValueError):
        raise _refusal(where, "JSON cannot hold its value") from None


def _prove(original: nn.Module, rebuild: Callable[[], nn.Module], where: str) -> None:
    try:
        with warnings.catch_warnings(action="ignore"), torch.device("meta"):
            expected, rebuilt = _structure(original), _structure(rebuild())
    except InputError as error:
        raise _refusal(where, error.message.partition(": ")[2].rstrip(".") or error.message) from error
    for key in [*expected, *rebuilt]:
        if expected.get(key) != rebuilt.get(key):
            raise _refusal(where, f"its {key} is not what its arguments give (changed, frozen or hooked)")


def _structure(root: nn.Module) -> dict[str, object]:
    """All that decides what a module computes, apart from the values of its weights."""
    found: dict[str, object] = {}
    for path, module in root.named_modules(remove_duplicate=False):
        prefix = f"{path}." if path else ""
        found[f"{prefix}class"], found[f"{prefix}list of hooks"] = type(module), _hooks(module)
        for name, value in vars(module).items():
            if not name.startswith("_") and name != "training":
                found[prefix + name] = tuple(value) if isinstance(value, list) else value
        for name, tensor in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]:
            shape = None if nn.parameter.is_lazy(tensor) else tensor.shape
            dtype = tensor.dtype if isinstance(tensor, nn.Parameter) else None
            found[prefix + name] = (shape, dtype, tensor.requires_grad)
    return {key: "a tensor" if isinstance(value, Tensor) else value for key, value in found.items()}


def _hooks(module: nn.Module) -> int:
    return sum(
        map(
            len,
            [
                module._forward_hooks,
                module._forward_pre_hooks,
                module._backward_hooks,
                module._backward_pre_hooks,
            ],
        )
    )


def _refusal(where: str, reason: str) -> InputError:
    return InputError(
        "not_describable",
        f"{where} cannot be written as a definition: {reason}. Put it in a module that every party has, "
        "and name that in a CustModel or CustLoss.",
    )
