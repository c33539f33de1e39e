"""The agents that the tests of operations watch. Their model is scripted."""

import logging
import os

from agentq import Agent, App, Context, Graph, ToolCall, tool
from agentq.testing import ScriptedModel
from tests.support.ledger import ledger


@tool
def search(query: str) -> str:
    """Fails for a query that begins with "bad", and waits for the test at one that begins with "gate"."""
    ledger.note(f"search {query}")
    logging.getLogger("desk").warning("Searching.")
    if query.startswith("bad"):
        raise RuntimeError(f"Nothing for {query} \x1b[2J with the key {os.environ['ANTHROPIC_API_KEY']}")
    if query.startswith("gate"):
        ledger.wait_at(query)
    return f"found {query}"


graph = Graph("support", input=str, output=str)


@graph.node
def triage(ctx: Context, text: str) -> list[str]:
    ctx.llm.call(text)
    if text.startswith("crash"):
        raise ValueError(f"Cannot triage {text}")
    return text.split()


@graph.node(tools=[search])
def look_up(ctx: Context, words: list[str]) -> str:
    results = ctx.environment.execute_tools([ToolCall(name="search", arguments={"query": word}) for word in words])
    return ", ".join("failed" if result.is_error else result.text for result in results)


graph.start.to(triage).to(look_up).to(graph.finish)
support = Agent("support", strategy=graph, model=ScriptedModel(default="Noted."))
app = App(support)
