"""What the routes share: the user's workspace, the parties that the user speaks for, and the checks."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from leveret.client.registry import RegistryClient
from leveret.client.workspace import Workspace
from leveret.ui.checks import Checks
from leveret_core.errors import InputError
from leveret_core.site.file import Site
from leveret_registry.problems import forbidden


class Desk:
    def __init__(self, space: Workspace, scratch: Path) -> None:
        self.space, self.checks = space, Checks(space, scratch)
        self._registries: dict[str, RegistryClient] = {}
        self._turn = threading.RLock()

    def sites(self) -> dict[str, Site]:
        """By party. An embedded home gains some as other commands run jobs in it."""
        with self._turn:
            try:
                return {site.party: site for site in self.space.own_sites()}
            except InputError as error:
                if error.code != "unknown_party":
                    raise
                return {}

    def registry_as(self, party: str) -> RegistryClient:
        with self._turn:
            if party not in self._registries:
                if (site := self.sites().get(party)) is None:
                    raise forbidden(f"You do not speak for {party}.")
                self._registries[party] = self.space.registry_as(site)
            return self._registries[party]


async def _desk(request: Request) -> Desk:
    desk: Desk = request.app.state.desk
    return desk


AtDesk = Annotated[Desk, Depends(_desk)]
