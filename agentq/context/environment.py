"""`ctx.environment`: runs tools as tasks, and reports problems."""

from collections.abc import Iterable

from agentq.context.engine import Engine
from agentq.context.scope import Scope
from agentq.core.loop import awaitable
from agentq.errors import ConfigError, describe, encodable
from agentq.llm.messages import ToolCall, ToolResult


class Environment:
    """Runs tool calls from a node, each as a task of its own."""

    def __init__(self, engine: Engine, scope: Scope) -> None:
        self._engine = engine
        self._scope = scope

    def execute_tools(self, calls: Iterable[ToolCall], *, parallel: bool = True) -> list[ToolResult]:
        """Gives the results in call order, and leaves the history as it is. The node is suspended meanwhile."""
        calls = list(calls)
        if not all(isinstance(call, ToolCall) for call in calls):
            raise ConfigError("A tool is run by a call: one of reply.tool_calls, or ToolCall(name=..., arguments=...).")
        return self._engine.run_tools(self._scope.options, calls, parallel)

    def execute_tool(self, call: ToolCall) -> ToolResult:
        """Runs one call. A tool's failure is not raised: it is a result whose `is_error` is true."""
        return self.execute_tools([call])[0]

    aexecute_tools = awaitable(execute_tools)
    aexecute_tool = awaitable(execute_tool)

    def report_problem(self, problem: BaseException | str) -> None:
        """Records an event. The run goes on."""
        text = encodable(problem) if isinstance(problem, str) else describe(problem)
        self._engine.report_problem(text)
