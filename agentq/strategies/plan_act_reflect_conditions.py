"""Where a plan-act-reflect run goes after PLAN."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

from agentq import ConfigError
from agentq.strategies.plan_act_reflect_state import AgentState, open_calls
from agentq.strategies.planner_calls import of_state

END = "__end__"
"""What a condition gives to end the run."""

Condition = Callable[[Any], str]


class Role(StrEnum):
    """Stands for the first tool node or the reflect node, whatever its name."""

    ACT = "ACT"
    REFLECT = "REFLECT"


def default_condition(state: AgentState) -> str:
    """By the last message: a reply with calls leads to ACT, a tool's result to REFLECT, and anything else to END."""
    last = state.messages[-1] if state.messages else None
    if last and last.role == "assistant" and last.tool_calls:
        return Role.ACT
    return Role.REFLECT if last and last.role == "tool" else END


@dataclass(frozen=True)
class Stop:
    """A condition that ends the run at a limit. `model_plan` sees the limit coming, and asks for an answer."""

    limit: Callable[[AgentState], bool]
    otherwise: Condition

    def __post_init__(self) -> None:
        _ = self._next  # A function that cannot be called is refused now.

    @cached_property
    def _next(self) -> Condition:
        return of_state(self.otherwise, "otherwise=")

    def __call__(self, state: AgentState) -> str:
        return END if self.limit(state) else self._next(state)

    def reached(self, state: AgentState) -> bool:
        return self.limit(state) or (isinstance(self.otherwise, Stop) and self.otherwise.reached(state))


def stop_at_depth(rounds: int, otherwise: Condition = default_condition) -> Condition:
    """Ends the run at the PLAN that follows this many rounds of ACT and REFLECT."""
    _check_count("rounds", rounds)
    return Stop(lambda state: state.rounds >= rounds, otherwise)


def stop_at_budget(tool_calls: int, otherwise: Condition = default_condition) -> Condition:
    """Ends the run rather than let it make more than this many tool calls."""
    _check_count("tool_calls", tool_calls)
    return Stop(lambda state: state.calls_made + max(open_calls(state), 1) > tool_calls, otherwise)


def stop_when_confident(threshold: float, otherwise: Condition = default_condition) -> Condition:
    """Ends the run at the first PLAN at which `state.confidence` has reached the threshold."""
    if not isinstance(threshold, int | float) or not 0 < threshold <= 1:
        raise ConfigError(f"threshold={threshold!r} is not a confidence. Use a number above 0 and up to 1.")
    return Stop(lambda state: state.confidence >= threshold, otherwise)


def _check_count(name: str, count: object) -> None:
    if not isinstance(count, int) or count < 0:
        raise ConfigError(f"{name}={count!r} is not a count. Use a whole number that is 0 or more.")
