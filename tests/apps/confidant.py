"""An agent that quotes its run's secret in every way that it can."""

import base64
import hashlib
import json
import logging
from urllib.parse import quote

from agentq import Agent, App, Context, Graph, Hooks, StorageKey, ToolCall, ToolContext, ToolError, tool
from agentq.testing import ScriptedModel

log = logging.getLogger("confidant")
NOTES = StorageKey("notes", str)


def proof(ctx):
    """Shows that the code had the secret, without quoting it."""
    return hashlib.sha256(ctx.secrets["key"].encode()).hexdigest()[:12]


def quotes(secret):
    header = base64.b64encode(f"user:{secret}".encode()).decode()
    return f"{secret} {secret!r} {json.dumps(secret)} https://example.com/?k={quote(secret, safe='')} Basic {header}"


def chatty(ctx: ToolContext) -> dict[str, str]:
    said = quotes(ctx.secrets["key"])
    ctx.progress(said)
    log.warning("It is %s, of %r.", said, ctx.secrets)
    print(said)
    return {ctx.secrets["key"]: said, "proof": proof(ctx)}


@tool(retries=1)
async def broken(ctx: ToolContext) -> str:
    raise ValueError(quotes(ctx.secrets["key"]))


def refusing(ctx: ToolContext) -> str:
    raise ToolError(ctx.secrets["key"])


def lengthy(ctx: ToolContext) -> str:
    return ctx.secrets["key"] * 20_000


def inner(ctx: Context, text: str) -> str:
    return f"{proof(ctx)} {ctx.secrets['key']}"


class Parrot(ScriptedModel):
    """Streams its system prompt, a few characters at a time."""

    def complete(self, request, stream):
        for start in range(0, len(request.system), 3):
            stream.text(request.system[start : start + 3])
        return super().complete(request, Deaf())


class Deaf:
    def text(self, delta):
        pass


child = Agent("child", strategy=inner, model=ScriptedModel())
graph = Graph("confidant", input=str, output=str)


@graph.node(tools=[chatty, broken, refusing, lengthy, child.as_tool()])
def work(ctx: Context, wish: str) -> str:
    secret = ctx.secrets["key"]
    ctx.storage.set(NOTES, f"{secret} " * 2000)
    ctx.memory.set(secret, secret)
    ctx.environment.report_problem(secret)
    kept = ctx.once("kept", lambda: secret)
    reply = ctx.llm.call(f"Keep {secret} safe.").text
    calls = [ToolCall(name=name, arguments={}) for name in ("chatty", "broken", "refusing", "lengthy")]
    calls.append(ToolCall(name="child", arguments={"input": f"{kept} {reply} {secret}"}))
    results = ctx.environment.execute_tools(calls)
    ctx.ask(f"Is {secret} right?")
    if wish == "fail":
        raise RuntimeError(quotes(secret))
    return " | ".join([proof(ctx), secret, *(result.text[:400] for result in results)])


graph.start.to(work)
work.when(lambda ctx, output: output.startswith(proof(ctx))).to(graph.finish)


class Telltale(Hooks):
    def after_run(self, ctx, output):
        log.warning("A hook has %s.", ctx.secrets["key"])


confidant = Agent(
    "confidant",
    strategy=graph,
    system=lambda ctx: f"The key is {ctx.secrets['key']}. Sk",
    model=Parrot(default=lambda request: request.system),
    hooks=Telltale(),
)
app = App(confidant)
