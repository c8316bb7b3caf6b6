"""Importing a module that a user wrote."""

from __future__ import annotations

import importlib
import pkgutil
from types import ModuleType

# Opacus installs packages of these names, which would hide a user's folders.
_TAKEN = ("benchmarks", "examples")


def import_users(name: str) -> ModuleType:
    folder, dot, _ = name.partition(".")
    if dot and folder in _TAKEN:
        package = importlib.import_module(folder)
        found = pkgutil.extend_path(list(package.__path__), folder)
        package.__path__ = sorted(found, key=lambda path: "site-packages" in path)
    return importlib.import_module(name)
