"""Nodes in two versions. The second rewords each one's prompts, or changes its calls in a way that only looks so."""

import os

from pydantic import BaseModel, Field

from agentq import Agent, App, Context, Graph, ToolCall, ToolContext, tool
from agentq.testing import ScriptedModel
from tests.support.ledger import ledger

NEW = os.environ.get("TEST_RELEASE") == "2"


class Title(BaseModel):
    text: str = Field(description="Short." if NEW else "Brief.")


class Score(BaseModel):
    points: int


def reply(request):
    ledger.note("model")
    prompt = request.messages[-1].text
    if request.output_schema is None:
        return f"re {prompt}"
    return "no JSON" if prompt.startswith("Fumble") else {"text": "T", "points": 1}


def reworded(ctx: Context, text: str) -> str:
    ctx.llm.append("Be terse." if NEW else "Be brief.")
    draft = ctx.llm.call("Write a draft." if NEW else "Draft.").text
    title = ctx.llm.call("Give it a title." if NEW else "Title?", output=Title).text
    first = ctx.ask("May it ship?" if NEW else "Ship it?", answer=bool)
    return f"{draft} {title} {first} {ctx.ask('Sure?')}"


class Plain(BaseModel):
    text: str


def repaired(ctx: Context, text: str) -> str:
    title = ctx.llm.call("Fumble a title." if NEW else "Fumble.", output=Plain).text
    return f"{title} {ctx.ask('Fine?', answer=bool)}"


def swapped(ctx: Context, text: str) -> str:
    replies = [ctx.llm.call(prompt).text for prompt in ("BA" if NEW else "AB")]
    return f"{replies} {ctx.ask('Fine?', answer=bool)}"


def retyped(ctx: Context, text: str) -> str:
    found = ctx.llm.call("Score it.", output=Score) if NEW else ctx.llm.call("Judge it.").text
    return f"{found} {ctx.ask('Fine?', answer=bool)}"


def other_answer(ctx: Context, text: str) -> str:
    return str(ctx.ask("How many?", answer=int) if NEW else ctx.ask("Any?", answer=bool))


@tool
def charge(ctx: ToolContext, cents: int) -> str:
    return ctx.idempotency_key


def first(text: str) -> str:
    ledger.note("first")
    return text


def inserted(ctx: Context, text: str) -> str:
    key = ctx.environment.execute_tool(ToolCall(name="charge", arguments={"cents": 2 if NEW else 1})).text
    draft = ctx.llm.call("New." if NEW else "Old.").text
    ctx.ask(key, answer=bool)
    return draft


def agent(function):
    graph = Graph("graph", input=str, output=str)
    # A version is a digest of source files and nodes' names, and these two share a file.
    last = graph.node(lambda text: text, name=f"last{NEW:d}", input=str, output=str)
    graph.start.to(graph.node(first)).to(graph.node(function, name="work")).to(last).to(graph.finish)
    return Agent(function.__name__, strategy=graph, model=ScriptedModel(default=reply), tools=[charge])


app = App(*map(agent, (reworded, repaired, swapped, retyped, other_answer, inserted)))
