"""Torch objects from definitions, under FATE's function names.

A definition can name a Python module to import (CustModel, CustLoss). The modules allowed are those in
`allowed_modules` if it is given, or else the policy of the site file in LEVERET_SITE. With neither, this is
embedded use, and any module is allowed.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from leveret_core.nn.build import build_network
from leveret_core.nn.definitions import Network, bad_network, check_network, custom_modules, is_kind, kind_of
from leveret_core.nn.losses import build_loss
from leveret_core.nn.optimizers import build_optimizer, optimizer_for_groups
from leveret_core.site.file import load_site

__all__ = [
    "recover_layer_from_dict",
    "recover_loss_fn_from_dict",
    "recover_optimizer_from_dict",
    "recover_sequential_from_dict",
]


def recover_layer_from_dict(
    definition: dict[str, Any], *, allowed_modules: Sequence[str] | None = None
) -> tuple[torch.nn.Module, str]:
    """One layer or op, and the name of its class as the definition gives it."""
    kind = kind_of(definition)
    if kind is None:
        raise bad_network("layer", "expected a mapping with 'layer' or 'op', such as {layer: ReLU}.")
    built = recover_sequential_from_dict([definition], allowed_modules=allowed_modules)
    return built if is_kind(definition, "CustModel") else next(built.children()), kind


def recover_sequential_from_dict(
    definition: Network, *, allowed_modules: Sequence[str] | None = None
) -> torch.nn.Module:
    """A Sequential, or the module itself where a CustModel is the only entry."""
    check_network(definition, "model")
    return build_network(definition, allowed_modules=_allowed(definition, allowed_modules))


def recover_optimizer_from_dict(
    definition: dict[str, Any], parameters: Iterable[torch.Tensor] | None = None
) -> torch.optim.Optimizer:
    """Without `parameters`, an optimizer that holds none yet: give it some with `add_param_group`."""
    if parameters is None:
        return optimizer_for_groups(definition, [{"params": []}])
    return build_optimizer(definition, parameters)


def recover_loss_fn_from_dict(
    definition: dict[str, Any], *, allowed_modules: Sequence[str] | None = None
) -> torch.nn.Module:
    return build_loss(definition, allowed_modules=_allowed(definition, allowed_modules))


def _allowed(definition: object, given: Sequence[str] | None) -> Sequence[str]:
    if given is not None:
        return [given] if isinstance(given, str) else given
    site = os.environ.get("LEVERET_SITE")
    return load_site(Path(site)).policy.custom_modules if site and custom_modules(definition) else ["*"]
