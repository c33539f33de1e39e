"""One connection to an MCP server, through the official SDK."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp.client import Client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError
from pydantic import ValidationError

from agentq.core.codec import Json
from agentq.errors import ToolError, describe
from agentq.llm.messages import Content
from agentq.tools.mcp_content import content
from agentq.tools.mcp_outcomes import Unanswered, Unsent, answers, judge, note_answer

Listed = types.Tool

_CONNECT_SECONDS = 60
# A call that has just found its connection open still gets onto it.
_LINGER_SECONDS = 1


class Connection:
    """Making one raises `ConnectionError` if the server cannot be reached.

    It has a thread and a loop of its own, since an async node may ask for the tools while it blocks the shared loop.
    """

    def __init__(
        self,
        server: str | list[str],
        headers: Mapping[str, str] | None,
        env: Mapping[str, str] | None,
        cwd: str | Path | None,
    ) -> None:
        self._server, self._headers, self._env, self._cwd = server, headers, env, cwd
        self._ended = asyncio.Event()
        self._retired = False
        """It takes no new calls, and ends after the last of those in flight."""
        self._calls = 0
        self._listed: Future[list[Listed]] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), name="agentq-mcp", daemon=True)
        self._thread.start()
        self.tools = self._listed.result()

    @property
    def is_open(self) -> bool:
        return not self._ended.is_set() and not self._retired

    def close(self) -> None:
        with suppress(RuntimeError):  # It has closed already.
            self._loop.call_soon_threadsafe(self._ended.set)
        self._thread.join()

    async def call(self, name: str, arguments: dict[str, Json]) -> Content:
        """Raises `ToolError` with what the server refused, `Unsent` or `Unanswered`. Cancelling it tells the server."""
        if not self.is_open:
            raise Unsent("the connection has ended", delay=0)
        try:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._call(name, arguments), self._loop))
        except asyncio.CancelledError:
            if not self._ended.is_set():
                raise
            raise Unanswered("the connection was lost") from None  # Its loop ended under it.

    async def _call(self, name: str, arguments: dict[str, Json]) -> Content:
        noted: list[httpx2.Response] = []
        answers.set(noted)
        self._calls += 1
        try:
            return content(await self._client.call_tool(name, arguments))
        except ValidationError as error:
            raise ToolError(f"The call ran, but its result is not valid MCP: {describe(error)}") from None
        except MCPError as error:
            outcome = judge(error, noted[-1] if noted else None)
            # The next call finds out whether the server is still there. Those in flight here go on.
            self._retired |= isinstance(outcome, Unanswered) or (isinstance(outcome, Unsent) and outcome.reconnect)
            raise outcome from None
        finally:
            self._calls -= 1
            if self._retired and not self._calls:
                self._loop.call_later(_LINGER_SECONDS, self._end_if_idle)

    def _end_if_idle(self) -> None:
        if not self._calls:
            self._ended.set()

    async def _list_tools(self) -> list[Listed]:
        """An empty cursor is a cursor. A server that means "no more" by it refuses it, or starts again."""
        page = await self._client.list_tools()
        tools, used = {tool.name: tool for tool in page.tools}, set[str]()
        while (cursor := page.next_cursor) is not None and cursor not in used:
            used.add(cursor)
            try:
                page = await self._client.list_tools(cursor=cursor)
            except MCPError as error:
                if cursor or error.code != types.INVALID_PARAMS:
                    raise
            tools |= {tool.name: tool for tool in page.tools}
        return list(tools.values())

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        try:
            async with (
                asyncio.timeout(_CONNECT_SECONDS) as connecting,
                Client(self._transport(), validate_tool_results=False, cache=None) as self._client,
            ):
                tools = await self._list_tools()
                connecting.reschedule(None)
                self._listed.set_result(tools)
                await self._ended.wait()
        except BaseException as error:
            if not self._listed.done():
                self._listed.set_exception(ConnectionError(_cause(error)))
        finally:
            self._ended.set()

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        async with AsyncExitStack() as stack:
            if isinstance(self._server, str):
                # A tool's time-out bounds a call, and the worker's concurrency the connections.
                timeout, unlimited = httpx2.Timeout(30, read=None), httpx2.Limits(max_keepalive_connections=20)
                http = httpx2.AsyncClient(
                    headers=self._headers, timeout=timeout, limits=unlimited, event_hooks={"response": [note_answer]}
                )
                opened = streamable_http_client(
                    self._server,
                    http_client=await stack.enter_async_context(http),
                    max_sse_event_size=None,
                    keep_open_on_network_error=True,
                )
            else:
                command, *args = self._server
                parameters = StdioServerParameters(command=command, args=args, env=dict(self._env or {}), cwd=self._cwd)
                # A worker replaces sys.stderr with an object that a child process cannot write to.
                opened = stdio_client(parameters, sys.__stderr__ or sys.stderr)
            incoming, outgoing = await stack.enter_async_context(opened)
            sender, receiver = anyio.create_memory_object_stream[Any]()
            stack.enter_context(receiver)
            relays = await stack.enter_async_context(anyio.create_task_group())
            stack.callback(relays.cancel_scope.cancel)
            relays.start_soon(self._relay, incoming, stack.enter_context(sender))
            yield receiver, outgoing

    async def _relay(self, incoming: Any, sender: Any) -> None:
        """Passes the server's messages on. The SDK would not say that they have ended until a call had failed."""
        with sender, suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            async for message in incoming:
                await sender.send(message)
        self._ended.set()


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"it did not answer in {_CONNECT_SECONDS} s" if isinstance(error, TimeoutError) else describe(error)
