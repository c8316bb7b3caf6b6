"""FATE's operations: steps without weights that reshape, cast or pick from what the step before gave."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from leveret_core.errors import suggestion

_FLOATS = ("float", "float16", "float32", "float64")
_CASTS = (*_FLOATS, "int", "int8", "int16", "int32", "int64", "bool")


class Astype(nn.Module):
    def __init__(self, cast_type: str) -> None:
        super().__init__()
        if cast_type not in _CASTS:
            raise ValueError(f"cast_type must be one of {', '.join(_CASTS)}.{suggestion(cast_type, _CASTS)}")
        self.cast_type = cast_type

    def forward(self, values: Tensor) -> Tensor:
        dtype: torch.dtype = getattr(torch, self.cast_type)
        return values.to(dtype)


class Reshape(nn.Module):
    """`shape` includes the batch axis, usually as -1."""

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.shape = tuple(shape)

    def forward(self, values: Tensor) -> Tensor:
        return values.reshape(self.shape)


class Index(nn.Module):
    """An item of a tuple, such as a recurrent layer's output, or a row of a tensor."""

    def __init__(self, index: int) -> None:
        super().__init__()
        self.index = index

    def forward(self, values: Tensor | Sequence[Tensor]) -> Tensor:
        return values[self.index]


class Select(nn.Module):
    def __init__(self, dim: int, index: int) -> None:
        super().__init__()
        self.dim, self.index = dim, index

    def forward(self, values: Tensor) -> Tensor:
        return values.select(self.dim, self.index)


class SelectRange(nn.Module):
    """Positions `start` up to `end` of axis `dim`. FATE slices the batch here, by mistake."""

    def __init__(self, dim: int, start: int, end: int | None) -> None:
        super().__init__()
        self.dim, self.start, self.end = dim, start, end

    def forward(self, values: Tensor) -> Tensor:
        start, end, _ = slice(self.start, self.end).indices(values.shape[self.dim])
        return values.narrow(self.dim, start, end - start)


class Sum(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, values: Tensor) -> Tensor:
        return values.sum(self.dim)


class Squeeze(nn.Module):
    """Drops axes of size one. The batch axis stays, so a lone row is scored like any other."""

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, values: Tensor) -> Tensor:
        return values.squeeze(tuple(range(1, values.dim())) if self.dim is None else (self.dim,))


class Unsqueeze(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, values: Tensor) -> Tensor:
        return values.unsqueeze(self.dim)


OPS: dict[str, type[nn.Module]] = {
    op.__name__: op for op in (Astype, Index, Reshape, Select, SelectRange, Squeeze, Sum, Unsqueeze)
}
