"""The agents that the examples enqueue by name."""

from agentq import Agent, App
from agentq.testing import ScriptedModel

app = App(*(Agent(name, model=ScriptedModel(default="Done.")) for name in ("shop", "summarise", "digest")))
