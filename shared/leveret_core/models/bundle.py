"""A model, or one party's part of one, as plain data: a JSON manifest and safetensors."""

from __future__ import annotations

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from leveret_core.errors import InputError
from leveret_core.files import write_private
from leveret_core.jobs.manifest import FORMAT_VERSION, Manifest

MANIFEST, TENSORS = "manifest.json", "weights.safetensors"


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    tensors: dict[str, np.ndarray]

    def to_bytes(self) -> bytes:
        """An uncompressed zip of the two files. The same bundle always gives the same bytes."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in self._files().items():
                archive.writestr(zipfile.ZipInfo(name), content)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, raw: bytes) -> Bundle:
        try:
            with zipfile.ZipFile(io.BytesIO(raw)) as archive:
                # Bundles are never compressed, so reading one takes no more memory than its size.
                if any(entry.compress_type != zipfile.ZIP_STORED for entry in archive.infolist()):
                    raise _damaged()
                return cls._parse(archive.read(MANIFEST), archive.read(TENSORS))
        except (zipfile.BadZipFile, KeyError):
            raise _damaged() from None

    def save(self, folder: Path) -> list[Path]:
        files = {folder / name: content for name, content in self._files().items()}
        for path, content in files.items():
            write_private(path, content)
        return list(files)

    @classmethod
    def load(cls, path: Path) -> Bundle:
        """The bundle in a folder that `save` wrote, or in a zip as the registry serves it."""
        try:
            if path.is_dir():
                return cls._parse((path / MANIFEST).read_bytes(), (path / TENSORS).read_bytes())
            return cls.from_bytes(path.read_bytes())
        except OSError as error:
            raise InputError(
                "bad_model", f"The model cannot be read: {error.strerror}.", detail=str(path)
            ) from None

    def _files(self) -> dict[str, bytes]:
        tensors = {name: np.asarray(tensor, order="C") for name, tensor in self.tensors.items()}
        manifest = self.manifest.model_dump_json(indent=1).encode()
        return {MANIFEST: manifest, TENSORS: safetensors.numpy.save(tensors)}

    @classmethod
    def _parse(cls, manifest: bytes, tensors: bytes) -> Bundle:
        try:
            document = json.loads(manifest)
            if document["format_version"] > FORMAT_VERSION:
                raise InputError(
                    "newer_format", "A newer release of Leveret wrote this model. Upgrade to open it."
                )
            return cls(Manifest.model_validate(document), safetensors.numpy.load(tensors))
        except (ValueError, TypeError, KeyError, RecursionError, SafetensorError):
            raise _damaged() from None


def _damaged() -> InputError:
    return InputError("bad_model", "This is not a Leveret model bundle, or it is damaged. Download it again.")
