"""The model writes a plan and carries out its steps with tools. A critic may send it back to plan again."""

from typing import Any, Literal, TypeVar, overload

from pydantic import BaseModel, ConfigDict, Field

from agentq import Context, Graph, ReadContext, StorageKey
from agentq.nodes import Prompt
from agentq.strategies.single_run import single_run
from agentq.strategies.tool_loop import ToolCalls

T = TypeVar("T")

_PLAN = "Plan this task before you do any of it. Use as few steps as it needs, and none if you can answer at once."
_REPLAN = "The plan has to change: {reason}\nPlan only the work that is left."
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
    *, output: type[T], critic: bool = ..., mode: ToolCalls = ..., name: str = ...
) -> Graph[Prompt, T]: ...
@overload
def model_planner(*, critic: bool = ..., mode: ToolCalls = ..., name: str = ...) -> Graph[Prompt, str]: ...
@overload
def model_planner(*, output: Any, critic: bool = ..., mode: ToolCalls = ..., name: str = ...) -> Graph[Prompt, Any]: ...
def model_planner(
    *, output: Any = str, critic: bool = False, mode: ToolCalls = ToolCalls.SEQUENTIAL, name: str = "model_planner"
) -> Graph[Any, Any]:
    """A strategy from a task to its answer: the model writes a plan, and carries out each step with its tools.

    Args:
        output: The type of the answer. By default, text.
        critic: After each step, has the model judge whether the plan must change, in one more call.
        mode: Whether the calls of one reply run in turn or at once.
    """
    graph: Graph[Any, Any] = Graph(name, input=Prompt, output=output)

    @graph.node
    def plan(ctx: Context, task: Prompt) -> Plan:
        return _make_plan(ctx, [*([task] if isinstance(task, str) else task), f"\n\n{_PLAN}"])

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
        return ctx.llm.call(_ANSWER, tools="forbidden").text if output is str else ctx.llm.call(_ANSWER, output=output)

    step = graph.add(single_run(mode), name="step")
    graph.start.to(plan).to(next_step)
    next_step.on(str).to(step)
    next_step.transform(lambda nothing: None).to(answer).to(graph.finish)
    if not critic:
        step.to(next_step)
        return graph

    @graph.node(name="critic")
    def judge(ctx: Context, result: str) -> Critique:
        steps = "\n".join(f"- {step}" for step in ctx.storage.get_value(_steps_left(ctx)))
        with ctx.llm.read_session() as session:
            return session.call(_CRITIC.format(steps=steps or "(none)"), output=Critique)

    @graph.node
    def replan(ctx: Context, critique: Critique) -> Plan:
        return _make_plan(ctx, _REPLAN.format(reason=critique.reason))

    step.to(judge).to(replan, when=lambda critique: critique.decision == "replan").to(next_step)
    judge.to(next_step)
    return graph


def _make_plan(ctx: Context, prompt: Prompt) -> Plan:
    plan = ctx.llm.call(prompt, output=Plan)
    ctx.storage.set(_steps_left(ctx), plan.steps)
    return plan


def _steps_left(ctx: ReadContext) -> StorageKey[list[str]]:
    return StorageKey(f"{ctx.node.rpartition('/')[0]}/planner.steps", list[str])
