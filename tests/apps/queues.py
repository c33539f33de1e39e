"""An agent whose node and tool each name a queue of their own."""

from agentq import Agent, App, Context, ToolCall, tool
from tests.support.graphs import line


@tool(queue="gpu")
def render() -> str:
    return "rendered"


def prepare(text: str) -> str:
    return text


def heavy(ctx: Context, text: str) -> str:
    return ctx.environment.execute_tool(ToolCall(name="render")).text


app = App(Agent("studio", strategy=line(prepare, (heavy, {"queue": "big"})), tools=[render]))
