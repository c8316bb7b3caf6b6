"""Trees of plain values, arrays and tensors as msgpack.

An array or tensor is an extension: two bytes of header length, a msgpack header `[dtype, shape]`, and
the raw little-endian elements. Decoding builds only such data, never objects of the sender's choosing.
"""

from __future__ import annotations

import math
import sys
from functools import cache, lru_cache
from typing import Any

import msgpack
import numpy as np
from pydantic import BaseModel

from leveret_core.errors import ProtocolError

_ARRAY, _TENSOR = 1, 2
_ARRAY_KINDS = "biufc"
_MAX_DIMENSIONS = 32
_KNOWN_HEADERS = 64  # Every step sends the same few shapes.


def pack(tree: object) -> bytes:
    """Encode dicts, lists, text, bytes, numbers, arrays, tensors and models. Tuples come back as lists."""
    return bytes(pack_view(tree))


def pack_view(tree: object) -> memoryview:
    """As `pack`, but for its last copy."""
    packer = msgpack.Packer(default=_extend, autoreset=False)
    packer.pack(tree)
    view: memoryview = packer.getbuffer()
    return view


def unpack(packed: bytes | bytearray | memoryview) -> Any:
    try:
        return msgpack.unpackb(packed, ext_hook=_restore, strict_map_key=False)
    except (ValueError, TypeError, RuntimeError, OverflowError, msgpack.UnpackException):
        raise ProtocolError("malformed_message", "A message is not valid msgpack with tensors.") from None


def _extend(value: Any) -> object:
    if isinstance(value, np.ndarray) and value.dtype.kind in _ARRAY_KINDS:
        little, name = _little_endian(value.dtype)
        return _extension(_ARRAY, name, value.shape, value.astype(little, order="C", copy=False).ravel())
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, BaseModel):
        return vars(value) | (value.model_extra or {})
    # Only a process that has imported torch can hold a tensor.
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        dense = value.detach().cpu().to_dense().resolve_conj().resolve_neg()
        # As integers of the same width, since torch cannot even copy some of its narrow dtypes.
        width = dense.element_size()
        bits = dense.view(getattr(torch, f"int{8 * width}")) if width <= 8 else dense
        raw = np.asarray(bits.numpy(), order="C").reshape(-1).view(np.uint8)
        return _extension(_TENSOR, str(value.dtype).removeprefix("torch."), tuple(value.shape), raw)
    raise TypeError(f"A {type(value).__name__} cannot be sent or stored.")


@cache
def _little_endian(dtype: np.dtype) -> tuple[np.dtype, str]:
    return dtype.newbyteorder("<"), dtype.name


def _extension(code: int, dtype: str, shape: tuple[int, ...], raw: np.ndarray) -> object:
    return msgpack.ExtType(code, b"".join((_header(dtype, shape), raw.data)))


@lru_cache(_KNOWN_HEADERS)
def _header(dtype: str, shape: tuple[int, ...]) -> bytes:
    header: bytes = msgpack.packb([dtype, shape])
    return len(header).to_bytes(2, "little") + header


@lru_cache(_KNOWN_HEADERS)
def _read_header(header: bytes) -> tuple[str, tuple[int, ...]]:
    name, shape = msgpack.unpackb(header)
    if not (isinstance(name, str) and name.isidentifier() and isinstance(shape, list)):
        raise ValueError("bad header")
    if len(shape) > _MAX_DIMENSIONS or not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError("bad shape")
    return name, tuple(shape)


def _restore(code: int, data: bytes) -> object:
    start = 2 + int.from_bytes(data[:2], "little")
    name, shape = _read_header(data[2:start])
    raw = np.frombuffer(data, np.uint8, offset=start)
    if name == "bool" and raw.max(initial=0) > 1:
        raise ValueError("bad truth value")
    if code == _ARRAY:
        dtype = np.dtype(name) if name in np.sctypeDict else None
        if dtype is None or dtype.kind not in _ARRAY_KINDS:
            raise ValueError("bad dtype")
        return raw.view(_little_endian(dtype)[0]).reshape(shape).astype(dtype)
    if code == _TENSOR:
        return _restore_tensor(name, shape, raw)
    raise ValueError("unknown extension")


def _restore_tensor(name: str, shape: tuple[int, ...], raw: np.ndarray) -> object:
    import torch

    dtype = vars(torch).get(name)
    # A quantised tensor is more than its bytes: it needs a scale.
    if not isinstance(dtype, torch.dtype) or name.startswith("q"):
        raise ValueError("bad dtype")
    if math.prod(shape) * dtype.itemsize != raw.size:
        raise ValueError("bad size")
    flat = torch.empty(math.prod(shape), dtype=dtype)
    flat.view(torch.uint8).numpy()[:] = raw
    return flat.view(shape)
