"""The model writes a plan and carries out its steps with tools. A critic may send it back to plan again."""

from typing import Any, Literal, TypeVar, overload

from pydantic import BaseModel, ConfigDict, Field

from agentq import Context, Graph, Node, ReadContext, StorageKey
from agentq.nodes import Compression, Prompt
from agentq.strategies import reviewing
from agentq.strategies.compressing import Compressor, When, on_overflow
from agentq.strategies.reviewing import NeedsReview
from agentq.strategies.single_run import single_run, single_run_with_history_compression
from agentq.strategies.tool_loop import ToolCalls

T = TypeVar("T")
AnyGraph = Graph[Any, Any]
AnyNode = Node[Any, Any]

_PLAN = "Plan this task before you do any of it. Use as few steps as it needs, and none if you can answer at once."
_REPLAN = "The plan has to change: {reason}\nPlan only the work that is left."
_EDITED = "A person has changed the plan. This one takes its place: {plan}"
_STEP = "Carry out this step of the plan and no other, then report its result: {step}"
_CRITIC = "Judge the plan by the results so far. Can it still reach its goal? The steps that are left:\n{steps}"
_ANSWER = "The plan is complete. Give your final answer to the task."


class Plan(BaseModel):
    model_config = ConfigDict(defer_build=True)

    goal: str
    steps: list[str] = Field(description="In order. Each is one instruction, which may need several tool calls.")


class Critique(BaseModel):
    model_config = ConfigDict(defer_build=True)

    reason: str
    decision: Literal["continue", "replan"]


@overload
def model_planner(
    *,
    output: type[T],
    critic: bool = ...,
    mode: ToolCalls = ...,
    name: str = ...,
    review: NeedsReview = ...,
    compression: Compression | None = ...,
    compress_when: When | None = ...,
) -> Graph[Prompt, T]: ...
@overload
def model_planner(
    *,
    critic: bool = ...,
    mode: ToolCalls = ...,
    name: str = ...,
    review: NeedsReview = ...,
    compression: Compression | None = ...,
    compress_when: When | None = ...,
) -> Graph[Prompt, str]: ...
@overload
def model_planner(
    *,
    output: Any,
    critic: bool = ...,
    mode: ToolCalls = ...,
    name: str = ...,
    review: NeedsReview = ...,
    compression: Compression | None = ...,
    compress_when: When | None = ...,
) -> Graph[Prompt, Any]: ...
def model_planner(
    *,
    output: Any = str,
    critic: bool = False,
    mode: ToolCalls = ToolCalls.SEQUENTIAL,
    name: str = "model_planner",
    review: NeedsReview = False,
    compression: Compression | None = None,
    compress_when: When | None = None,
) -> Graph[Any, Any]:
    """A strategy from a task to its answer: the model writes a plan, and carries out each step with its tools.

    Args:
        output: The type of the answer. By default, text.
        critic: After each step, has the model judge whether the plan must change, in one more call.
        mode: Whether the calls of one reply run in turn or at once.
        review: Has a person approve, edit or deny each plan, or each that passes this test. After a denial the model
            is given the reason, and plans again.
        compression: How to compress the history, once it is too long.
        compress_when: The most tokens that a step's request may have, 100,000 by default, or a test of the messages.
    """
    compressor = Compressor(compression, compress_when)
    form = compressor.form
    graph: Graph[Any, Any] = Graph(name, input=Prompt, output=output)

    @graph.node
    def plan(ctx: Context, task: Prompt) -> Plan:
        return _make_plan(ctx, [*([task] if isinstance(task, str) else task), f"\n\n{_PLAN}"], form)

    @graph.node(name="next")
    def next_step(ctx: Context, after: Any) -> str | None:
        steps = ctx.storage.get_value(_steps_left(ctx))
        if not steps:
            ctx.storage.remove(_steps_left(ctx))
            return None
        ctx.storage.set(_steps_left(ctx), steps[1:])
        return _STEP.format(step=steps[0])

    @graph.node(output=output)
    def answer(ctx: Context, nothing: None) -> Any:
        if output is str:
            return ctx.llm.call(_ANSWER, tools="forbidden", on_overflow=on_overflow(form, ctx)).text
        return ctx.llm.call(_ANSWER, output=output, on_overflow=on_overflow(form, ctx))

    loop = single_run_with_history_compression(form, when=compressor.when, mode=mode) if form else single_run(mode)
    step = graph.add(loop, name="step")
    graph.start.to(plan)
    planning = [plan, *(_add_critic(graph, step, next_step, form) if critic else [])]
    if review:
        _add_review(graph, planning, next_step, review, form)
    for node in planning:
        node.to(next_step)
    next_step.on(str).to(step)
    next_step.transform(lambda nothing: None).to(answer).to(graph.finish)
    if not critic:
        step.to(next_step)
    return graph


def _add_critic(graph: AnyGraph, step: AnyNode, next_step: AnyNode, form: Compression | None) -> list[AnyNode]:
    """Gives the node that plans again."""

    @graph.node(name="critic")
    def judge(ctx: Context, result: str) -> Critique:
        steps = "\n".join(f"- {step}" for step in ctx.storage.get_value(_steps_left(ctx)))
        prompt = _CRITIC.format(steps=steps or "(none)")

        def compress() -> None:
            if form:
                form.apply(ctx)
                session.history = [*ctx.history, session.history[-1]]

        with ctx.llm.read_session() as session:
            return session.call(prompt, output=Critique, on_overflow=compress)

    @graph.node
    def replan(ctx: Context, critique: Critique) -> Plan:
        return _make_plan(ctx, _REPLAN.format(reason=critique.reason), form)

    step.to(judge).to(replan, when=lambda critique: critique.decision == "replan")
    judge.to(next_step)
    return [replan]


def _add_review(
    graph: AnyGraph, planning: list[AnyNode], next_step: AnyNode, which: NeedsReview, form: Compression | None
) -> None:
    is_for_review = reviewing.as_test(which, "plan")

    def needs_review(ctx: ReadContext, plan: Plan) -> bool:
        return is_for_review(ctx, plan)

    @graph.node
    def review(ctx: Context, plan: Plan) -> str | None:
        found = ctx.review("plan", plan)
        if found.edited:
            ctx.storage.set(_steps_left(ctx), found.value.steps)
            ctx.llm.append(_EDITED.format(plan=found.value.model_dump_json()))
        return None if found.approved else found.reason

    @graph.node
    def revise(ctx: Context, reason: str) -> Plan:
        return _make_plan(ctx, reviewing.sent_back(reason), form)

    review.on(str).to(revise)
    review.to(next_step)
    for node in (*planning, revise):
        node.to(review, when=needs_review)
    revise.to(next_step)


def _make_plan(ctx: Context, prompt: Prompt, form: Compression | None) -> Plan:
    plan = ctx.llm.call(prompt, output=Plan, on_overflow=on_overflow(form, ctx))
    ctx.storage.set(_steps_left(ctx), plan.steps)
    return plan


def _steps_left(ctx: ReadContext) -> StorageKey[list[str]]:
    return StorageKey(f"{ctx.node.rpartition('/')[0]}/planner.steps", list[str])
