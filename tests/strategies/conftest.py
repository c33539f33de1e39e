import pytest

from agentq import Agent


@pytest.fixture
def start(local, api):
    """`start(strategy, model, input)` submits a run whose requests go through the SDK to the strict Messages server."""

    def start(strategy, model, input="Go.", *, thread=None, **options):
        start.server = api(model)
        start.client = local(Agent("agent", strategy=strategy, model=start.server.claude(), **options))
        return start.client.submit("agent", input, thread=thread)

    return start
