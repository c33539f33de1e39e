"""Agents that fill every kind of line. Version 0.1 hosts this module too, so it uses nothing newer."""

import os

from agentq import Agent, App, Context, Graph, ToolCall, tool
from agentq.testing import ScriptedModel


@tool(concurrency=2)
def narrow(number: int) -> str:
    return str(number)


def spread(ctx: Context, calls: int) -> int:
    made = [ToolCall(name="narrow", arguments={"number": number}) for number in range(calls)]
    return sum(int(result.text) for result in ctx.environment.execute_tools(made))


def echo(number: int) -> int:
    return number


def review(ctx: Context, number: int) -> int:
    ctx.ask("Go on?")
    return number


renamed = Graph("renamed", input=int, output=int)
renamed.start.to(renamed.node(review, name=os.environ.get("TEST_NODE", "review"))).to(renamed.finish)

app = App(
    Agent("echo", strategy=echo, model=ScriptedModel()),
    Agent("spread", strategy=spread, tools=[narrow], model=ScriptedModel()),
    Agent("chat", model=ScriptedModel(default="Yes.")),
    Agent("renamed", strategy=renamed, model=ScriptedModel()),
    tenant_concurrency=20,
    concurrency=4,
)
