"""The module that the chaos run's workers run: the real SDK, and a line in a file for each call that begins."""

import contextvars
import json
import os
import random
import time
from importlib import import_module

from agentq import App, Claude, Hooks, ModelError
from tests.faults import agents, chaos_agents, traps
from tests.support.ledger import ledger

_caller = contextvars.ContextVar("caller")


def note(kind, ctx=None, **facts):
    if ctx:
        claim = (ctx._call if hasattr(ctx, "call_id") else ctx._engine)._attempt.claim
        facts |= {"run": claim.run.id, "step": claim.step.id, "attempt": claim.step.attempt}
    with (ledger.folder / f"{kind}.jsonl").open("a") as file:
        file.write(json.dumps(facts) + "\n")


def reach(name, ctx):
    if is_tool := hasattr(ctx, "call_id"):
        note("calls", ctx, name=name)
    if is_tool or not name.startswith(("edge ", "effect ")):
        time.sleep(random.Random(f"{os.environ['TEST_SEED']} {name}").uniform(0, 0.5))


class RemembersTheCaller(Hooks):
    def before_model(self, ctx, request):
        _caller.set(ctx)


class NotedClaude:
    def __init__(self, name=Claude.name):
        self.name = name

    def complete(self, request, stream):
        name, turn, _ = chaos_agents.follow(request)
        note("calls", _caller.get(), name=f"{name} {turn}")
        try:
            return Claude(self.name).complete(request, stream)
        except ModelError:
            note("failures", _caller.get(), name=f"{name} {turn}")
            raise


hooks = RemembersTheCaller()
app = App(*agents.build(NotedClaude(), reach, hooks=hooks), *chaos_agents.build(NotedClaude, reach, note, hooks))

for module in ("agentq.llm.claude.adapter", "celery.worker.consumer"):
    import_module(module)
_ = app.runtime.listings
traps.restart_whenever_it_ends()
