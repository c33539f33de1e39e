"""A manager, on the real SDK, that hands work to the support agent as a child run."""

from agentq import Agent, App
from tests.operations.desk import support

app = App(Agent("manager", tools=[support.as_tool()]), support)
