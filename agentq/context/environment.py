"""`ctx.environment`: runs tools as tasks, and reports problems."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from agentq.errors import ConfigError, describe
from agentq.llm.messages import ToolCall, ToolResult
from agentq.loop import awaitable

if TYPE_CHECKING:
    from agentq.context.context import Context


class Environment:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def execute_tools(self, calls: Sequence[ToolCall], *, parallel: bool = True) -> list[ToolResult]:
        """Gives the results in call order, and leaves the history as it is. The node is suspended meanwhile."""
        if not all(isinstance(call, ToolCall) for call in calls):
            raise ConfigError("A tool is run by a call: one of reply.tool_calls, or ToolCall(name=..., arguments=...).")
        ctx = self._ctx
        return ctx._journal.run_tools(ctx._agent, ctx.node, ctx._scope.options, calls, parallel)

    def execute_tool(self, call: ToolCall) -> ToolResult:
        return self.execute_tools([call])[0]

    aexecute_tools = awaitable(execute_tools)
    aexecute_tool = awaitable(execute_tool)

    def report_problem(self, problem: BaseException | str) -> None:
        """Records an event. The run goes on."""
        text = problem.encode(errors="replace").decode() if isinstance(problem, str) else describe(problem)
        self._ctx._journal.emit("problem_reported", message=self._ctx._store.settings.redact(text))
