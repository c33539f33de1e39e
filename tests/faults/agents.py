"""The agents of these tests. A prompt is a script that tells the model which tools to call, round by round."""

import json

from agentq import Agent, Context, Graph, Message, StorageKey, ToolContext, tool
from agentq.strategies import ToolCalls, single_run
from agentq.testing import call

OPENING = "Results: "
NOTES = StorageKey("notes", list[str])
_HANDOFF = "transfer_to_"


def script(name, *rounds):
    """Each round is a list of calls: `"a"` is `work("a")`, and `"timed:a"` is `timed("a")`."""
    return json.dumps({"name": name, "rounds": rounds})


def answer(*names):
    """What a script ends with when these calls went well."""
    return OPENING + ", ".join(f"{name} done" for name in names)


def follow(request):
    """The script's name, the number of this turn, and the model's answer to it."""
    start = max(n for n, message in enumerate(request.messages) if message.role == "user" and message.text)
    plan, since = json.loads(request.messages[start].text), request.messages[start:]
    turn = sum(message.role == "assistant" for message in since)
    if turn < len(plan["rounds"]):
        return plan["name"], turn + 1, [_call(item) for item in plan["rounds"][turn]]
    results = [item.text for message in since for item in message.tool_results if not item.name.startswith(_HANDOFF)]
    return plan["name"], turn + 1, OPENING + ", ".join(results)


def _call(item):
    kind, _, name = item.rpartition(":")
    if kind.startswith(_HANDOFF):
        return call(kind)
    return call(kind, input=script(name, [name])) if kind == "helper" else call(kind or "work", name=name)


def build(model, reach, **options):
    """`reach(name, ctx)` is called wherever these agents have an effect."""

    def work(ctx: ToolContext, name: str) -> str:
        reach(name, ctx)
        return f"{name} done"

    tools = [
        tool(work),
        tool(work, name="timed", timeout=1),
        tool(work, name="single", at_most_once=True),
        tool(work, name="guarded", approval=True),
    ]
    options |= {"model": model}
    helper = Agent("helper", tools=tools, **options)
    options |= {"tools": [*tools, helper.as_tool()]}
    return [
        Agent("parallel", **options),
        Agent("sequential", strategy=single_run(ToolCalls.SEQUENTIAL), **options),
        Agent("function", strategy=_function, **options),
        Agent("nested", strategy=_nested(reach), **options),
    ]


def _function(ctx: Context, prompt: str) -> str:
    """The whole loop in one node, which is entered again after each round and each sleep."""
    reply = ctx.llm.call(prompt)
    while reply.tool_calls:
        results = ctx.environment.execute_tools(reply.tool_calls)
        ctx.sleep(0.05)
        reply = ctx.llm.call(Message.tool(results))
    return reply.text


def _nested(reach):
    """Takes a name. Runs a subgraph, then two branches, and gives what it stored and what the branches gave."""
    inner = Graph("inner", input=str, output=str)

    @inner.node
    def prepare(ctx: Context, name: str) -> str:
        ctx.storage.set(NOTES, [*(ctx.storage.get(NOTES) or []), name])
        ctx.once("effect", lambda: reach(f"effect {name}", ctx))
        return script(name, [f"{name}1", f"{name}2"])

    inner.start.to(prepare).to(inner.add(single_run(ToolCalls.PARALLEL))).to(inner.finish)
    outer = Graph("outer", input=str, output=list[str])

    @outer.node(branches=[inner])
    def spread(ctx: Context, first: str) -> list[str]:
        (name,) = ctx.storage.get_value(NOTES)
        left, right = ctx.branch([(inner, f"{name}L"), (inner, f"{name}R")])
        ctx.adopt(right)
        return [first, left.output, right.output, *ctx.storage.get_value(NOTES)]

    def condition(name):
        reach(f"edge {name}", None)
        return True

    outer.start.to(outer.add(inner), when=condition).to(spread).to(outer.finish)
    return outer


def nested_answer(name):
    return [*(answer(f"{name}{side}1", f"{name}{side}2") for side in ("", "L", "R")), name, f"{name}R"]
