"""Which agents version 0.1 may run. `FORMAT` in `store/schema.py` says what a format is."""

from agentq.graph.blueprint import Blueprint
from agentq.store.schema import FORMAT_2


def format_of(agent: Blueprint) -> int:
    """Version 0.1 would misread each of these parts, or leave it out, in every run."""
    fails_when_spent = agent.budget and agent.budget.when_spent == "fail"
    return FORMAT_2 if agent.hooks.at["on_end"] or agent.handoffs or fails_when_spent else 1
