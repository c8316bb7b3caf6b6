"""Choosing between a real federation and embedded state."""

from __future__ import annotations

from pathlib import Path

from leveret.client.workspace import Federation, Workspace


def workspace(home: Path, site: Path | None, data: Path | None = None) -> Workspace:
    if site is not None:
        return Federation(site, data)
    from leveret.stack.embedded import Embedded  # brings the registry's server, which a member does without

    return Embedded(home, data)
