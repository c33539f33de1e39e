"""Which agents version 0.1 may run. `FORMAT` in `store/schema.py` says what a format is."""

from collections.abc import Callable

from agentq.graph.blueprint import Blueprint
from agentq.store.schema import FORMAT_2

# Each tells whether an agent has a part that version 0.1 would misread, or would leave out, in every run.
_NEEDS_FORMAT_2: list[Callable[[Blueprint], object]] = [
    lambda agent: agent.hooks.at["on_end"],
    lambda agent: agent.handoffs,
    lambda agent: agent.budget and agent.budget.when_spent == "fail",
]


def format_of(agent: Blueprint) -> int:
    return FORMAT_2 if any(needs(agent) for needs in _NEEDS_FORMAT_2) else 1
