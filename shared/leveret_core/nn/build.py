"""Definitions to torch modules.

A definition comes from another organisation, so it is gone through up to three times:

1. A rehearsal on the meta device, where tensors have shapes but no memory. It counts weights, fills in the
   sizes that were left out, and finds layers that do not fit each other.
2. The real build, layer by layer in order. Only this draws from torch's generator, so a seed gives the same
   weights as it gives FATE, or the same layers written by hand.
3. With a sample, a trial on its real values, which finds what shapes cannot show (an index past the end of
   an embedding). It runs on copies, so the network stays as it was built.
"""

from __future__ import annotations

import copy
import warnings
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from leveret_core import limits
from leveret_core.errors import InputError
from leveret_core.nn.arguments import blamed_on
from leveret_core.nn.custom import build_custom, import_custom
from leveret_core.nn.definitions import (
    Entry,
    Network,
    check_network,
    custom_modules,
    is_kind,
    is_layer,
    layers,
    nested_arguments,
    steps,
)
from leveret_core.nn.initializers import initialize, read_rules
from leveret_core.nn.layers import make_layer
from leveret_core.nn.shapes import check_result, fit_entry, output_shape


def build_network(
    definition: Network,
    *,
    where: str = "model",
    allowed_modules: Sequence[str] = (),
    sample: Tensor | None = None,
) -> nn.Module:
    """A Sequential of the definition's steps, or the module itself where a CustModel stands alone.

    Given `sample`, a few input rows, sizes that were left out are inferred and the network is tried.
    Without one, a layer whose input size was left out is torch's lazy form of it.
    """
    definition = resolve_network(definition, sample, where=where, allowed_modules=allowed_modules)
    built: list[tuple[str, nn.Module]] = []
    network = _build_sequence(definition, where, allowed_modules, built)
    if sample is not None:
        values = tree_map_only(Tensor, torch.clone, sample)
        for place, layer in built:
            values = _try_layer(layer, values, place)
        check_total(count_weights(network), where)
    first, *others = steps(definition, where)
    return network[0] if not others and is_kind(first.definition, "CustModel") else network


def resolve_network(
    definition: Network, sample: Tensor | None, *, where: str = "model", allowed_modules: Sequence[str] = ()
) -> Network:
    """A copy of the definition with inferred sizes filled in, so that it builds without a sample."""
    check_network(definition, where)
    resolved: Network = _unshared(definition)
    values: Any = tree_map_only(Tensor, torch.clone, sample)
    rows = len(sample) if isinstance(sample, Tensor) else 1
    total = 0
    with torch.random.fork_rng(devices=[]), torch.no_grad(), warnings.catch_warnings(action="ignore"):
        for _, entry, place in layers(resolved, where):
            read_rules(entry.get("initializer"), place)
            if sample is not None and not is_kind(entry, "CustModel"):
                fit_entry(entry, values, rows, place)
            if custom_modules(entry):
                total, values = _rehearse_custom(entry, values, total, place, allowed_modules)
                continue
            with torch.device("meta"):
                layer = _build_layer(entry, place, allowed_modules)
            total = check_total(total + count_weights(layer), place)
            if sample is not None:
                values = output_shape(layer, values, rows, place)
    if isinstance(sample, Tensor) and not is_kind(entry, "CustModel"):
        check_result(values, rows, where)
    return resolved


def _unshared(value: Any) -> Any:
    """A deep copy in which an entry that YAML's aliases used twice is two entries, each with its own size."""
    if isinstance(value, dict):
        return {key: _unshared(member) for key, member in value.items()}
    return [_unshared(member) for member in value] if isinstance(value, list | tuple) else value


def _build_sequence(
    sequence: Any, where: str, allowed: Sequence[str], built: list[tuple[str, nn.Module]]
) -> nn.Sequential:
    children: OrderedDict[str, nn.Module] = OrderedDict()
    for name, member, place in steps(sequence, where):
        if is_layer(member):
            children[name] = _build_layer(member, place, allowed)
            initialize(children[name], read_rules(member.get("initializer"), place))
            built.append((place, children[name]))
        else:
            children[name] = _build_sequence(member, place, allowed, built)
    with blamed_on(where, "a layer's name cannot be used"):
        network = nn.Sequential(children)
    if is_kind(sequence, "Sequential"):
        initialize(network, read_rules(sequence.get("initializer"), where))
    return network


def _build_layer(entry: Entry, where: str, allowed: Sequence[str]) -> nn.Module:
    if is_kind(entry, "CustModel"):
        return build_custom(entry, "module_name", where, allowed)
    nested = {}
    for name, value in nested_arguments(entry).items():
        sequence = _build_sequence(value, f"{where}.{name}", allowed, [])
        nested[name] = sequence[0] if is_layer(value) else sequence
    return make_layer(entry, where, nested)


def _rehearse_custom(
    entry: Entry, values: Any, total: int, where: str, allowed: Sequence[str]
) -> tuple[int, Any]:
    """A site's own code may need real tensors, so it is counted on meta where it can be, and run for real."""
    for name in custom_modules(entry):  # Tensors that a module makes as it is imported must be real.
        import_custom(name, where, allowed)
    counted = 0
    with suppress(InputError), torch.device("meta"):
        counted = count_weights(_build_layer(entry, where, allowed))
    check_total(total + counted, where)
    if values is None:
        return total + counted, None
    layer = _build_layer(entry, where, allowed).eval()
    with blamed_on(where, "it fails on the first rows", private=True):
        output = layer(tree_map_only(Tensor, _with_memory, values))
    return check_total(total + count_weights(layer), where), output


def _with_memory(tensor: Tensor) -> Tensor:
    return torch.zeros_like(tensor, device="cpu") if tensor.is_meta else tensor


def count_weights(module: nn.Module) -> int:
    tensors = [*module.parameters(), *module.buffers()]
    return sum(tensor.numel() for tensor in tensors if not nn.parameter.is_lazy(tensor))


def check_total(total: int, where: str) -> int:
    if total > limits.PARAMETERS:
        raise InputError(
            "too_large",
            f"{where} brings the network to {total:,} weights, over the limit of {limits.PARAMETERS:,}.",
        )
    return total


def _try_layer(layer: nn.Module, values: Any, where: str) -> Any:
    with torch.no_grad(), blamed_on(where, "it fails on the first rows", private=True):
        if any(map(nn.parameter.is_lazy, [*layer.parameters(), *layer.buffers()])):
            # Lazy parts of a site's own class take their sizes, and draw their weights, only by running.
            output = layer.eval()(values)
            layer.train()
            return output
        with torch.random.fork_rng(devices=[]):
            return copy.deepcopy(layer).eval()(values)
