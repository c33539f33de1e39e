"""Planners whose own functions call the model, through each real SDK."""

import pytest
from pydantic import BaseModel

from agentq import Agent, Context, Message
from agentq.strategies import Action, Planner, goap, planner
from agentq.testing import ScriptedModel, call
from tests.support.waiting import PATIENCE


class Next(BaseModel):
    number: int | None


def work(number: int) -> int:
    return number


def do(ctx: Context, number: int) -> int:
    results = ctx.environment.execute_tools(ctx.llm.call(f"Do {number}.").tool_calls)
    ctx.llm.append(Message.tool(results))
    return int(results[0].text)


def think(ctx: Context, done: int) -> int | None:
    return ctx.llm.call(f"What follows {done}?", output=Next).number


class Listing(Planner[int, list[int]]):
    def build_plan(self, ctx: Context, state: int, previous: list[int] | None) -> list[int]:
        return ctx.llm.call("List the steps.", output=list[int]) if previous is None else previous

    def execute_step(self, ctx, state, plan):
        return do(ctx, plan.pop(0))

    def is_plan_completed(self, ctx, state, plan):
        return not plan


@pytest.mark.parametrize("provider", ["claude", "openai-chat", "openai", "google", "bedrock"])
def test_goap_and_both_forms_of_planner_reach_their_goal(provider, serve, local):
    script = ScriptedModel().on_containing("List the steps.", "[1, 2]")
    for number in (1, 2):
        script.on_containing(f"Do {number}.", call(work, number=number))
    for done, number in enumerate([1, 2, None]):
        script.on_containing(f"What follows {done}?", Next(number=number))
    _, model = serve(provider, script)
    count = Action("count", effect=lambda done: done + 1, execute=lambda ctx, done: do(ctx, done + 1))
    strategies = {
        "functions": planner(think, do),
        "object": planner(Listing()),
        "goap": goap([count], state=int, goal=lambda done: done == 2),
    }
    client = local(*(Agent(name, strategy=it, tools=[work], model=model) for name, it in strategies.items()))

    runs = [client.submit(name, 0) for name in strategies]

    assert [(run.result(PATIENCE), len(run.model_calls())) for run in runs] == [(2, 5), (2, 3), (2, 2)]
