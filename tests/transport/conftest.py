"""Every test here runs against both brokers."""

import tempfile
from pathlib import Path

import pytest

from leveret_core.transport.bus import CONTROL, JOBS, Address
from leveret_core.transport.connect import connect
from leveret_core.transport.local import LocalHub

LOGINS = ("bank", "bureau", "north")


class Broker:
    def __init__(self, url, cut):
        self.url, self.cut = url, cut
        self.buses = []

    def connect(self, login):
        self.buses.append(connect(self.url(login)))
        return self.buses[-1]


@pytest.fixture(params=["local", "rabbitmq"])
def broker(request):
    with tempfile.TemporaryDirectory() as folder:
        hub = LocalHub(
            Path(folder) / "hub", [Address(name, box) for name in LOGINS for box in (JOBS, CONTROL)]
        )
        broker = Broker(hub.url, lambda login: hub.disconnect())
        if request.param == "rabbitmq":
            servers = request.getfixturevalue("servers")
            broker = Broker(servers.broker_url, servers.cut_connections)
            servers.purge("bureau", JOBS)
        yield broker
        for bus in broker.buses:
            bus.close()
        hub.close()
