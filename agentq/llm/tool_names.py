"""The ids and names under which tool calls go to a provider, which may refuse those that the history has."""

import re
from collections import defaultdict, deque
from collections.abc import Mapping

from agentq.core.codec import Json
from agentq.llm import tool_schemas
from agentq.llm.messages import ToolCall, ToolResult
from agentq.llm.model import ToolSpec

Aliases = Mapping[str, Mapping[str, str]]
"""For each tool, the name that the model sees for each property whose own name a provider refuses."""

_PLAIN = re.compile(r"[a-zA-Z0-9_-]+")


class ToolNames:
    """For one request. Give it the tools first, and then the calls and results in the order of the messages.

    Gateways repeat ids and have forms of their own for them, and a model can make a tool's name up.
    """

    def __init__(self, longest_id: int, longest_name: int) -> None:
        self.aliases: dict[str, dict[str, str]] = {}
        self._longest_id = longest_id
        self._longest_name = longest_name
        self._used_ids: set[str] = set()
        self._unanswered: dict[str, deque[str]] = defaultdict(deque)

    def schema(self, tool: ToolSpec) -> tool_schemas.Schema:
        rewritten = tool_schemas.for_tool(tool.schema)
        if rewritten.aliases:
            self.aliases[tool.name] = rewritten.aliases
        return rewritten.schema

    def call_id(self, call: ToolCall, any_form: bool = False) -> str:
        """With `any_form`, which is for an id that this provider wrote, only a repeated one is replaced."""
        id = call.id
        while id in self._used_ids or not (any_form or _is_plain(id, self._longest_id)):
            id = tool_schemas.plain_name(f"{id} {len(self._used_ids)}")[-self._longest_id :]
        self._used_ids.add(id)
        self._unanswered[call.id].append(id)
        return id

    def result_id(self, result: ToolResult) -> str:
        return waiting.popleft() if (waiting := self._unanswered[result.call_id]) else result.call_id

    def name(self, part: ToolCall | ToolResult) -> str:
        return part.name if _is_plain(part.name, self._longest_name) else tool_schemas.plain_name(part.name)

    def arguments(self, call: ToolCall) -> Json:
        return _renamed(call.arguments, self.aliases.get(call.name, {}))


def received_call(id: str, name: str, arguments: Json, aliases: Aliases) -> ToolCall:
    """A call that the model wrote, with its arguments under the tool's own names."""
    own = {alias: name for name, alias in aliases.get(name, {}).items()}
    return ToolCall(id=id, name=name, arguments=_renamed(arguments, own))


def _is_plain(text: str, longest: int) -> bool:
    return len(text) <= longest and bool(_PLAIN.fullmatch(text))


def _renamed(value: Json, names: Mapping[str, str]) -> Json:
    """Arguments with other keys. An alias ends in a digest, so no key of the model's own is taken for one."""
    if names and isinstance(value, dict):
        return {names.get(name, name): _renamed(item, names) for name, item in value.items()}
    return [_renamed(item, names) for item in value] if names and isinstance(value, list) else value
