"""Stands in for a tool's function, wherever the tool is declared."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from pydantic_core import to_jsonable_python

from agentq.errors import ConfigError
from agentq.tools.tool import AnyTool, Tool

Arguments = dict[str, Any]


class ToolMock:
    """Answers by the first rule that matches a call's arguments, else with the default.

    A result is a value, an exception to raise, or a function that takes the arguments by name.
    """

    def __init__(self, default: Any) -> None:
        self.calls: list[Arguments] = []
        """The arguments of each call that ran, as the model gave them."""
        self._default = default
        self._rules: list[tuple[Callable[[Arguments], object], Any]] = []

    def on(self, arguments: Arguments, result: Any) -> Self:
        """When the call has these arguments, and any others."""
        wanted = to_jsonable_python(arguments)
        return self.when(lambda given: wanted.items() <= given.items(), result)

    def when(self, matches: Callable[[Arguments], object], result: Any) -> Self:
        self._rules.append((matches, result))
        return self

    def _answer(self, arguments: Arguments) -> Any:
        self.calls.append(arguments)
        result = next((result for matches, result in self._rules if matches(arguments)), self._default)
        if isinstance(result, BaseException):
            raise result
        return result(**arguments) if callable(result) else result


@contextmanager
def mock_tool(tool: AnyTool, result: Any = None) -> Iterator[ToolMock]:
    """Inside the block, this process's worker runs the mock in place of the tool's function.

    The tool keeps its schema, its checks of the arguments and its options, such as `approval`.
    """
    if not isinstance(tool, Tool):
        raise ConfigError(f"{tool!r} is not a tool. Decorate the function with @tool, and mock what that gives.")
    mock = ToolMock(result)
    # Graphs, nodes and child agents all hold the tool itself, so changing it in place reaches every one.
    tool._mocks.append(entry := (tool.function, mock._answer))
    try:
        yield mock
    finally:
        tool._mocks.remove(entry)
