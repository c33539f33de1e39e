"""One app for both versions. Under version 0.1 its tool does the work in place."""

from agentq import Agent, App, ToolContext
from agentq.testing import ScriptedModel, call
from tests.support.ledger import ledger


def render(ctx: ToolContext, timeout: float) -> str:
    ledger.note("render", token=getattr(ctx, "callback_token", None))
    return ctx.defer(timeout) if hasattr(ctx, "defer") else "rendered again"


def answer(request):
    last = request.messages[-1]
    return last.tool_results[0].text if last.tool_results else call("render", timeout=float(last.text))


app = App(Agent("studio", tools=[render], model=ScriptedModel(default=answer)))
