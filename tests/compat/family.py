"""An agent with a child run. Version 0.1 hosts this module too, so it uses nothing newer."""

from agentq import Agent, App
from agentq.testing import ScriptedModel, call

clerk = Agent("clerk", model=ScriptedModel(default="Found."))
model = ScriptedModel(default=call("clerk", input="Look.")).on("Found.", lambda request: str(len(request.messages)))
app = App(Agent("chat", tools=[clerk.as_tool()], model=model))
