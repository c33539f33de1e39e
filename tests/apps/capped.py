"""An agent with a cap in dollars, on a model that the installed data has no price for."""

from agentq import Agent, App, Budget

app = App(Agent("capped", model="house-model", budget=Budget(usd=10)))
