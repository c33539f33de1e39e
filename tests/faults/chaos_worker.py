"""The module that the chaos run's workers run: the real SDK, and a line in the ledger for each call that begins."""

import contextvars
import json
import os
import random
import time
from importlib import import_module

from agentq import App, Claude, Hooks
from tests.faults import agents, traps
from tests.support.ledger import ledger

_caller = contextvars.ContextVar("caller")


def note(kind, name, ctx):
    claim = (ctx._call if kind == "tool" else ctx._engine)._attempt.claim
    line = {"kind": kind, "name": name, "run": claim.run.id, "step": claim.step.id, "attempt": claim.step.attempt}
    with (ledger.folder / "calls.jsonl").open("a") as file:
        file.write(json.dumps(line) + "\n")


def reach(name, ctx):
    if hasattr(ctx, "call_id"):
        note("tool", name, ctx)
        time.sleep(random.Random(f"{os.environ['TEST_SEED']} {name}").uniform(0, 0.5))


class RemembersTheCaller(Hooks):
    def before_model(self, ctx, request):
        _caller.set(ctx)


class NotedClaude:
    name = Claude.name

    def complete(self, request, stream):
        name, turn, _ = agents.follow(request)
        note("model", f"{name} {turn}", _caller.get())
        return Claude().complete(request, stream)


app = App(*agents.build(NotedClaude(), reach, hooks=RemembersTheCaller()))

for module in ("agentq.llm.claude.adapter", "celery.worker.consumer"):
    import_module(module)
_ = app.runtime.listings
traps.restart_whenever_it_ends()
