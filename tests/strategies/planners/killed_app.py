"""One agent of each kind. Each does three pieces of work, and the second waits for the test."""

from agentq import Agent, App, Context, ReadContext, ToolContext, tool
from agentq.strategies import (
    Action,
    PlanActReflectAgent,
    Planner,
    ToolNode,
    goap,
    model_plan,
    model_planner,
    model_reflect,
    planner,
)
from tests.support.ledger import ledger


def do(ctx, number):
    ledger.note(f"{ctx.agent} {number}", run=ctx.run_id)
    if number == 2:
        ledger.wait_at("second")
    return number


@tool
def work(ctx: ToolContext, number: int) -> int:
    return do(ctx, number)


def following(ctx: Context, done: int) -> int | None:
    return done + 1 if done < 3 else None


class Listed(Planner[int, list[int]]):
    def build_plan(self, ctx: Context, state: int, previous: list[int] | None) -> list[int]:
        return [1, 2, 3] if previous is None else previous

    def execute_step(self, ctx: Context, state: int, plan: list[int]) -> int:
        return do(ctx, plan.pop(0))

    def is_plan_completed(self, ctx: ReadContext, state: int, plan: list[int]) -> bool:
        return not plan


count = Action("count", effect=lambda done: done + 1, execute=lambda ctx, done: do(ctx, done + 1))

app = App(
    Agent("functions", strategy=planner(following, do)),
    Agent("object", strategy=planner(Listed())),
    Agent("goap", strategy=goap([count], state=int, goal=lambda done: done == 3)),
    Agent("model", strategy=model_planner(), tools=[work]),
    Agent("critic", strategy=model_planner(critic=True), tools=[work]),
    PlanActReflectAgent().compile(model_plan(), ToolNode([work]), model_reflect(), name="par"),
)
