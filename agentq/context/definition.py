"""What a node's context reads of its agent's definition. `graph/blueprint.py` provides it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

from agentq.context.base import ReadContext
from agentq.core.run_context import RunContext
from agentq.llm.endpoints import Choice
from agentq.tools.registry import ToolRegistry
from agentq.tools.tool import AnyTool


class Definition(Protocol):
    @property
    def system(self) -> str | Callable[[ReadContext], str] | None: ...
    @property
    def model(self) -> Choice: ...
    @property
    def max_tokens(self) -> int: ...
    @property
    def effort(self) -> str | None: ...
    @property
    def tools(self) -> ToolRegistry: ...
    @property
    def graphs(self) -> Mapping[str, object]: ...

    def tools_at(self, path: str) -> dict[str, AnyTool]: ...
    def enabled_tools(self, ctx: RunContext, names: Iterable[str] | None) -> dict[str, AnyTool]: ...
