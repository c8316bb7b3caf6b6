"""Rules that replace a layer's default starting weights: the weight rule runs first, then the bias rule."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from leveret_core.nn.arguments import blamed_on, checked, look_up
from leveret_core.nn.definitions import bad_network

FUNCTIONS = (
    *("constant", "dirac", "eye", "kaiming_normal", "kaiming_uniform", "normal", "ones", "orthogonal"),
    *("sparse", "trunc_normal", "uniform", "xavier_normal", "xavier_uniform", "zeros"),
)
_NEED_MATRICES = ("dirac", "eye", "kaiming", "orthogonal", "sparse", "xavier")
_PARTS = ("weight", "bias")
_RULE_KEYS = ("init_func", "init_type", "param")

Rules = dict[str, Callable[[Tensor], object]]


def read_rules(block: object, where: str) -> Rules:
    """What an entry's `initializer` does to weights and to biases."""
    if not block:
        return {}
    if not isinstance(block, dict):
        raise bad_network(where, "'initializer' must be like {weight: {init_func: xavier_uniform}}.")
    given = {look_up(part, _PARTS, "initializer part", where): rule for part, rule in block.items()}
    return {
        part: _read_rule(given[part], part, f"{where}, {part} initializer")
        for part in _PARTS
        if given.get(part)
    }


def _read_rule(rule: Any, part: str, where: str) -> Callable[[Tensor], object]:
    if not isinstance(rule, dict) or not isinstance(rule.get("param") or {}, dict):
        raise bad_network(where, "expected a mapping like {init_func: normal, param: {std: 0.1}}.")
    rule = {look_up(key, _RULE_KEYS, "key", where): value for key, value in rule.items()}
    name = look_up(str(rule.get("init_func")).removesuffix("_"), FUNCTIONS, "init_func", where)
    function = getattr(nn.init, f"{name}_")
    given = dict(rule.get("param") or {})
    if name == "dirac" and "group" in given:  # FATE's spelling
        given["groups"] = given.pop("group")
    arguments = checked(function, given, where, {"tensor": None})

    def run(tensor: Tensor) -> None:
        if part == "weight" and tensor.dim() == 1 and name.startswith(_NEED_MATRICES):
            return  # FATE copies a rule to every layer of a network, the normalising ones included.
        with blamed_on(where, f"{name} cannot fill a tensor of shape {list(tensor.shape)}"):
            function(**arguments | {"tensor": tensor})

    return run


def initialize(module: nn.Module, rules: Rules) -> None:
    """Apply the rules to each layer inside `module`. A lazy layer gets them once it has its size."""
    if not rules:
        return
    for part in rules:
        for layer in module.modules():
            if not _is_unsized(layer):
                for tensor in _targets(layer, part):
                    rules[part](tensor)
    for layer in filter(_is_unsized, module.modules()):
        _initialize_when_sized(layer, rules)


def _is_unsized(layer: nn.Module) -> bool:
    return any(map(nn.parameter.is_lazy, layer.parameters(recurse=False)))


def _targets(layer: nn.Module, part: str) -> list[Tensor]:
    """`weight`, but also a recurrent layer's `weight_hh_l1` and attention's `in_proj_weight`."""
    return [tensor for name, tensor in layer.named_parameters(recurse=False) if part in name.split("_")]


def _initialize_when_sized(layer: nn.Module, rules: Rules) -> None:
    def once(*_: object) -> None:
        hook.remove()
        initialize(layer, rules)

    hook = layer.register_forward_pre_hook(once)
