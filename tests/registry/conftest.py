import contextlib

import pytest

from tests.registry.bench import Bench
from tests.registry.postgresql import PostgreSQL
from tests.support.servers import free_ports


@pytest.fixture(scope="session")
def postgresql_server():
    with free_ports() as port, contextlib.closing(PostgreSQL(port)) as server:
        yield server


@pytest.fixture
def postgresql(postgresql_server):
    postgresql_server.empty()
    return postgresql_server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/registry.db"
    return request.getfixturevalue("postgresql").url


@pytest.fixture
def bench(database_url):
    with Bench(database_url=database_url) as started:
        yield started
