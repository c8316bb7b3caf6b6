"""The forms in which people hold a native bundle."""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors.numpy

from leveret_core.errors import InputError
from leveret_core.models.bundle import MANIFEST, TENSORS, Bundle


def read_contents(contents: object) -> Bundle:
    if isinstance(contents, Bundle):
        return contents
    if isinstance(contents, str | PathLike):
        return Bundle.load(Path(contents))
    if isinstance(contents, bytes):
        return Bundle.from_bytes(contents)
    if isinstance(contents, Mapping) and {MANIFEST, TENSORS} <= contents.keys():
        return Bundle.from_bytes(_zipped(contents[MANIFEST], contents[TENSORS]))
    raise InputError(
        "bad_model",
        "model_contents must be what `leveret models download MODEL --format native` writes: its folder, "
        f"its zip, the zip's bytes, or a dict with the keys {MANIFEST} and {TENSORS}.",
    )


def _zipped(manifest: Any, tensors: Any) -> bytes:
    """Either file may be given as it lies on disk, or parsed."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(MANIFEST, json.dumps(manifest) if isinstance(manifest, dict) else manifest)
        archive.writestr(TENSORS, safetensors.numpy.save(tensors) if isinstance(tensors, dict) else tensors)
    return buffer.getvalue()
