"""A server built with the official SDK. It speaks stdio, or streamable HTTP on the port that it is given."""

import os
import sys

import anyio
from mcp.server.mcpserver import Context, Image, MCPServer

from tests.support.ledger import ledger

server = MCPServer("warehouse", log_level="ERROR")


@server.tool()
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


@server.tool()
async def held(gate: str) -> str:
    ledger.note(f"held {gate}", worker=os.getppid())
    try:
        while not (ledger.folder / f"{gate}.gate").exists():
            await anyio.sleep(0.02)
    except anyio.get_cancelled_exc_class():
        ledger.note(f"cancelled {gate}")
        raise
    return f"passed {gate}"


@server.tool(name="shelf.photo")
def photo() -> list:
    return ["The shelf.", Image(data=b"not really a picture", format="png")]


@server.tool()
def team(ctx: Context) -> str:
    return ctx.request_context.request.headers["x-team"]


ledger.note("server started", worker=os.getppid())
if len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
