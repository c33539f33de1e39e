"""The agents that four workers share limits on. Their models are scripted."""

import os
import sys
import urllib.error
import urllib.request
from pathlib import Path

from agentq import Agent, App, Context, Graph, McpTools, Message, ModelError, Reply, Usage, tool
from agentq.testing import ScriptedModel, call
from tests.support.ledger import ledger


def gated(request):
    """A call of 160 tokens that lasts until the gate that its prompt names is opened."""
    gate = request.messages[-1].text
    ledger.note(f"call {gate}")
    ledger.wait_at(gate)
    return Reply(message=Message.assistant("Done."), usage=Usage(input_tokens=10, output_tokens=150))


def remote(request):
    """Asks the test's server, which enforces the rates."""
    url = f"http://{os.environ['TEST_API']}/{request.model}"
    try:
        urllib.request.urlopen(url, str(os.getpid()).encode()).close()
    except urllib.error.HTTPError as error:
        raise ModelError("429", transient=True, retry_after=float(error.headers["retry-after"])) from None
    return Reply(message=Message.assistant("Done."), usage=Usage(input_tokens=100, output_tokens=0))


def follow(request):
    """Makes the calls that its prompt lists, such as "narrow gate=a", and answers with their results."""
    last = request.messages[-1]
    if last.tool_results:
        return " | ".join(result.text for result in last.tool_results)
    lines = map(str.split, last.text.splitlines())
    return [call(name, **dict(pair.split("=") for pair in pairs)) for name, *pairs in lines]


def ask(ctx: Context, prompt: str) -> str:
    return ctx.llm.call(prompt).text


one = Graph("one", input=str, output=str)
one.start.to(one.node(ask)).to(one.finish)
twenty = Graph("twenty", input=str, output=int)


@twenty.node(branches=[one])
def spread(ctx: Context, gate: str) -> int:
    return len(ctx.branch([(one, gate)] * 20))


twenty.start.to(spread).to(twenty.finish)


@tool(concurrency=2)
def narrow(gate: str) -> str:
    ledger.note("narrow in")
    ledger.wait_at(gate)
    ledger.note("narrow out")
    return gate


def wait(gate: str) -> str:
    ledger.note(f"wait {gate}")
    ledger.wait_at(gate)
    return gate


agents = [
    Agent("twenty", strategy=twenty, model=ScriptedModel(default=gated), max_tokens=200),
    Agent("one", strategy=ask, model=ScriptedModel(default=gated), max_tokens=200),
    *(
        Agent(name, strategy=ask, model=ScriptedModel(default=remote, name=name))
        for name in ("by-requests", "by-tokens", "pausing")
    ),
    Agent("tools", tools=[narrow], model=ScriptedModel(default=follow)),
    Agent("wait", strategy=wait),
]
if "TEST_MCP" in os.environ:
    server = McpTools(
        [sys.executable, "-m", "tests.apps.mcp_server"],
        env={"TEST_LEDGER": str(ledger.folder)},
        cwd=Path(__file__).parents[2],
    )
    agents.append(Agent("mcp", tools=[server], model=ScriptedModel(default=follow)))

rates = {"by-requests": {"requests_per_minute": 600}, "by-tokens": {"tokens_per_minute": 60_000}}
app = App(*agents, rate_limits=rates, tenant_concurrency=3)
