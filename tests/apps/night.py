"""An agent whose calls go through Message Batches."""

from agentq import Agent, App, Claude

app = App(Agent("night", model=Claude("claude-haiku-4-5", batch=True)))
