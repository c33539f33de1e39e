"""A worker loads what its runs need before it takes one, and no more. Each test has a new interpreter."""

import json
import os
import subprocess
import sys

import pytest

PROGRAM = """
import json, sys
from agentq import Agent, App, Message
from agentq.engine.warm_up import warm_up
from agentq.store import calling

class Own:
    name = "own"
    def complete(self, request, stream): ...

warm_up(App(Agent("a", model=Own() if sys.argv[1] == "own" else sys.argv[1])).runtime)
assert Message.__pydantic_complete__ and calling.prepare.cache_info().currsize
print(json.dumps([name in sys.modules for name in ("anthropic.resources.messages", "genai_prices")]))
"""


def loaded(model, **variables):
    """Whether the SDK and the prices are loaded."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ANTHROPIC_")}
    command = [sys.executable, "-c", PROGRAM, model]
    return json.loads(subprocess.run(command, env=environment | variables, stdout=subprocess.PIPE, check=True).stdout)


def test_the_sdk_and_the_prices_are_loaded_for_an_agent_on_claude():
    assert loaded("claude-x", ANTHROPIC_API_KEY="dummy", ANTHROPIC_BASE_URL="http://127.0.0.1:1") == [True, True]


@pytest.mark.parametrize(("model", "variables"), [("own", {"ANTHROPIC_API_KEY": "dummy"}), ("claude-x", {})])
def test_a_worker_that_cannot_call_claude_is_spared_the_sdk(model, variables):
    assert loaded(model, **variables) == [False, True]
