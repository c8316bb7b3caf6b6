"""Following a sample's shape through a network: sizes that were left out, and layers that do not fit.

Everything here sees meta tensors or shapes alone, so its messages can be shared with other parties.
"""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from leveret_core import limits
from leveret_core.errors import InputError
from leveret_core.nn.arguments import blamed_on
from leveret_core.nn.definitions import Entry, bad_network, is_kind
from leveret_core.nn.layers import layer_class, sized_class, width_of

_PICK_ONE = "gives several values. Pick one with {op: Index, index: 0}."


def fit_entry(entry: Entry, values: Any, rows: int, where: str) -> None:
    """Give the entry the input size that it left out, or check the one that it gave."""
    cls = sized_class(layer_class(entry, where))
    if not isinstance(values, Tensor):
        if not is_kind(entry, "Index", "Identity"):
            raise bad_network(where, f"the step before {_PICK_ONE}")
        return
    if cls is nn.TransformerEncoder and is_kind(entry.get("encoder_layer"), "TransformerEncoderLayer"):
        fit_entry(entry["encoder_layer"], values, rows, f"{where}.encoder_layer")
    width = width_of(cls)
    if width is None:
        return
    _check_rows_stay_apart(cls, entry, values, rows, where)
    actual, given = values.shape[width.axis], entry.get(width.argument)
    if given is None:
        entry.update({"layer" if "layer" in entry else "op": cls.__name__, width.argument: actual})
    elif isinstance(given, int) and given != actual:
        raise bad_network(
            where,
            f"{width.argument} is {given}, but its input is {actual} wide. "
            f"Set {width.argument} to {actual}, or leave it out.",
        )


def _check_rows_stay_apart(cls: type[nn.Module], entry: Entry, values: Tensor, rows: int, where: str) -> None:
    """Torch takes a batch that lacks an axis for one long example, and then mixes its rows without a word."""
    sequential = issubclass(cls, nn.RNNBase | nn.TransformerEncoderLayer)
    spatial = cls.__name__.startswith(("Conv", "InstanceNorm"))
    axes = int(cls.__name__[-2]) + 2 if spatial else 3 if sequential else 2
    if values.dim() < axes:
        raise bad_network(
            where,
            f"it needs an input with {axes} axes, rows first, but gets {values.dim()}. Add an Unsqueeze or "
            "Reshape op before it, or look at the step that lost an axis ({op: Flatten} needs start_dim: 1).",
        )
    if sequential and not entry.get("batch_first") and values.shape[0] == rows != values.shape[1]:
        raise bad_network(where, "it would read the rows as steps of one sequence. Set batch_first: true.")


def output_shape(layer: nn.Module, values: Any, rows: int, where: str) -> Any:
    """What a layer on the meta device gives for `values`, as meta tensors."""
    shapes = " and ".join(str(list(tensor.shape)) for tensor in _tensors(values))
    with blamed_on(where, f"it cannot take an input of shape {shapes}"):
        output = layer.eval()(tree_map_only(Tensor, lambda tensor: tensor.to("meta"), values))
    if sum(tensor.numel() for tensor in _tensors(output)) > limits.LAYER_OUTPUT_VALUES * max(rows, 1):
        raise InputError(
            "too_large", f"{where} gives over {limits.LAYER_OUTPUT_VALUES:,} values for each row."
        )
    return output


def _tensors(values: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def check_result(values: Any, rows: int, where: str) -> None:
    if not isinstance(values, Tensor):
        raise bad_network(where, f"the last step {_PICK_ONE}")
    if values.shape[:1] != (rows,):
        raise bad_network(
            where,
            f"{rows} rows went in and shape {list(values.shape)} came out. Every step must keep the rows as "
            "the first axis: look at Reshape, Sum, Index, and {op: Flatten}, which needs start_dim: 1.",
        )
