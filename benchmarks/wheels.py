"""Has every required dependency a wheel for Linux on Arm and for macOS? python -m benchmarks.wheels.

pip judges markers by the machine that it runs on, so the dependencies are found here, from the metadata of
the installed versions. pip then fetches those versions for each platform, from the index that it is set up
with. Torch is only looked up, because its wheel for Linux may be a CUDA build of gigabytes.
"""

from __future__ import annotations

import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

_PROJECT = Path(__file__).resolve().parent.parent / "pyproject.toml"
_PLATFORMS = {
    "Linux on Arm": (
        {"sys_platform": "linux", "platform_system": "Linux", "platform_machine": "aarch64"},
        ["manylinux2014_aarch64", *(f"manylinux_2_{minor}_aarch64" for minor in range(17, 29))],
    ),
    "macOS on Arm": (
        {"sys_platform": "darwin", "platform_system": "Darwin", "platform_machine": "arm64"},
        ["macosx_14_0_arm64"],
    ),
}


def required(markers: dict[str, str]) -> dict[str, str]:
    """The installed version of each dependency, and of each of theirs, on a platform with these markers."""
    waiting = [(line, "") for line in tomllib.loads(_PROJECT.read_text())["project"]["dependencies"]]
    versions, seen = {}, set()
    while waiting:
        line, extra = waiting.pop()
        wanted = Requirement(line)
        if wanted.marker and not wanted.marker.evaluate(markers | {"extra": extra}):
            continue
        name = canonicalize_name(wanted.name)
        versions[name] = Version(metadata.version(name)).public
        for extra in {"", *wanted.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                waiting += [(line, extra) for line in metadata.requires(name) or []]
    return dict(sorted(versions.items()))


def _pip(tags: list[str], *arguments: str) -> str:
    options = ["--only-binary=:all:", "--disable-pip-version-check", *(f"--platform={tag}" for tag in tags)]
    command = [sys.executable, "-m", "pip", *arguments, *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def main() -> None:
    for platform, (markers, tags) in _PLATFORMS.items():
        versions = required(markers)
        torch, listed = versions.pop("torch"), _pip(tags, "index", "versions", "torch")
        if torch not in {word.split("+")[0] for word in listed.replace(",", " ").split()}:
            sys.exit(f"torch {torch} has no wheel for {platform}.")
        with TemporaryDirectory(prefix="leveret-") as folder:
            pins = (f"{name}=={version}" for name, version in versions.items())
            _pip(tags, "download", "--no-deps", "--no-cache-dir", "--dest", folder, *pins)
        print(f"{platform}: all {len(versions) + 1} required packages have a wheel.", flush=True)


if __name__ == "__main__":
    main()
