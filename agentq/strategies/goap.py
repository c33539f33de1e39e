"""Goal-oriented action planning: search for the cheapest route to a goal, take its first action, and search again."""

import heapq
import itertools
import math
import reprlib
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, SupportsFloat, TypeVar, Unpack

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from agentq import ConfigError, Context, Graph, ReadContext, RunFailed
from agentq.core.callables import Callback
from agentq.strategies.planner import Planner, StepOptions, planner
from agentq.strategies.planner_calls import call, of_state

State = TypeVar("State")


@dataclass(frozen=True)
class Action(Generic[State]):
    """One thing that a `goap` strategy can do.

    Only `execute` touches the world, and only it may be async. The search calls the others many times.
    """

    name: str
    _: KW_ONLY
    precondition: Callable[[State], object] = lambda state: True
    """Whether the action can run in a state. By default, always."""
    effect: Callable[[State], State]
    """Gives the state that the action is expected to bring about. It gets a copy, which it may change."""
    execute: Callable[[Context, State], State | Awaitable[State]]
    """Does the work, and gives the state that it really brought about."""
    cost: float | Callable[[State], float] = 1
    """A number from 0, or a function of the state that gives one. The cheapest route wins."""

    def __post_init__(self) -> None:
        _Move(self)  # An action that cannot be used is refused where it is written.


class _Move:
    """An action, with its functions ready to call."""

    def __init__(self, action: Action[Any]) -> None:
        self.name, cost, owner = action.name, action.cost, f"of the action {action.name!r}"
        self.execute = Callback(action.execute, f"The execute {owner}", "state", context="required")
        self.precondition = of_state(action.precondition, f"The precondition {owner}")
        self.effect = of_state(action.effect, f"The effect {owner}")
        self.cost = of_state(cost if callable(cost) else lambda state: cost, f"The cost {owner}")
        if not callable(cost):
            _checked_cost(self.name, cost)


def goap(
    actions: Iterable[Action[State]],
    *,
    state: type[State],
    goal: Callable[[State], object],
    heuristic: Callable[[State], float] = lambda state: 0,
    max_states: int = 10_000,
    name: str = "goap",
    **options: Unpack[StepOptions],
) -> Graph[State, State]:
    """A strategy that reaches a goal by the cheapest route of actions. It searches again after each one.

    If there is no route, the run fails with `no_route`. `queue`, `timeout` and `retries` apply to each action.

    Args:
        state: The type of the state, which is the strategy's input and output.
        goal: Whether a state is one at which to stop.
        heuristic: Estimates the cost that is left, which speeds the search up. The route is still the cheapest as
            long as it never estimates too much.
        max_states: The most states that one search looks at.
    """
    actions = list(actions)
    for action in actions:
        if not isinstance(action, Action):
            raise ConfigError(f"{action!r} is not an action. Write Action(name, effect=..., execute=...).")
    for repeated, count in Counter(action.name for action in actions).items():
        if count > 1:
            raise ConfigError(f"{count} actions are named {repeated!r}. Give each its own name.")
    goal, heuristic = of_state(goal, "The goal"), of_state(heuristic, "The heuristic")
    if not isinstance(max_states, int | float) or max_states < 1:
        raise ConfigError(f"max_states={max_states!r} allows no search. Use 1 or more.")
    try:
        kind = TypeAdapter(state)
    except PydanticUserError:
        raise ConfigError(f"The state {state!r} cannot be stored as JSON. Use a pydantic model.") from None
    search = _Search({action.name: _Move(action) for action in actions}, kind, goal, heuristic, max_states)
    return planner(search, name=name, state=state, plan=list[str], **options)


@dataclass(frozen=True)
class _Search(Planner[State, list[str]]):
    """Its plan is the names of the actions on the route."""

    actions: Mapping[str, _Move]
    kind: TypeAdapter[State]
    goal: Callable[[State], object]
    heuristic: Callable[[State], float]
    max_states: int

    def build_plan(self, ctx: Context, state: State, previous: list[str] | None) -> list[str]:
        # Of two routes with one estimate, the one found first wins, so every worker makes the same plan.
        order, start = itertools.count(), self._identity(state)
        frontier: list[tuple[float, int, float, Hashable, State, list[str]]] = [(0, next(order), 0, start, state, [])]
        cheapest: dict[Hashable, float] = {start: 0}
        seen = 0
        while frontier:
            _, _, spent, identity, here, route = heapq.heappop(frontier)
            if spent > cheapest[identity]:
                continue
            if self.goal(here):
                return route
            if (seen := seen + 1) > self.max_states:
                raise RunFailed(
                    f"No route to the goal was found in {self.max_states:,} states, from {_shown(state)}. "
                    "Raise max_states, or add a heuristic.",
                    "no_route",
                )
            for action in self.actions.values():
                if not action.precondition(here):
                    continue
                there = self._predict(action, here)
                total = spent + _checked_cost(action.name, action.cost(here))
                if total < cheapest.get(identity := self._identity(there), math.inf):
                    cheapest[identity] = total
                    estimate = total + self._estimate(there)
                    heapq.heappush(frontier, (estimate, next(order), total, identity, there, [*route, action.name]))
        possible = ", ".join(name for name, action in self.actions.items() if action.precondition(state))
        raise RunFailed(
            f"No route leads to the goal from {_shown(state)}. Actions that can run there: {possible or 'none'}. "
            "Check the preconditions and effects, or add an action.",
            "no_route",
        )

    def execute_step(self, ctx: Context, state: State, plan: list[str]) -> State | Awaitable[State]:
        # A deploy may have removed the action since the plan was made. Doing nothing leads to a new plan.
        action = self.actions.get(plan[0])
        return state if action is None else call(action.execute, ctx, state)

    def is_plan_completed(self, ctx: ReadContext, state: State, plan: list[str]) -> bool:
        return not plan

    def _predict(self, action: _Move, state: State) -> State:
        predicted = action.effect(deepcopy(state))
        try:
            return self.kind.validate_python(predicted)
        except ValidationError:
            raise ConfigError(
                f"The effect of the action {action.name!r} gave {reprlib.repr(predicted)}. It must return a state."
            ) from None

    def _estimate(self, state: State) -> float:
        left = self.heuristic(state)
        if not isinstance(left, SupportsFloat):
            raise ConfigError(f"The heuristic gave {reprlib.repr(left)} for {_shown(state)}. It must return a number.")
        return left

    def _identity(self, state: State) -> Hashable:
        return _frozen(self.kind.dump_python(state))


def _frozen(value: Any) -> Hashable:
    """Equal for equal values, in whatever order their sets and mappings were filled."""
    if isinstance(value, Mapping):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    if isinstance(value, set | frozenset):
        return frozenset(map(_frozen, value))
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    return value if isinstance(value, Hashable) else repr(value)


def _checked_cost(action: str, cost: object) -> float:
    if not isinstance(cost, int | float) or not cost >= 0:
        raise ConfigError(f"The action {action!r} has the cost {cost!r}. Use a number that is 0 or more.")
    return cost


def _shown(state: object) -> str:
    return repr(state)[:300]
