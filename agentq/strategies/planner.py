"""Build a plan, execute one step of it, and build it again, until nothing is left to do."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any, Generic, Optional, TypedDict, TypeVar, Unpack, overload

from agentq import ConfigError, Context, Graph, ReadContext, StorageKey
from agentq.core.callables import Callback
from agentq.nodes import Compression
from agentq.strategies import reviewing
from agentq.strategies.compressing import Compressor, When
from agentq.strategies.planner_calls import call, stands_for
from agentq.strategies.reviewing import NeedsReview

State = TypeVar("State")
Plan = TypeVar("Plan")


class Planner(ABC, Generic[State, Plan]):
    """Subclass it and pass an instance to `planner`. The first two methods may be async.

    Each call may run in another process, so keep what must last in the state or the plan, never on `self`.
    """

    @abstractmethod
    def build_plan(self, ctx: Context, state: State, previous: Plan | None) -> Plan | Awaitable[Plan]:
        """`previous` is None at first, and then the plan as `execute_step` left it, or the one that a person sent back.

        Add the parameter `feedback: str | None = None` to be given that person's reason.
        """

    @abstractmethod
    def execute_step(self, ctx: Context, state: State, plan: Plan) -> State | Awaitable[State]:
        """Gives the new state. It may change the plan in place, to tick a step off."""

    @abstractmethod
    def is_plan_completed(self, ctx: ReadContext, state: State, plan: Plan) -> bool:
        """An edge's condition: quick, and with no side effects."""


class StepOptions(TypedDict, total=False):
    """For the node that executes a step."""

    queue: str
    """Runs each step on the workers of this queue."""
    timeout: float
    """Seconds for each step."""
    retries: int
    """More attempts at a step after an exception or a time-out."""


