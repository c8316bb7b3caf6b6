"""Programs that are not Python: taken from PATH, or else installed once from conda-forge into a cache."""

from __future__ import annotations

import logging
import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from leveret_core.errors import UnreachableError
from leveret_core.files import locked

log = logging.getLogger(__name__)

_INSTALLERS = ("micromamba", "mamba", "conda")
_INSTALL_SECONDS = 1800


class Toolset(NamedTuple):
    """Programs that are installed together, in a prefix of their own."""

    name: str
    packages: tuple[str, ...]
    programs: tuple[str, ...]


SERVERS = Toolset("servers", ("rabbitmq-server>=4,<5", "minio-server"), ("rabbitmq-server", "epmd", "minio"))
POSTGRESQL = Toolset("postgresql", ("postgresql",), ("initdb", "postgres"))
COMPOSE = Toolset("docker-compose", ("docker-compose",), ("docker-compose",))


def find_programs(toolset: Toolset) -> dict[str, Path]:
    """Where each of the toolset's programs is, after installing them if any is missing from PATH."""
    on_path = {name: Path(found).absolute() for name in toolset.programs if (found := shutil.which(name))}
    if len(on_path) == len(toolset.programs):
        return on_path
    prefix = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "leveret" / toolset.name
    cached = {name: prefix / "bin" / name for name in toolset.programs}
    # A conda prefix cannot be moved, so it is built in place, and this file marks it until it is whole.
    unfinished = prefix.with_name(f"{toolset.name}.unfinished")

    def whole() -> bool:
        return all(path.exists() for path in cached.values()) and not unfinished.exists()

    if not whole():
        installer = _installer(toolset)
        with locked(prefix.with_name(f"{toolset.name}.lock"), _INSTALL_SECONDS) as lock:
            if not whole():
                unfinished.touch()
                shutil.rmtree(prefix, ignore_errors=True)
                _install(installer, toolset, prefix, lock)
                unfinished.unlink()
    return cached | on_path


def _installer(toolset: Toolset) -> str:
    if found := next(filter(None, map(shutil.which, _INSTALLERS)), None):
        return found
    missing = ", ".join(name for name in toolset.programs if not shutil.which(name))
    raise UnreachableError(
        "servers_missing",
        f"Not on PATH: {missing}. Install micromamba (https://mamba.readthedocs.io), mamba or conda, and "
        "Leveret will fetch what it needs from conda-forge. Or install those programs yourself and put "
        "them on PATH.",
    )


def _install(installer: str, toolset: Toolset, prefix: Path, lock: int) -> None:
    log.warning("Installing %s from conda-forge into %s. This happens once.", toolset.name, prefix)
    transcript = prefix.with_name(f"{toolset.name}.log")
    command = [installer, "create", "--yes", "--prefix", str(prefix), "--override-channels"]
    command += ["--channel", "conda-forge", *toolset.packages]
    try:
        with transcript.open("wb") as output:
            # The installer holds the lock too, in case it outlives this process.
            subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[lock],
                timeout=_INSTALL_SECONDS,
                check=True,
            )
    except subprocess.SubprocessError:
        raise UnreachableError(
            "servers_missing",
            f"{Path(installer).name} could not install {', '.join(toolset.packages)} from conda-forge. "
            f"Try again, or put {', '.join(toolset.programs)} on PATH yourself.",
            detail=f"Its output is in {transcript}.",
        ) from None
