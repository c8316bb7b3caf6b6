"""Embedded mode: the same workers, registry and converter as in a federation, with no server to start.

They run as threads of the user's process around a local broker, and each party's side of a job runs in
a process of its own. The home folder keeps the registry's database and objects, and each party's keys and
journal. Several commands may use one home at once: each has its own broker and sees to its own jobs.
"""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote

from leveret.client.registry import RegistryClient
from leveret.client.workspace import Workspace, send_signed
from leveret.party.forking import fork_servers
from leveret.party.worker import Worker
from leveret_core.data.source import Source
from leveret_core.errors import InputError
from leveret_core.files import locked, write_private
from leveret_core.jobs.base import Job
from leveret_core.jobs.control import Command, Ending
from leveret_core.jobs.events import Failure
from leveret_core.jobs.orders import Request
from leveret_core.site.file import Compute, Site
from leveret_core.site.keys import Keys, write_members
from leveret_core.site.policy import SIMULATION
from leveret_core.transport.bus import CONTROL, CONVERTER, EVENTS, JOBS, REGISTRY, REQUESTS, Address
from leveret_core.transport.local import LocalHub
from leveret_registry import access
from leveret_registry.settings import RegistrySettings

_INTERRUPTED = Ending(
    state="cancelled",
    error=Failure(code="interrupted", party=None, message="The command that ran this job was stopped."),
)


def registry_settings(home: Path, broker_url: str = "", **more: Any) -> RegistrySettings:
    return RegistrySettings(store=home / "objects", broker_url=broker_url, **more).at(home)


