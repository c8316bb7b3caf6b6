"""Refusing a network in which one row could move the sum by more than its own clipped gradient.

Known layers are refused by their class. Any other is tried on made-up rows: while the rows around it change,
a row's outputs and gradient must not.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm, _NormBase

from leveret_core.errors import InputError
from leveret_core.horizontal.private.clipping import Clipper
from leveret_core.horizontal.private.model import Model
from leveret_core.nn import privacy
from leveret_core.nn.arguments import blamed_on
from leveret_core.nn.definitions import bad_network

_ROWS, _WATCHED = 5, 2


def made_up(like: Tensor) -> Tensor:
    """Rows of the shape of `like`'s. As whole numbers they are 0 or 1, which any embedding knows."""
    return (2 * torch.rand(_ROWS, *like.shape[1:])).to(like.dtype)


def vetted(model: Model, max_grad_norm: float, like: Tensor, classifies: bool) -> Clipper:
    """It leaves torch's generator seeded, so seed it again before training."""
    parts = {
        f"model{f'[{name}]' * bool(name)} ({type(part).__name__})": part
        for name, part in model.module.named_modules()
    }
    for where, part in parts.items():
        if why := _fault(part):
            raise _refusal(where, why)
    clipper, before = Clipper(model, max_grad_norm), _states(parts)
    rows, others = made_up(like), made_up(like)
    targets = torch.zeros(_ROWS, dtype=torch.int64 if classifies else torch.float64)
    other_targets = (targets + 1).index_fill(0, torch.tensor(_WATCHED), 0)
    others[_WATCHED] = rows[_WATCHED]
    with blamed_on("model", "Opacus cannot find each row's gradient in it", private=True):
        outputs, gradients = _watch(clipper, parts, rows, targets)
        other_outputs, other_gradients = _watch(clipper, parts, others, other_targets)
        with torch.no_grad():
            rows, module = rows.to(model.device), model.module.eval()
            alone, among = module(rows[_WATCHED, None]).reshape(-1), module(rows)[_WATCHED].reshape(-1)
    for where, output in outputs.items():
        if not _alike(output, other_outputs[where]):
            raise _refusal(where, privacy.MIXES_ROWS)
    for where, state in _states(parts).items():
        if not all(map(torch.equal, state, before[where])):
            raise _refusal(where, privacy.KEEPS_STATISTICS)
    for where, own in gradients.items():
        if own is None:
            raise _refusal(where, privacy.NO_ROW_GRADIENTS)
    if not _alike(alone, among):
        raise _refusal("model", privacy.MIXES_ROWS)
    if not all(_alike(own, other_gradients[where]) for where, own in gradients.items()):
        raise _refusal("loss", privacy.MIXES_ROWS)
    return clipper


def _fault(part: nn.Module) -> str | None:
    trained = [one for one in part.parameters(recurse=False) if one.requires_grad]
    if isinstance(part, _BatchNorm):
        return privacy.BATCH_NORM
    if isinstance(part, _NormBase) and part.track_running_stats:
        return privacy.KEEPS_STATISTICS
    if isinstance(part, nn.Embedding | nn.EmbeddingBag) and (part.max_norm or part.scale_grad_by_freq):
        return privacy.FOLLOWS_TOKENS
    if any(one.dtype not in (torch.float32, torch.float64) for one in trained):
        return "its weights are too coarse to clip exactly. Use float32"
    fused = isinstance(part, nn.RNNBase | nn.MultiheadAttention | nn.EmbeddingBag)
    buffered = any(True for _ in part.buffers())
    return privacy.NO_ROW_GRADIENTS if trained and (fused or buffered) else None


def _watch(
    clipper: Clipper, parts: dict[str, nn.Module], rows: Tensor, targets: Tensor
) -> tuple[dict[str, Tensor], dict[str, Tensor | None]]:
    """The watched row's output of each part, in running order, and its gradient if Opacus has it right."""
    outputs: dict[str, Tensor] = {}
    names = {part: where for where, part in parts.items()}

    def keep(part: nn.Module, _: Any, output: Any) -> None:
        if isinstance(output, Tensor) and output.shape[:1] == (_ROWS,):
            outputs.setdefault(names[part], output[_WATCHED].detach().clone())

    hooks = [part.register_forward_hook(keep) for part in parts.values()]
    torch.manual_seed(0)  # Dropout draws the same masks both times.
    clipper.backward(rows, targets)
    for hook in hooks:
        hook.remove()
    gradients: dict[str, Tensor | None] = {}
    for where, part in parts.items():
        if trained := [one for one in part.parameters(recurse=False) if one.requires_grad]:
            found = [_row_gradient(one) for one in trained]
            right = [one for one in found if one is not None]
            gradients[where] = torch.cat(right) if len(right) == len(found) else None
    return outputs, gradients


def _row_gradient(parameter: Any) -> Tensor | None:
    samples = parameter.grad_sample
    if not (isinstance(samples, Tensor) and len(samples) == _ROWS and parameter.grad is not None):
        return None
    return samples[_WATCHED].reshape(-1) if _alike(samples.sum(0), parameter.grad.to_dense()) else None


def _states(parts: dict[str, nn.Module]) -> dict[str, list[Tensor]]:
    return {
        where: [one.detach().clone() for one in (*part.buffers(False), *part.parameters(False))]
        for where, part in parts.items()
    }


def _alike(one: Tensor | None, other: Tensor | None) -> bool:
    if one is None or other is None or one.shape != other.shape:
        return False
    one, other = one.double().nan_to_num(), other.double().nan_to_num()
    return bool((one - other).norm() <= 1e-3 * one.norm() + 1e-5)


def _refusal(where: str, why: str) -> InputError:
    return bad_network(where, f"{privacy.refusal(why)}.")
