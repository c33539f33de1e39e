from contextlib import ExitStack

import pytest

from agentq import App
from tests.server.agents import agents
from tests.server.serving import serving, settings_of


@pytest.fixture
def serve(local):
    """`serve(*agents, **settings)` gives an HTTP client of a real server, whose runs execute on the embedded worker."""
    with ExitStack() as stack:
        yield lambda *agents, **settings: stack.enter_context(serving(settings_of(local(*agents, **settings))))


@pytest.fixture(scope="module")
def http():
    """One server for the tests of a module. It has no token."""
    with App(*agents()).local() as client, serving(settings_of(client)) as http:
        yield http
