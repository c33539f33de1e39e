"""Agents whose work ends elsewhere. Each makes the one call that its input names, and repeats the result."""

import json
import os

from celery.signals import after_task_publish

from agentq import Agent, App, ToolContext, tool
from agentq.testing import ScriptedModel, call
from tests.apps import billing
from tests.support.ledger import ledger
from tests.support.runs import has_results, last_results


@tool
def render(ctx: ToolContext, gate: str | None = None) -> str:
    ledger.note("render", token=ctx.callback_token)
    if gate:
        ledger.wait_at(gate)
    ctx.defer(timeout=600)


@after_task_publish.connect(sender=billing.send_invoice.name)
def stall(**unused):
    """Keeps a worker between sending a task and committing that it has."""
    if os.environ.get("TEST_STALL"):
        ledger.note("sent")
        ledger.wait_at("never")


def asked(request):
    name, arguments = json.loads(request.messages[-1].text)
    return call(name, **arguments)


tools = [
    render, billing.send_invoice, billing.flaky, billing.double, billing.hand_over, billing.hang, billing.odd,
    billing.crash, billing.stale, tool(billing.vanish, timeout=4),
    tool(billing.send_invoice, name="send_once", at_most_once=True),
]  # fmt: skip
agent = Agent("accounts", tools=tools, model=ScriptedModel(default=asked).when(has_results, last_results))
app = App(agent)
