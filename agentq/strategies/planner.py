"""Build a plan, execute one step of it, and build it again, until nothing is left to do."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any, Generic, Optional, TypedDict, TypeVar, Unpack, overload

from agentq import ConfigError, Context, Graph, ReadContext, StorageKey
from agentq.strategies.planner_calls import annotation, check_plain, check_takes, stands_for, then

State = TypeVar("State")
Plan = TypeVar("Plan")


class Planner(ABC, Generic[State, Plan]):
    """Subclass it and pass an instance to `planner`. The first two methods may be async.

    Each call may run in another process, so keep what must last in the state or the plan, never on `self`.
    """

    @abstractmethod
    def build_plan(self, ctx: Context, state: State, previous: Plan | None) -> Plan | Awaitable[Plan]:
        """`previous` is None at first, and then the plan as `execute_step` left it."""

    @abstractmethod
    def execute_step(self, ctx: Context, state: State, plan: Plan) -> State | Awaitable[State]:
        """Gives the new state. It may change the plan in place, to tick a step off."""

    @abstractmethod
    def is_plan_completed(self, ctx: ReadContext, state: State, plan: Plan) -> bool:
        """An edge's condition: quick, and with no side effects."""


class StepOptions(TypedDict, total=False):
    """For the node that executes a step."""

    queue: str
    timeout: float
    retries: int


@overload
def planner(
    planning_logic: Callable[[Context, State], Plan | Awaitable[Plan | None] | None],
    execution_logic: Callable[[Context, Plan], State | Awaitable[State]],
    *,
    name: str = ...,
    state: Any = ...,
    plan: Any = ...,
    **options: Unpack[StepOptions],
) -> Graph[State, State]: ...
@overload
def planner(
    planning_logic: Planner[State, Plan],
    /,
    *,
    name: str = ...,
    state: Any = ...,
    plan: Any = ...,
    **options: Unpack[StepOptions],
) -> Graph[State, State]: ...
def planner(
    planning_logic: Any,
    execution_logic: Any = None,
    *,
    name: str = "planner",
    state: Any = None,
    plan: Any = None,
    **options: Unpack[StepOptions],
) -> Graph[Any, Any]:
    """A strategy from the first state to the last, made of two functions or of one `Planner`.

    `planning_logic(ctx, state)` gives a plan, or None when nothing is left to do. `execution_logic(ctx, plan)` gives
    the new state. The two types come from the annotations, or from `state=` and `plan=`.
    """
    logic: Planner[Any, Any]
    if execution_logic is not None:
        check_takes(planning_logic, "planning_logic", "ctx", "state")
        check_takes(execution_logic, "execution_logic", "ctx", "plan")
        logic, builds, executes = _Functions(planning_logic, execution_logic), planning_logic, execution_logic
    elif isinstance(planning_logic, Planner):
        logic, builds, executes = planning_logic, planning_logic.build_plan, planning_logic.execute_step
        check_takes(builds, "build_plan", "ctx", "state", "previous")
        check_takes(executes, "execute_step", "ctx", "state", "plan")
        check_takes(logic.is_plan_completed, "is_plan_completed", "ctx", "state", "plan")
        check_plain(logic.is_plan_completed, "is_plan_completed")
    else:
        raise ConfigError(
            f"planner() cannot use {planning_logic!r} alone. Pass planning_logic and execution_logic, "
            "or an instance of a subclass of Planner."
        )
    state, plan = state or annotation(builds, 1), plan or annotation(builds, None)
    if state is None or plan is None:
        raise ConfigError(
            f"The planner {name!r} needs the types of its state and its plan. Annotate the state and the result of "
            "the function that plans, or pass state= and plan=."
        )
    planned = Optional[plan] if isinstance(logic, _Functions) else plan  # noqa: UP045

    def key(ctx: ReadContext, what: str, kind: Any) -> StorageKey[Any]:
        # Named by the graph's path, so that one planner can run inside another.
        return StorageKey(f"{ctx.node.rpartition('/')[0]}/planner.{what}", kind)

    def stored_state(ctx: ReadContext) -> Any:
        return ctx.storage.get_value(key(ctx, "state", state))

    @stands_for(builds)
    def build(ctx: Context, given: Any, previous: Any = None) -> Any:
        def keep(built: Any) -> Any:
            ctx.storage.set(key(ctx, "state", state), given)
            ctx.storage.remove(key(ctx, "plan", plan))
            return built

        return then(ctx, logic.build_plan(ctx, given, previous), keep)

    def rebuild(ctx: Context, given: Any) -> Any:
        return build(ctx, given, ctx.storage.get(key(ctx, "plan", plan)))

    @stands_for(executes)
    def execute(ctx: Context, given: Any) -> Any:
        def keep(reached: Any) -> Any:
            ctx.storage.set(key(ctx, "plan", plan), given)
            return reached

        return then(ctx, logic.execute_step(ctx, stored_state(ctx), given), keep)

    def completed(ctx: ReadContext, built: Any) -> bool:
        return logic.is_plan_completed(ctx, stored_state(ctx), built)

    graph: Graph[Any, Any] = Graph(name, input=state, output=state)
    first = graph.node(build, name="plan", input=state, output=planned)
    step = graph.node(execute, input=planned, output=state, **options)
    again = graph.node(rebuild, name="replan", input=state, output=planned)
    graph.start.to(first)
    step.to(again)
    for node in (first, again):
        node.when(completed).transform(lambda ctx, built: stored_state(ctx)).to(graph.finish)
        node.to(step)
    return graph


class _Functions(Planner[Any, Any]):
    def __init__(self, planning_logic: Callable[..., Any], execution_logic: Callable[..., Any]) -> None:
        self._planning_logic = planning_logic
        self._execution_logic = execution_logic

    def build_plan(self, ctx: Context, state: Any, previous: Any) -> Any:
        return self._planning_logic(ctx, state)

    def execute_step(self, ctx: Context, state: Any, plan: Any) -> Any:
        return self._execution_logic(ctx, plan)

    def is_plan_completed(self, ctx: ReadContext, state: Any, plan: Any) -> bool:
        return plan is None
