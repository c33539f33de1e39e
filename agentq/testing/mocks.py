"""Stands in for a tool's function, wherever the tool is declared."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

from pydantic_core import to_jsonable_python

from agentq.core.callables import Callback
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
        """Answers with `result` when the call has these arguments, and any others. Gives the mock, for chaining."""
        wanted = to_jsonable_python(arguments)
        return self.when(lambda given: wanted.items() <= given.items(), result)

    def when(self, matches: Callable[[Arguments], object], result: Any) -> Self:
        """Answers with `result` when `matches(arguments)` is true. Gives the mock, for chaining."""
        test = Callback(matches, "A mock's rule", "arguments", context="never")
        self._rules.append((partial(test, None), result))
        return self

    def _answer(self, arguments: Arguments) -> Any:
        self.calls.append(arguments)
        result = next((result for matches, result in self._rules if matches(arguments)), self._default)
        if isinstance(result, BaseException) or (isinstance(result, type) and issubclass(result, BaseException)):
            raise result
        return result(**arguments) if callable(result) else result


@contextmanager
def mock_tool(tool: AnyTool, result: Any = None) -> Iterator[ToolMock]:
    """Inside the block, this process's worker runs a mock in place of the tool's function.

    The tool keeps its schema, its checks of the arguments and its options, such as `approval`.

        with mock_tool(in_stock, True) as mock:
            mock.on({"sku": "Z9"}, ToolError("No such product."))
            agent.invoke("Any A1?")
        assert mock.calls == [{"sku": "A1"}]

    Args:
        tool: A tool. For a method, `shop.stock` mocks that object's, and `Shop.stock` that of every object.
        result: The answer if no rule matches: a value, an exception to raise, or a function of the arguments.
    """
    if not isinstance(tool, Tool):
        raise ConfigError(f"{tool!r} is not a tool. Decorate the function with @tool, and mock what that gives.")
    mock = ToolMock(result)
    # Graphs, nodes and child agents all refer to the tool itself, so changing it in place reaches every one.
    tool._mocks.append(entry := (tool.function, mock._answer))
    try:
        yield mock
    finally:
        tool._mocks.remove(entry)
