import gc
import os
import weakref
from contextlib import ExitStack, chdir
from tempfile import TemporaryDirectory
from unittest import mock

import certifi
import hypothesis
import pytest
from redis import Redis

from agentq import Agent, App
from agentq.local.redis_server import RedisServer
from agentq.testing import MessagesServer
from tests.support import isolation
from tests.support.fleet import Fleet
from tests.support.leaks import keys_without_expiry, remove_keys


# Last, so that pytest's own report has read the user's choice of colours.
@pytest.hookimpl(trylast=True)
def pytest_configure():
    isolation.reset_variables()
    isolation.reset_signals()
    # Its tables of characters and constants take seconds to build, so every process and later run shares them.
    hypothesis.configuration.set_hypothesis_home_dir(isolation.ROOT / ".hypothesis")
    # It has fixed examples and no deadlines, so a busy machine fails no test.
    hypothesis.settings.register_profile(
        "steady", hypothesis.settings.get_profile("ci"), suppress_health_check=list(hypothesis.HealthCheck)
    )
    hypothesis.settings.load_profile("steady")


def pytest_collection(session):
    # The workers of xdist have read it by now, and a pytest that a test starts needs only this.
    os.environ["PYTEST_ADDOPTS"] = "-p no:schemathesis"
    # Settings are read from the current folder, where a developer may keep a `.env` or run `agentq dev`.
    stack = ExitStack()
    session.config.add_cleanup(stack.close)
    stack.enter_context(chdir(stack.enter_context(TemporaryDirectory(prefix="agentq-tests-"))))
    gc.disable()


def pytest_collection_finish():
    # All of the tests' imports would otherwise be walked in every full collection.
    gc.freeze()
    gc.set_threshold(20_000)  # As in a worker.
    gc.enable()


@pytest.fixture(autouse=True)
def sessions_of_invoke_are_closed():
    """Each lasts until its agent is collected, and the embedded worker would go on sweeping it through later tests."""
    submit, agents = Agent._submit, weakref.WeakKeyDictionary()

    def noting_the_session(agent, *arguments):
        try:
            return submit(agent, *arguments)
        finally:
            if agent._session:
                agents[agent._session] = weakref.ref(agent)

    with mock.patch.object(Agent, "_submit", noting_the_session):
        yield
    for session, reference in list(agents.items()):
        if agent := reference():
            agent._session = None
        session.close()


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="module")
def redis_url(shared_redis):
    """Emptied after each module, because a scan for one test's keys walks every key in the database."""
    yield shared_redis.url
    with Redis.from_url(shared_redis.url) as redis:
        redis.flushall()


@pytest.fixture
def fleet(redis_url, tmp_path):
    """Start worker processes with `fleet.start(module)`."""
    with Fleet(redis_url, tmp_path) as fleet:
        yield fleet
        assert keys_without_expiry(fleet.store) == []


@pytest.fixture
def local():
    """`local(*agents, **settings)` gives a client whose runs execute on the embedded worker."""
    clients = []
    with ExitStack() as stack:

        def open_client(*agents, **settings):
            clients.append(stack.enter_context(App(*agents, **settings).local()))
            return clients[-1]

        yield open_client
        assert [key for client in clients for key in keys_without_expiry(client._core.store)] == []
    for client in clients:
        remove_keys(client._core.settings)


@pytest.fixture(scope="session")
def one_authority(tmp_path_factory):
    end = "-----END CERTIFICATE-----\n"
    path = tmp_path_factory.mktemp("authorities") / "one.pem"
    path.write_text(certifi.contents().partition(end)[0] + end)
    return str(path)


@pytest.fixture
def api(monkeypatch, one_authority):
    """`api(scripted_model)` gives a strict Messages server. The test fails if it had to refuse a request."""
    # Each server gets a new SDK client, which would spend most of its test's time loading authorities for plain HTTP.
    monkeypatch.setenv("SSL_CERT_FILE", one_authority)
    servers = []
    with ExitStack() as stack:

        def serve(model, **options):
            servers.append(stack.enter_context(MessagesServer(model, **options)))
            return servers[-1]

        yield serve
        assert [problem for server in servers for problem in server.refusals] == []


@pytest.fixture
def start(local):
    """`start(strategy, input, **agent_options)` gives a run. With no strategy, the agent has the default one."""

    def submit(strategy, input, **options):
        return local(Agent("agent", strategy=strategy, **options)).submit("agent", input)

    return submit
