"""An agent for each kind of strategy. Each does some work, stops at the gate, and then does some more."""

from agentq import Agent, App, Context, ToolCall, nodes, tool
from agentq.strategies import (
    ToolCalls,
    Verdict,
    parallel_fold,
    parallel_map,
    parallel_select,
    react,
    single_run,
    single_run_with_history_compression,
    subgraph_with_retry,
    subgraph_with_task,
    subgraph_with_verification,
)
from tests.support.ledger import ledger


def hold(ledger, name):
    ledger.note(f"held {name}")
    ledger.wait_at("gate")


@tool
def work(name: str) -> str:
    ledger.note(f"work {name}")
    return "worked"


@tool
def held(name: str) -> str:
    hold(ledger, name)
    return "passed"


def quick(ctx: Context, text: str) -> str:
    ledger.note(f"quick {ctx.agent} {text}")
    return ctx.llm.call("Say something.").text


def slow(ctx: Context, text: str) -> str:
    said = ctx.llm.call("Say something else.").text
    hold(ledger, ctx.agent)
    return said


def item(ctx: Context, text: str) -> str:
    return slow(ctx, text) if text == "slow" else quick(ctx, text)


def draft(ctx: Context, text: str) -> str:
    return slow(ctx, text) if ctx.history else quick(ctx, text)


def check(text: str) -> Verdict:
    ledger.note(f"check {text}")
    return Verdict(successful=text.endswith("else."), feedback="Again.")


def functional(ctx: Context, text: str) -> str:
    first = ctx.llm.call("Say something.").text
    ctx.once("note", lambda: ledger.note("once") and None)
    result = ctx.environment.execute_tool(ToolCall(name="work", arguments={"name": "functional"}))
    return f"{first} {result.text} {slow(ctx, text)}"


def agent(name, strategy, *tools):
    return Agent(name, system=name, strategy=strategy, tools=[work, held, *tools])


AGENTS = [
    agent("sequential", single_run()),
    agent("chord", single_run(ToolCalls.PARALLEL)),
    agent("typed", single_run(ToolCalls.SINGLE_RUN_SEQUENTIAL, output=list[str])),
    agent("react", react()),
    agent("compression", single_run_with_history_compression(nodes.Chunks(3), when=lambda messages: len(messages) > 4)),
    agent("task", subgraph_with_task("task", str)),
    agent("verification", subgraph_with_verification("verification", str)),
    agent("retry", subgraph_with_retry("retry", draft, check)),
    agent("select", parallel_select("select", [quick, slow], lambda texts: 1)),
    agent("fold", parallel_fold("fold", [quick, slow], " & ".join, output=str)),
    agent("map", parallel_map("map", item)),
    agent("functional", functional),
    agent("parent", single_run(), agent("child", single_run()).as_tool()),
]
app = App(*AGENTS)
