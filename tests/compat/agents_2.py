"""The agents whose runs the dump of format 2 has as well. Add to them, but change nothing that a dump has met."""

import os
from datetime import date
from typing import Any

from celery import Celery

from agentq import (
    Agent,
    App,
    Budget,
    ChatModel,
    Claude,
    Context,
    Fallback,
    Graph,
    ModelError,
    StorageKey,
    ToolContext,
    tool,
)
from agentq.strategies import model_planner
from agentq.testing import ScriptedModel, call
from tests.compat import agents
from tests.support.ledger import ledger
from tests.support.runs import echoing, has_results

ROWS = [f"Row {number} of a value that is stored in pieces." for number in range(500)]
REPORT = " ".join(ROWS[:30])
DETAILS = {"due": date(2030, 1, 7), "seats": {4, 5}}
TABLE = StorageKey("table", list[str])

# Its queue begins with the namespace, so that the dump has the task's message.
project = Celery("project", broker=os.environ.get("AGENTQ_REDIS_URL", "memory://"), set_as_current=False)
project.conf.task_default_queue = f"{os.environ.get('AGENTQ_NAMESPACE')}.project"


@project.task(shared=False)
def invoice(name: str) -> str:
    raise AssertionError("No worker takes this task.")


def render(ctx: ToolContext, name: str) -> str:
    ledger.note(f"render {name}", token=ctx.callback_token)
    ctx.defer(timeout=3600)


def report(name: str) -> str:
    return REPORT


@tool(concurrency=1)
def capped(name: str) -> str:
    return agents.slow(name)


def deadly(name: str) -> str:
    """Ends its first two workers, which makes it a suspect."""
    if not (ledger.folder / "restored.gate").exists() and ledger.note("deadly") <= 2:
        os._exit(1)
    return agents.slow(name)


def confide(ctx: Context, unused: str) -> str:
    ctx.memory.set("seen", ctx.once("day", lambda: DETAILS["due"]).isoformat())
    ctx.ask("Go on?")
    return f"{ctx.secrets['key'][::-1]} {ctx.memory.get('seen')}"


def file(ctx: Context, unused: str) -> str:
    ctx.files.write("out.txt", b"first")
    ctx.files.write("out.txt", ctx.files.read("in.txt").upper())
    ctx.ask("Go on?")
    return ctx.files.read("out.txt").decode()


def shared_file(ctx: Context, name: str) -> str:
    ctx.ask("Go on?")
    return ctx.files.read(name).decode()


def delegate(ctx: Context, text: str) -> str:
    return f"{ctx.run('echo', 'ended')}, {ctx.run('echo', text)}"


def switch(ctx: Context, unused: str) -> str:
    ctx.llm.model = "unpriced"
    return ctx.llm.call("count").text


def typed(day: date) -> dict[str, Any]:
    return DETAILS | {"due": day}


def broken(text: str) -> str:
    raise ValueError(text)


values = Graph("values", input=str, output=dict[str, Any])


@values.node
def keep(ctx: Context, unused: str) -> dict[str, Any]:
    ctx.storage.set(TABLE, ROWS)
    return DETAILS


@values.node
def fetch(ctx: Context, details: dict[str, Any]) -> dict[str, Any]:
    ctx.ask("Go on?")
    return details | {"rows": ctx.storage.get_value(TABLE)}


values.start.to(keep).to(fetch).to(values.finish)


def down(request):
    raise ModelError("Overloaded.", transient=True)


def stand_by(ctx):
    chat = ChatModel("openai:gpt-5.4", base_url=os.environ["TEST_OPENAI_URL"], api_key="unused")
    return Fallback(ScriptedModel(default=down, name="down"), chat, cooldown=60)


def heard(request):
    return " ".join(message.text for message in request.messages if message.role == "user")


def plan(request):
    return {"goal": "Tidy.", "steps": ["Sweep."]} if request.output_schema else "Swept."


def after_a_handoff(request):
    (result,) = request.messages[-1].tool_results
    return result.text if result.name == "guarded" else call("guarded", name="handed")


def scripted(answer, name="scripted"):
    return ScriptedModel(default=answer, name=name)


model = agents.model
tools = [render, invoice, report, capped, deadly, agents.guarded]
billing = Agent("billing", tools=tools, model=scripted(after_a_handoff))
archived = [echoing("archived")]
others = [
    *agents.app.agents.values(),
    echoing(),
    Agent("works", tools=tools, model=model),
    Agent("confide", strategy=confide, model=model),
    Agent("file", strategy=file, model=model),
    Agent("shared-file", strategy=shared_file, model=model),
    Agent("delegate", strategy=delegate, model=model),
    Agent("switch", strategy=switch, model=model),
    Agent("broken", strategy=broken, model=model),
    Agent("typed", strategy=typed, model=model),
    Agent("values", strategy=values, model=model),
    Agent("thrifty", tools=tools, model=model, budget=Budget(tokens=1_000_000, when_spent="fail")),
    Agent("planner", strategy=model_planner(review=True), model=scripted(plan)),
    Agent("triage", handoffs=[billing], model=scripted(call("transfer_to_billing"))),
    Agent(
        "steered", tools=tools, model=ScriptedModel(default=call("guarded", name="steered")).when(has_results, heard)
    ),
    Agent("fallback", tools=tools, model=stand_by),
    Agent("night", model=Claude("claude-haiku-4-5", batch=True)),
    Agent("backing-off", model=Claude("claude-sonnet-4-5")),
    Agent("rated", model=scripted("Yes.", "rated")),
]
app = App(*{"archived": archived, "others": others}.get(os.environ.get("TEST_AGENTS"), archived + others))
