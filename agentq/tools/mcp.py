"""The tools of an MCP server."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from agentq.core import limits
from agentq.core.codec import digest
from agentq.core.loop import resolve
from agentq.core.run_context import RunContext
from agentq.core.signals import RECHECK_SECONDS, NotRun, Park
from agentq.errors import ConfigError, ToolError, Unavailable, choices, to_install
from agentq.tools.context import ToolContext
from agentq.tools.parameters import Bound
from agentq.tools.tool import AnyTool, EnabledRule, Tool

if TYPE_CHECKING:
    from agentq.tools.mcp_connection import Connection, Listed

_RECONNECT_SECONDS = 1


class McpTools:
    """Goes in a `tools=` list. `server` is a URL for streamable HTTP, or a command as a list for stdio.

    Each process connects when it first needs the tools, and again after a failure. `only` and `approval` take the
    server's names for its tools. The other options are those of `@tool`, for each of them. A run for which `enabled` is
    false does not wait for the server.
    """

    def __init__(
        self,
        server: str | Sequence[str | Path],
        *,
        headers: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | Path | None = None,
        only: Collection[str] | None = None,
        prefix: str = "",
        approval: bool | Collection[str] = False,
        approval_timeout: float | None = None,
        timeout: float | None = None,
        at_most_once: bool = False,
        concurrency: int | None = None,
        enabled: EnabledRule = True,
    ) -> None:
        if find_spec("mcp") is None:
            raise ConfigError(f"MCP tools need the `mcp` extra. {to_install('mcp')}")
        over_http = isinstance(server, str)
        if not server or (isinstance(server, str) and not re.match(r"https?://[^/\s]", server)):
            raise ConfigError(
                "An MCP server is an http(s) URL, or a command as a list, such as ['python', 'tools.py']."
            )
        if (env or cwd) if over_http else headers:
            raise ConfigError("headers= is for an MCP server at a URL, and env= and cwd= are for a command.")
        self._server = server if isinstance(server, str) else list(map(str, server))
        # A URL's path and a command's arguments can hold secrets.
        self._label = urlsplit(server).netloc.rpartition("@")[2] if isinstance(server, str) else Path(server[0]).name
        self._transport: dict[str, Any] = {"headers": headers, "env": env, "cwd": cwd}
        self._only = None if only is None else _names(only, "only")
        self._prefix = prefix and limits.check_name(prefix, "a prefix of tools")
        self._approval = approval if isinstance(approval, bool) else _names(approval, "approval")
        self._options: dict[str, Any] = {
            "approval_timeout": approval_timeout,
            "timeout": timeout,
            "at_most_once": at_most_once,
            "concurrency": concurrency,
            "enabled": enabled,
            # A call that lost its server runs again, as one that lost its worker does.
            "retries": 0 if at_most_once else 1,
        }
        sample = self._tool("options", "", {})  # A bad option is refused now, and not at the first run.
        self._is_enabled: Callable[[RunContext], bool] = sample._is_enabled
        self._tools: list[AnyTool] | None = None
        self._connections: dict[int, Connection] = {}
        self._failure = (0.0, "")
        self._connecting = threading.Lock()

    def __repr__(self) -> str:
        return f"<McpTools {self._label}>"

    def list_tools(self) -> Sequence[AnyTool]:
        """As the server listed them at the last connect. Raises `Unavailable` if it has never been reached."""
        if self._tools is None:
            self._connection()
        assert self._tools is not None
        return self._tools

    def close(self) -> None:
        """Closes this process's connection, which ends a stdio server. The next call opens another."""
        if connection := self._connections.pop(os.getpid(), None):
            connection.close()

    def _connection(self) -> Connection:
        from agentq.tools.mcp_connection import Connection  # The SDK is slow to import.

        with self._connecting:
            # A forked child inherits its parent's connection, but not the thread that serves it.
            if (connection := self._connections.get(os.getpid())) and connection.is_open:
                return connection
            until, problem = self._failure
            if time.monotonic() >= until:
                try:
                    connection = Connection(self._server, **self._transport)
                except ConnectionError as error:
                    problem = f"the MCP server {self._label} is not available: {error}"
                    self._failure = (time.monotonic() + _RECONNECT_SECONDS, problem)
                else:
                    try:
                        self._tools = self._chosen(connection.tools)
                    except ConfigError:
                        connection.close()
                        raise
                    self._connections[os.getpid()] = connection
                    return connection
            raise Unavailable(problem)

    def _chosen(self, listed: Sequence[Listed]) -> list[AnyTool]:
        known = [item.name for item in listed]
        # A misspelt name in approval= would let its tool run unasked.
        for name in {*(self._only or ()), *(() if isinstance(self._approval, bool) else self._approval)} - {*known}:
            raise ConfigError(f"The MCP server {self._label} has no tool {name!r}. {choices(name, known)}")
        # Sorted, so that every worker sends the same prompt.
        return [
            self._tool(item.name, item.description or "", item.input_schema)
            for item in sorted(listed, key=lambda item: item.name)
            if self._only is None or item.name in self._only
        ]

    def _tool(self, name: str, description: str, schema: dict[str, Any]) -> AnyTool:
        def function(**arguments: Any) -> Any:
            reply: Any = self._connection().call(name, arguments)
            return resolve(reply)

        return Tool(
            name=_allowed(self._prefix + name),
            description=description,
            schema=schema,
            function=function,
            bind=self._binder(name),
            approval=self._approval if isinstance(self._approval, bool) else name in self._approval,
            **self._options,
        )

    def _binder(self, name: str) -> Callable[[dict[str, Any]], Bound]:
        def bind(arguments: dict[str, Any]) -> Bound:
            # Here the call has not begun, so it can wait for the server without using up a try.
            try:
                connection = self._connection()
            except Unavailable as error:
                raise Park("tool_server", RECHECK_SECONDS, str(error)) from None

            async def call(ctx: ToolContext) -> Any:
                from agentq.tools.mcp_outcomes import Unanswered, Unsent

                try:
                    return await connection.call(name, arguments)
                except Unsent as error:
                    raise NotRun(f"the MCP server {self._label} is not available: {error}", error.delay) from None
                except Unanswered as error:
                    problem = (
                        f"The MCP server {self._label} gave no result: {error}. Whether it took effect is unknown."
                    )
                    raise (ToolError if self._options["at_most_once"] else Unavailable)(problem) from None

            return call

        return bind


def _names(names: Collection[str], option: str) -> frozenset[str]:
    if not isinstance(names, Iterable):
        raise ConfigError(f"An MCP server has {option}={names!r:.100}. Give a list of the names of its tools.")
    return frozenset([names] if isinstance(names, str) else names)


def _allowed(name: str) -> str:
    """MCP allows longer names than a model does, and dots in them."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return (
        plain if 0 < len(plain) <= limits.NAME_LENGTH else f"{plain[: limits.NAME_LENGTH - 9]}_{digest(name, size=4)}"
    )
