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
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic_core import to_json

from agentq.errors import ToolError, describe
from agentq.llm.messages import Content, Document, Image

Listed = types.Tool

_CONNECT_SECONDS = 60
_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")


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
        self._listed: Future[list[Listed]] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), name="agentq-mcp", daemon=True)
        self._thread.start()
        self.tools = self._listed.result()

    @property
    def is_open(self) -> bool:
        return not self._ended.is_set()

    def close(self) -> None:
        with suppress(RuntimeError):  # It has closed already.
            self._loop.call_soon_threadsafe(self._ended.set)
        self._thread.join()

    async def call(self, name: str, arguments: dict[str, Any]) -> Content:
        """Raises `ToolError` with what the server refused, or `ConnectionError`. Cancelling it tells the server."""
        if not self.is_open:
            raise ConnectionError
        try:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._call(name, arguments), self._loop))
        except asyncio.CancelledError:
            if self.is_open:
                raise
            raise ConnectionError from None  # Its loop ended under it.

    async def _call(self, name: str, arguments: dict[str, Any]) -> Content:
        try:
            return _content(await self._client.call_tool(name, arguments))
        except (ConnectionClosedError, SessionNotFoundError):
            self._ended.set()
            raise ConnectionError from None
        except MCPError as error:
            raise ToolError(str(error)) from None

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        try:
            async with (
                asyncio.timeout(_CONNECT_SECONDS) as connecting,
                Client(self._transport(), validate_tool_results=False, cache=None) as self._client,
            ):
                page = await self._client.list_tools()
                tools = list(page.tools)
                while page.next_cursor:
                    page = await self._client.list_tools(cursor=page.next_cursor)
                    tools += page.tools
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
                http = httpx2.AsyncClient(headers=self._headers, timeout=timeout, limits=unlimited)
                opened = streamable_http_client(
                    self._server, http_client=await stack.enter_async_context(http), max_sse_event_size=None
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


def _content(result: types.CallToolResult) -> Content:
    parts = [_part(block) for block in result.content] or [to_json(result.structured_content).decode()]
    texts = [part for part in parts if isinstance(part, str)]
    if result.is_error:
        raise ToolError("\n".join(texts))
    return parts if len(texts) < len(parts) else "\n".join(texts)


def _part(block: types.ContentBlock) -> str | Image | Document:
    match block.resource if isinstance(block, types.EmbeddedResource) else block:
        case types.TextContent(text=text) | types.TextResourceContents(text=text):
            return text
        case types.ImageContent(data=data, mime_type=kind) | types.BlobResourceContents(blob=data, mime_type=kind) if (
            kind in _IMAGES
        ):
            return Image(data=data, media_type=kind)
        case types.BlobResourceContents(blob=data, mime_type="application/pdf"):
            return Document(data=data, media_type="application/pdf")
        case types.ResourceLink(name=name, uri=uri):
            return f"{name}: {uri}"
        case other:
            return f"[{getattr(other, 'mime_type', None) or 'Binary'} content was left out: the model cannot read it.]"
