import pytest

from agentq import Agent


@pytest.fixture
def start(local):
    """`start(strategy, input, **agent_options)` gives a run. With no strategy, the agent has the default one."""

    def submit(strategy, input, **options):
        return local(Agent("agent", strategy=strategy, **options)).submit("agent", input)

    return submit
