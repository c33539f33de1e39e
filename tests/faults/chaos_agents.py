"""The agents that only the chaos run has. They follow scripts as those of `agents.py` do."""

import re
from dataclasses import replace

from agentq import Agent, Claude, Context, Fallback, Hooks, RunFailed, ToolContext, tool
from agentq.llm.conversation import with_parts
from tests.faults import agents

FLAKY = "claude-haiku-4-5"
"""The first model of the `Fallback`, which fails often."""
FORBIDDEN = "forbidden"
WITH_END_HOOK = ("clerk", "pipeline", "triage", "billing", "batched", "fallback")
_STEER = re.compile(r"<steer [^>]*>")


def steers_in(messages):
    return [steer for message in messages for steer in _STEER.findall(message.text)]


def follow(request):
    """`agents.follow`, for a model that passes over steers."""
    messages = [
        with_parts(message, [part for part in message.parts if not _STEER.fullmatch(getattr(part, "text", ""))])
        for message in request.messages
    ]
    return agents.follow(replace(request, messages=messages))


def build(model, reach, note, hooks):
    """`model(name)` makes a model, `reach` is as in `agents.build`, and `note(kind, **facts)` tells the audit."""

    class Noted(Hooks):
        def before_run(self, ctx, input):
            if FORBIDDEN in input:
                raise RunFailed("That is not allowed.", FORBIDDEN)

        def on_end(self, ctx, status):
            note("end", run=ctx.run_id, agent=ctx.agent, status=status)
            reach(f"end {ctx.run_id}", None)

    def work(ctx: ToolContext, name: str) -> str:
        reach(name, ctx)
        return f"{name} done"

    def signed(ctx: ToolContext, name: str) -> str:
        reach(name, ctx)
        return f"{name} by {ctx.agent} done"

    def filed(ctx: ToolContext, name: str) -> str:
        ctx.files.write(f"{name}.txt", ctx.files.read("given.txt") + name.encode())
        reach(name, ctx)
        return f"{name} done"

    def deferred(ctx: ToolContext, name: str) -> str:
        note("deferred", ctx, name=name, token=ctx.callback_token)
        reach(name, None)
        ctx.defer()

    def pipeline(ctx: Context, scripts: list[str]) -> list[str]:
        items = ctx.map("clerk", scripts[1:], concurrency=2)
        return [ctx.run("clerk", scripts[0]), *(item.output for item in items)]

    tools = [work, signed, filed, deferred, tool(work, name="guarded", approval=True)]
    options = {"tools": tools, "hooks": [hooks, Noted()]}
    billing = Agent("billing", model=model(), handoffs=["triage"], **options)
    return [
        Agent("clerk", model=model(), **options),
        Agent("pipeline", strategy=pipeline, hooks=Noted()),
        Agent("triage", model=model(), handoffs=[billing], **options),
        Agent("batched", model=Claude(batch=True), **options),
        Agent("fallback", model=Fallback(model(FLAKY), model(), cooldown=0.2), **options),
    ]
