"""A node that reads a file and has a tool write one, whose first attempt waits in the middle of its upload."""

import io

from agentq import Agent, App, Context, ToolCall, ToolContext, tool
from tests.support.ledger import ledger


class Held(io.BytesIO):
    def read(self, size):
        if self.tell():
            ledger.note("uploading")
            ledger.wait_at("upload")
        return super().read(size)


@tool
def render(ctx: ToolContext) -> None:
    """Renders."""
    if ctx.attempt > 1:
        return ctx.files.write("page", b"rendered " + ctx.files.read("draft"))
    try:
        return ctx.files.write("page", Held(b"stale"))
    finally:
        ledger.note("first attempt ended")


def print_page(ctx: Context, input: str) -> str:
    before = ctx.files.read("draft")
    ctx.files.write("draft", before + b", edited")
    ctx.environment.execute_tool(ToolCall(name="render"))
    ctx.ask("Print it?")
    return f"{before.decode()} -> {ctx.files.read('page').decode()}"


app = App(Agent("printer", strategy=print_page, tools=[render]))
