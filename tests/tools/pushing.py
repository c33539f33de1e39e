"""A tool that gains a default in its second release."""

import os

from agentq import Agent, App, tool
from agentq.testing import ScriptedModel, call
from tests.support.runs import has_results, last_results


def first(branch: str, remote: str = "origin") -> str:
    return f"{branch} to {remote}"


def second(branch: str, remote: str = "origin", force: bool = True) -> str:
    return f"{branch} to {remote}, force={force}"


push = tool(second if os.environ.get("TEST_RELEASE") == "2" else first, name="push", approval=True)
model = ScriptedModel(default=call(push, branch="dev")).when(has_results, last_results)
app = App(Agent("pusher", tools=[push], model=model))
