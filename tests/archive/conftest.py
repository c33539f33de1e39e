import pytest

from tests.archive.kit import settle
from tests.support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/archive.sqlite"


@pytest.fixture(params=["sqlite", "postgres"])
def archive_url(request, sqlite_url):
    return sqlite_url if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


@pytest.fixture
def archiving(local):
    """`archiving(url, *agents)` gives a local client. The test's last copies are waited for."""
    clients = []

    def open_client(url, *agents, **settings):
        clients.append(local(*agents, archive_url=url, **settings))
        return clients[-1]

    yield open_client
    for client in clients:
        if client._core.store.has_archive:
            settle(client)