@overload
def planner(
    planning_logic: Callable[[Context, State], Plan | Awaitable[Plan | None] | None]
    | Callable[[Context, State, str | None], Plan | Awaitable[Plan | None] | None],
    execution_logic: Callable[[Context, Plan], State | Awaitable[State]],
    *,
    name: str = ...,
    state: Any = ...,
    plan: Any = ...,
    review: NeedsReview = ...,
    compression: Compression | None = ...,
    compress_when: When | None = ...,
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
    review: NeedsReview = ...,
    compression: Compression | None = ...,
    compress_when: When | None = ...,
    **options: Unpack[StepOptions],
) -> Graph[State, State]: ...
def planner(
    planning_logic: Any,
    execution_logic: Any = None,
    *,
    name: str = "planner",
    state: Any = None,
    plan: Any = None,
    review: NeedsReview = False,
    compression: Compression | None = None,
    compress_when: When | None = None,
    **options: Unpack[StepOptions],
) -> Graph[Any, Any]:
    """A strategy from a first state to the last: it plans, executes one step, and plans again until nothing is left.

    Args:
        planning_logic: A function of `(ctx, state)` that gives a plan, or None when it is done. Or a `Planner`.
        execution_logic: A function of `(ctx, plan)` that gives the new state. Both functions may be async.
        state: The type of the state, in place of the annotation.
        plan: The type of the plan, in place of the annotation.
        review: Has a person approve, edit or deny each new plan, or each that passes this test. The reason for a
            denial joins the conversation, and goes to the planning function's last parameter if that is `feedback`.
        compression: How to compress the history before planning again, once it is too long.
        compress_when: The most tokens that it may have, 100,000 by default, or a test of the messages.
        queue: Runs each step on the workers of this queue.
        timeout: Seconds for each step.
        retries: More attempts at a step after an exception or a time-out.

    Raises:
        ConfigError: If a function takes other arguments, or a type is missing.
    """
    if functions := execution_logic is not None:
        told = _feedback(planning_logic, review, after=2)
        builds = Callback(planning_logic, "planning_logic", "state", *told, context="required")
        executes = Callback(execution_logic, "execution_logic", "plan", context="required")
    elif isinstance(logic := planning_logic, Planner):
        told = _feedback(logic.build_plan, review, after=3)
        builds = Callback(logic.build_plan, "build_plan", "state", "previous", *told, context="required")
        executes = Callback(logic.execute_step, "execute_step", "state", "plan", context="required")
        is_done = Callback(
            logic.is_plan_completed, "is_plan_completed", "state", "plan", context="required", plain=True
        )
    else:
        raise ConfigError(
            f"planner() cannot use {planning_logic!r} alone. Pass planning_logic and execution_logic, "
            "or an instance of a subclass of Planner."
        )
    state, plan = state or _annotation(builds.value_type), plan or _annotation(builds.result_type)
    if state is None or plan is None:
        raise ConfigError(
            f"The planner {name!r} needs the types of its state and its plan. Annotate the state and the result of "
            "the function that plans, or pass state= and plan=."
        )
    planned = Optional[plan] if functions else plan  # noqa: UP045

    def key(ctx: ReadContext, what: str, kind: Any) -> StorageKey[Any]:
        # Named by the graph's path, so that one planner can run inside another.
        return StorageKey(f"{ctx.node.rpartition('/')[0]}/planner.{what}", kind)

    def stored_state(ctx: ReadContext) -> Any:
        return ctx.storage.get_value(key(ctx, "state", state))

    def stored_plan(ctx: ReadContext) -> Any:
        return ctx.storage.get(key(ctx, "plan", plan))

    @stands_for(builds.function)
    def build(ctx: Context, given: Any, previous: Any = None, feedback: str | None = None) -> Any:
        built = call(builds, ctx, given, *([] if functions else [previous]), *([feedback] if told else []))
        ctx.storage.set(key(ctx, "state", state), given)
        # A plan that only goes on from its last step stays stored, which tells that it needs no new review.
        if not (review and not functions and previous is not None and built == stored_plan(ctx)):
            ctx.storage.remove(key(ctx, "plan", plan))
        return built

    def rebuild(ctx: Context, given: Any) -> Any:
        return build(ctx, given, stored_plan(ctx))

    @stands_for(executes.function)
    def execute(ctx: Context, given: Any) -> Any:
        reached = call(executes, ctx, given) if functions else call(executes, ctx, stored_state(ctx), given)
        ctx.storage.set(key(ctx, "plan", plan), given)
        return reached

    is_for_review = reviewing.as_test(review, "plan")

    def needs_review(ctx: ReadContext, built: Any) -> bool:
        return not ctx.storage.contains(key(ctx, "plan", plan)) and is_for_review(ctx, built)

    def ask(ctx: Context, built: Any) -> Any:
        found = ctx.review("plan", built, output=plan)
        return found.value, None if found.approved else found.reason

    def revise(ctx: Context, reviewed: Any) -> Any:
        ctx.llm.append(reviewing.sent_back(reviewed[1]))
        return build(ctx, stored_state(ctx), *reviewed)

    def completed(ctx: ReadContext, built: Any) -> bool:
        return built is None if functions else bool(is_done(ctx, stored_state(ctx), built))

    graph: Graph[Any, Any] = Graph(name, input=state, output=state)
    first = graph.node(build, name="plan", input=state, output=planned)
    step = graph.node(execute, input=planned, output=state, **options)
    again = graph.node(rebuild, name="replan", input=state, output=planned)
    graph.start.to(first)
    Compressor(compression, compress_when).detour(graph, "compress", state, again, step)
    step.to(again)
    building = [first, again]
    if review:
        outcome = tuple[plan, str | None]
        asking = graph.node(ask, name="review", input=planned, output=outcome)
        building.append(graph.node(revise, input=outcome, output=planned))
        asking.to(building[-1], when=lambda reviewed: reviewed[1] is not None)
        edited_away = asking.when(lambda ctx, reviewed: completed(ctx, reviewed[0]))
        edited_away.transform(lambda ctx, reviewed: stored_state(ctx)).to(graph.finish)
        asking.transform(lambda reviewed: reviewed[0]).to(step)
    for node in building:
        node.when(completed).transform(lambda ctx, built: stored_state(ctx)).to(graph.finish)
        if review:
            node.to(asking, when=needs_review)
        node.to(step)
    return graph


def _feedback(function: Any, review: NeedsReview, after: int) -> tuple[str, ...]:
    """The name of the function's parameter for a reviewer's reason, if it has one after so many others."""
    names = list(inspect.signature(function).parameters) if review and callable(function) else []
    return ("feedback",) if names[after:] == ["feedback"] else ()


def _annotation(read: Callable[[], Any]) -> Any:
    try:
        return None if (kind := read()) is ... else kind
    except NameError:
        return None