class Embedded(Workspace):
    """In the folder `data`, a dataset's name is a file's stem. `port` serves the registry on loopback."""

    def __init__(self, home: Path, data: Path | None = None, port: int | None = None) -> None:
        self.home, self.data, self._port = home.absolute(), data and data.absolute(), port
        self.datasets: dict[str, Mapping[str, Source]] = {}
        """Further datasets by party, which take precedence over the folder's."""
        self._closing = contextlib.ExitStack()
        self._keys: dict[str, Keys] = {}
        self._tokens: dict[str, str] = {}
        self._registries: dict[str, RegistryClient] = {}
        self._workers: dict[str, Worker] = {}

    def __enter__(self) -> Self:
        from leveret_registry.server import running

        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                "bad_home", f"The home folder {self.home} cannot be made: {error.strerror}."
            ) from None
        with contextlib.ExitStack() as stack:
            self.scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="leveret-")))
            self.hub = LocalHub(
                self.scratch / "broker", [Address(REGISTRY, EVENTS), Address(CONVERTER, REQUESTS)]
            )
            stack.callback(self.hub.close)
            self.token = self.grant(access.OPERATOR)
            socket = self.scratch / "registry" if self._port is None else None
            self.registry_url = f"unix://{quote(str(socket))}" if socket else f"http://127.0.0.1:{self._port}"
            settings = registry_settings(
                self.home,
                broker_url=self.hub.url(REGISTRY),
                socket=socket,
                port=self._port or 0,
                access_file=self.scratch / "access.json",
            )
            stack.enter_context(running(settings))
            self.registry = RegistryClient(self.registry_url, self.token)
            stack.callback(self.registry.close)
            self._closing = stack.pop_all()
        # A command that was killed leaves its jobs in the journals. Their workers close them.
        unfinished = [*self.home.glob("parties/*/active/*"), *self.home.glob("parties/*/outbox/*.json")]
        self.start_workers({path.parent.parent.name for path in unfinished})
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers.values():
            worker.abandon(_INTERRUPTED)
        self._closing.close()

    def grant(self, principal: str) -> str:
        """A token for this command's registry."""
        keys = self._keys.get(principal)
        return access.grant(self.scratch / "access.json", principal, keys.card if keys else None)

    def own_site(self, party: str) -> Site:
        self._enrol([party])
        return Site(
            party=party,
            broker_url=self.hub.url(party),
            registry_url=self.registry_url,
            registry_token=self._tokens[party],
            keys_file=self._folder(party) / "keys.json",
            members_file=self.scratch / "members.json",
            state_dir=self._folder(party),
            data_dir=self.data,
            datasets=dict(self.datasets.get(party, {})),
            policy=SIMULATION,
            compute=Compute(cores=max(1, (os.cpu_count() or 1) // max(2, len(self._workers)))),
            simulation=True,
        )

    def own_sites(self, party: str | None = None) -> list[Site]:
        names = sorted(path.parent.name for path in self.home.glob("parties/*/keys.json"))
        if not names:
            message = f"No job has run in {self.home}. Give another --home, or a member's --site."
            raise InputError("unknown_party", message)
        if party is not None and party not in names:
            message = f"This home has no party '{party[:80]}'. Its parties are {', '.join(names)}."
            raise InputError("unknown_party", message)
        return [self.own_site(name) for name in names if party in (None, name)]

    def local_site(self, party: str) -> Site:
        return self.own_site(party)

    def registry_as(self, site: Site) -> RegistryClient:
        if site.party not in self._registries:
            client = RegistryClient(site.registry_url, site.registry_token)
            self._registries[site.party] = self._closing.enter_context(client)
        return self._registries[site.party]

    def expect_conversion(self) -> None:
        from leveret.converter.service import Converter, ConverterSettings

        if CONVERTER not in self._tokens:
            token = self._tokens[CONVERTER] = self.grant(CONVERTER)
            settings = ConverterSettings(
                broker_url=self.hub.url(CONVERTER), registry_url=self.registry_url, registry_token=token
            )
            self._closing.enter_context(Converter(settings))

    def submitter(self, job: Job) -> Site:
        fork_servers().start_for(job.algorithm)
        self.start_workers(job.roles)
        return self.own_site(job.guest)

    def submit(self, job: Job, request: Request) -> str:
        pointer = self.home / "running" / request.id
        write_private(pointer, self.hub.url(job.guest))
        self._closing.callback(pointer.unlink, missing_ok=True)
        return super().submit(job, request)

    def command(self, job_id: str, verb: Literal["cancel", "approve", "reject"]) -> None:
        """Reach the broker of the command that runs the job, which may be another process."""
        lead, pointer = self.summary(job_id)["lead"], self.home / "running" / job_id
        if verb != "cancel":
            raise InputError(
                "not_awaiting_approval", "Embedded jobs need no approval. Did you mean to give --site?"
            )
        with contextlib.suppress(FileNotFoundError):
            site = self.own_site(lead).model_copy(update={"broker_url": pointer.read_text()})
            send_signed(site, lead, Command(to=lead, job=job_id, verb=verb))

    def start_workers(self, parties: Iterable[str]) -> None:
        new = [party for party in parties if party not in self._workers]
        self._enrol(new)
        for party in new:
            worker = self._workers[party] = Worker(lambda party=party: self.own_site(party))  # type: ignore[misc]
            worker.abandon(_INTERRUPTED)
            self._closing.enter_context(worker)

    def _enrol(self, parties: Iterable[str]) -> None:
        for party in parties:
            if party not in self._tokens:
                path = self._folder(party) / "keys.json"
                with locked(self.home):
                    if not path.exists():
                        _refuse_lost_keys(path)
                        Keys.generate(party).save(path)
                self._keys[party] = Keys.load(path)
                write_members(self.scratch / "members.json", {n: keys.card for n, keys in self._keys.items()})
                self.hub.declare(Address(party, JOBS))
                self.hub.declare(Address(party, CONTROL))
                self._tokens[party] = self.grant(party)

    def _folder(self, party: str) -> Path:
        return self.home / "parties" / party


def _refuse_lost_keys(path: Path) -> None:
    """New keys would not open the parts of the party's earlier models."""
    if path.with_name("ended").exists():
        message = (
            f"{path.parent.name}'s key file {path.name} is missing. Restore it from a backup. To go on "
            "without its parts of vertical models, delete the party's folder."
        )
        raise InputError("bad_home", message, detail=str(path))
