"""An agent with a cap in dollars, on a model that the installed data has no price for."""

from agentq import Agent, App, Budget

app = App(Agent("capped", budget=Budget(usd=10)))
