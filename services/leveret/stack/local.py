"""A kit's services as processes on this machine: how each is started, and how to tell that it is ready."""

from __future__ import annotations

import errno
import os
import socket
import sys
import time
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import httpx

from leveret.stack import management
from leveret.stack.kit import LOOPBACK, MINIO, PORTS, RABBITMQ, Kit, Port
from leveret.stack.processes import Process
from leveret.stack.servers import SERVERS, find_programs
from leveret_core.errors import InputError, LeveretError
from leveret_core.transport.bus import CONVERTER, REGISTRY

_STOP_SECONDS = 20
_FOREIGN_SETTINGS = ("RABBITMQ_", "ERL_", "MINIO_", "LEVERET_SITE", "LEVERET_CONFIG")
# No spinning while idle and no pinning to cores, as the broker shares them with training.
_ERLANG_FLAGS = "+pc unicode +S 2:2 +SDcpu 2:2 +SDio 4 +sbwt none +sbwtdcpu none +sbwtdio none +zdbbl 128000"


class LocalStack:
    """Services go by name: `rabbitmq`, `minio`, `registry`, `converter`, and each party's."""

    def __init__(self, kit: Kit, data: Path | None = None) -> None:
        self.kit, self.data = kit, data
        record = kit.read()
        self.network = record.network
        if self.network.own_hosts:
            raise InputError(
                "not_local", "This kit gives each server a host of its own. Run it with docker-compose."
            )
        self.parties = [party for party in record.sites if kit.site_file(party).exists()]
        self.processes: dict[str, Process] = {}
        self._http = httpx.Client(verify=management.trust(kit), trust_env=False, timeout=5)

    @cached_property
    def programs(self) -> dict[str, Path]:
        return find_programs(SERVERS)

    def metrics_port(self, worker: str) -> int | None:
        offset = Port.METRICS + [CONVERTER, *self.parties].index(worker)
        return self.network.base_port + offset if offset < PORTS else None

    def check_ports(self, service: str) -> None:
        for address, port in self._listeners(service):
            if cause := cannot_listen(address, port):
                raise InputError(
                    "port_taken",
                    f"{service} cannot listen on {address}:{port}: {cause}. Stop what holds the port, or "
                    "make the federation with another `leveret init --base-port`.",
                )

    def start(self, service: str) -> None:
        if previous := self.processes.pop(service, None):
            previous.kill()
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(_FOREIGN_SETTINGS)
        }
        folder = self.kit.folder / service
        if service == RABBITMQ:
            epmd = [str(self.programs["epmd"]), "-address", LOOPBACK]
            commands = [epmd, [str(self.programs["rabbitmq-server"])]]
            environment |= self._broker_environment(folder)
        elif service == MINIO:
            address = f"{LOOPBACK}:{self.network.port(Port.STORE)}"
            server = [str(self.programs["minio"]), "server", str(folder / "data"), "--quiet"]
            commands = [[*server, "--address", address, "--certs-dir", str(folder / "certs")]]
            environment["MINIO_CONFIG_ENV_FILE"] = str(folder / "minio.env")
        else:
            commands = [[sys.executable, "-m", "leveret", *self._arguments(service)]]
        self.processes[service] = Process(commands, environment, self.kit.log_file(service))

    def ready(self, service: str) -> bool:
        """The broker is ready once it has been brought up to date with the members."""
        network = self.network
        try:
            if service == RABBITMQ:
                socket.create_connection((network.local, network.port(Port.BROKER)), 5).close()
                management.synchronise(self.kit)
                return True
            if service == MINIO:
                url = network.http_url(LOOPBACK, Port.STORE)
                return self._http.get(f"{url}/minio/health/cluster").is_success
            if service == REGISTRY:
                return self._http.get(f"{network.registry_url(inside=True)}/readyz").is_success
            if port := self.metrics_port(service):
                return (
                    "\nleveret_broker_connected 1" in self._http.get(f"http://{LOOPBACK}:{port}/metrics").text
                )
        except (OSError, httpx.TransportError, LeveretError):
            return False
        # A worker past the last port cannot be asked, but jobs wait for it in its queue.
        return True

    def stop(self, services: Iterable[str]) -> None:
        """Ask them all to stop, and end what has not after a while."""
        processes = {name: self.processes.pop(name) for name in list(services) if name in self.processes}
        if RABBITMQ in processes and not self._erlang_listens():
            processes.pop(RABBITMQ).kill()  # it is deaf to signals this early, and has opened no data
        for process in processes.values():
            process.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        for process in processes.values():
            process.wait(max(0, deadline - time.monotonic()))
            process.kill()

    def close(self) -> None:
        """Stop everything, the servers last so that the others can still say goodbye."""
        self.stop(name for name in self.processes if name not in (RABBITMQ, MINIO))
        self.stop(self.processes)
        self._http.close()

    def _erlang_listens(self) -> bool:
        with socket.socket() as probe:
            probe.settimeout(5)
            return probe.connect_ex((LOOPBACK, self.network.port(Port.ERLANG))) != errno.ECONNREFUSED

    def _arguments(self, service: str) -> list[str]:
        if service == REGISTRY:
            return [REGISTRY, "--config", str(self.kit.registry_file)]
        port = self.metrics_port(service)
        metrics = ["--metrics-port", str(port)] if port else []
        if service == CONVERTER:
            return [CONVERTER, "--config", str(self.kit.converter_file), *metrics]
        data = ["--data", str(self.data)] if self.data else []
        return ["party", "--site", str(self.kit.site_file(service)), *data, *metrics]

    def _listeners(self, service: str) -> list[tuple[str, int]]:
        network = self.network
        if service == RABBITMQ:
            return [
                (network.listen, network.port(Port.BROKER)),
                (LOOPBACK, network.port(Port.MANAGEMENT)),
                (LOOPBACK, network.port(Port.EPMD)),
                (LOOPBACK, network.port(Port.ERLANG)),
            ]
        if service == MINIO:
            return [(LOOPBACK, network.port(Port.STORE))]
        if service == REGISTRY:
            return [(network.listen, network.port(Port.REGISTRY))]
        return [(LOOPBACK, port)] if (port := self.metrics_port(service)) else []

    def _broker_environment(self, folder: Path) -> dict[str, str]:
        erlang_port = self.network.port(Port.ERLANG)
        return {
            "PATH": f"{self.programs['rabbitmq-server'].parent}{os.pathsep}{os.environ.get('PATH', '')}",
            "HOME": str(folder),
            "RABBITMQ_NODENAME": "leveret@localhost",
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "rabbitmq-env.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(folder / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder / "data"),
            "RABBITMQ_DIST_PORT": str(erlang_port),
            "RABBITMQ_SERVER_ERL_ARGS": _ERLANG_FLAGS,
            "ERL_EPMD_PORT": str(self.network.port(Port.EPMD)),
            "ERL_CRASH_DUMP_SECONDS": "0",
            # These also reach the short-lived node that RabbitMQ starts to make sure of epmd.
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} "
            f"-kernel inet_dist_listen_min {erlang_port} -kernel inet_dist_listen_max {erlang_port}",
        }


def cannot_listen(address: str, port: int) -> str | None:
    """Why no server could listen there, or None if one could."""
    try:
        socket.create_server((address, port)).close()
    except OSError as error:
        return os.strerror(error.errno or 0).lower()
    return None
