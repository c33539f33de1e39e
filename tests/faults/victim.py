"""The module that these tests' workers run. Every fault is injected from here, and none from agentq's own code."""

import gc
import os
import signal
import threading
from importlib import import_module

from celery import current_task, signals

from agentq import Agent, App, Context, Hooks, ModelError, Reply, Unavailable
from agentq.celery.patches.outbox import Outbox
from agentq.store.connection import Link
from agentq.testing import ScriptedModel, call
from tests.faults import agents, traps
from tests.support.ledger import ledger


class Model:
    """Scripted. It streams the opening of its last answer, reaches its point, and then streams the rest."""

    name = "scripted"

    def __init__(self, reach):
        self._reach = reach

    def complete(self, request, stream) -> Reply:
        name, turn, answer = agents.follow(request)
        is_text = isinstance(answer, str)
        if is_text:
            stream.text(agents.OPENING)
        self._reach(f"model {name} {turn}")
        if name == "busy" and ledger.count("model busy 1") == 1:
            raise ModelError("Overloaded.", transient=True, retry_after=6)
        if is_text:
            stream.text(answer.removeprefix(agents.OPENING))
        return ScriptedModel(answer).complete(request, _Unheard())


class _Unheard:
    def text(self, delta): ...


class ReachesAfterModel(Hooks):
    def after_model(self, ctx, reply):
        if traps.is_set("after the reply"):
            traps.reach("after the reply")


class ReachesAfterTheWork(Hooks):
    def after_tool(self, ctx, result):
        traps.reach("after_tool")

    def on_node_error(self, ctx, error):
        traps.reach("on_node_error")


def stumble(ctx: Context, unused: str) -> str:
    raise ValueError("It stumbled.")


def talk(ctx: Context, unused: str) -> int:
    for turn in range(3):
        ctx.llm.call(agents.script(f"turn{turn}"))
    return len(ctx.history)


def census(ctx: Context, unused: str) -> dict[str, int]:
    gc.collect()
    return {"pid": os.getpid(), "threads": threading.active_count(), "objects": len(gc.get_objects())}


@signals.before_task_publish.connect
def reach_sending(body, **unused):
    """The point `2 sends 0` is after the commit of step 2, or of a call in it, and before the message for step 0."""
    if current_task and "step" in current_task.request.kwargs:
        point = f"{current_task.request.kwargs['step'].partition('.')[0]} sends {body[1]['step']}"
        if traps.is_set(point):
            traps.reach(point)


class Victim(App):
    def send_wakeups(self, namespace, wakeups):
        super().send_wakeups(namespace, wakeups)
        if traps.is_set(point := f"0 sends {len(wakeups)} at once"):
            traps.reach(point)


def deliver_twice(publish):
    def publish_twice(self, body, exchange, **options):
        publish(self, body, exchange, **options)
        if not exchange:
            publish(self, body, exchange, **options)
            ledger.note("doubled")

    return publish_twice


def lose_replies(execute):
    """Redis runs each script of a task, and the connection drops before the reply. Its repetition is answered."""
    local = threading.local()

    def execute_and_drop(self, *script):
        reply = execute(self, *script)
        if current_task:
            local.dropped = not getattr(local, "dropped", False)
            if local.dropped:
                ledger.note("reply lost")
                raise Unavailable("Connection closed by server.")
        return reply

    return execute_and_drop


faults = os.environ.get("TEST_FAULTS", "").split()
reach = (lambda *unused: None) if "unrecorded" in faults else traps.reach
model = Model(reach)
app = Victim(
    *agents.build(model, reach, hooks=ReachesAfterModel()),
    Agent("talk", strategy=talk, model=model),
    Agent("census", strategy=census),
    Agent("on_node_error", strategy=stumble, hooks=ReachesAfterTheWork()),
    Agent("after_tool", model=ScriptedModel(call("unknown")), hooks=ReachesAfterTheWork()),
)

if "long-pops" in faults:
    app.conf.broker_transport_options["polling_interval"] = 8
if "stops-at-a-message" in faults:
    signals.task_received.connect(lambda **unused: os.kill(os.getpid(), signal.SIGTERM), weak=False)
if "twice" in faults:
    Outbox.publish = deliver_twice(Outbox.publish)
if "lost-replies" in faults:
    Link.evaluate = lose_replies(Link.evaluate)
if "restarts" in faults:
    import_module("celery.worker.consumer")
    _ = app.runtime.listings
    traps.restart_whenever_it_ends()
