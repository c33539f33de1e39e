import uuid
from types import SimpleNamespace

import pytest

from agentq import App
from tests.frontends import kit
from tests.frontends.app import AGENTS
from tests.server.serving import serving, settings_of
from tests.support.ledger import Ledger


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    with kit.node(tmp_path_factory.mktemp("pages")) as evaluate:
        yield evaluate


@pytest.fixture
def js(node):
    """The test fails if a client warns of anything that it was sent."""
    yield node
    assert node("warnings.splice(0)") == []


@pytest.fixture(scope="module")
def site():
    with App(*AGENTS).local() as client, serving(settings_of(client)) as http:
        yield SimpleNamespace(client=client, http=http, url=str(http.base_url).rstrip("/"))


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_LEDGER", str(tmp_path))
    return Ledger(tmp_path)


@pytest.fixture(params=kit.PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture
def chat(js, site, ledger, protocol):
    """`chat(agent)` gives a page on a new thread, whose name a path must escape."""
    return lambda agent="shop": kit.Page(js, protocol, site.url, agent, f"a/b ü?{uuid.uuid4().hex}")
