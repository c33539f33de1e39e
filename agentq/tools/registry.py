"""A set of tools with distinct names."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

from agentq.core.run_context import RunContext
from agentq.core.signals import RECHECK_SECONDS, Park
from agentq.errors import ConfigError, Unavailable
from agentq.tools.tool import AnyTool, Tool, tool


@runtime_checkable
class ToolSource(Protocol):
    """Tools that are known only once a worker asks, such as a server's. While it is away, the step waits."""

    def list_tools(self) -> Sequence[AnyTool]: ...


Tools = Iterable[AnyTool | ToolSource | Callable[..., Any]]


class ToolRegistry:
    """A list of tools with distinct names. `tools=` takes one anywhere, and `+` merges two, or one and a list.

    Args:
        tools: Tools, MCP servers, and functions or Celery tasks, which become tools with the default options.

    Raises:
        ConfigError: If two tools have one name, or an item cannot be a tool.
    """

    def __init__(self, tools: Tools = ()) -> None:
        if callable(tools) or isinstance(tools, str):
            raise ConfigError(f"Tools go in a list: write tools=[{getattr(tools, 'name', '...')}].")
        items = tools._items if isinstance(tools, ToolRegistry) else tools
        self._items: list[AnyTool | ToolSource] = [_as_tool(item) for item in items]
        self.declared = _by_name(item for item in self._items if isinstance(item, Tool))
        """The tools that are known without asking a source."""

    def by_name(self, ctx: RunContext | None = None) -> dict[str, AnyTool]:
        """All of its tools. This connects to any MCP servers to learn theirs, unless they are not enabled for `ctx`."""
        if len(self.declared) == len(self._items):
            return self.declared
        groups = [[item] if isinstance(item, Tool) else _listed(item, ctx) for item in self._items]
        return _by_name(tool for group in groups for tool in group)

    def _find(self, name: str) -> AnyTool | None:
        """One tool. It waits for a server that is away only if no other has the tool."""
        if name in self.declared:
            return self.declared[name]
        away = None
        for source in (item for item in self._items if not isinstance(item, Tool)):
            try:
                if found := next((tool for tool in _listed(source) if tool.name == name), None):
                    return found
            except Park as park:
                away = park
        if away:
            raise away
        return None

    def __iter__(self) -> Iterator[AnyTool]:
        return iter(self.by_name().values())

    def __add__(self, other: Tools) -> "ToolRegistry":
        return ToolRegistry([*self._items, *ToolRegistry(other)._items])

    def __radd__(self, other: Tools) -> "ToolRegistry":
        return ToolRegistry(other) + self


def _listed(source: ToolSource, ctx: RunContext | None = None) -> Sequence[AnyTool]:
    if ctx is not None and hasattr(source, "_is_enabled") and not source._is_enabled(ctx):
        return []
    try:
        return source.list_tools()
    except Unavailable as error:
        raise Park("tool_server", RECHECK_SECONDS, str(error)) from None


def _as_tool(item: Any) -> AnyTool | ToolSource:
    if isinstance(item, ToolSource):
        return item
    if hasattr(item, "as_tool"):
        raise ConfigError(f"{item!r} is not a tool. List its .as_tool().")
    if not callable(item):
        raise ConfigError(f"{item!r} is not a tool. List the function itself, without quotes or a call.")
    made = tool(item)
    if made._method is not None:
        raise ConfigError(
            f"The tool {made.name!r} is a method, and needs its object. Take it from an instance: Shop().{made.name}."
        )
    return made


def _by_name(tools: Iterable[AnyTool]) -> dict[str, AnyTool]:
    named: dict[str, AnyTool] = {}
    for item in tools:
        if item.name in named:
            raise ConfigError(f"Two tools are named {item.name!r}. Drop one, or rename it with @tool(name=...).")
        named[item.name] = item
    return named
