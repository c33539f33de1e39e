"""What a `Claude` adds to each of its requests. Checking it imports no SDK."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from agentq.errors import ConfigError

Block = dict[str, Any]

CONFIDENTIAL = ("mcp_servers",)
"""The parameters that hold tokens, and so are never stored."""

# The engine must know these to keep its budgets and its history.
_SET_ELSEWHERE = {
    "model": "Give it as the first argument.",
    "max_tokens": "Use Agent(max_tokens=...).",
    "system": "Use Agent(system=...).",
    "messages": "They are the run's history.",
    "tools": "Use Agent(tools=...) or Claude(server_tools=...).",
    "stream": "Replies always stream, except in a Message Batch.",
    "betas": "Use Claude(betas=...).",
    "timeout": "Use the setting model_timeout_seconds.",
    "extra_body": "Put its entries in params itself.",
    "extra_query": "Give a client that has default_query.",
}
_AS_HEADERS = {"workspace_id": "anthropic-workspace-id", "user_profile_id": "anthropic-user-profile-id"}


@dataclass(frozen=True)
class Options:
    fields: Block = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    server_tools: list[Block] = field(default_factory=list)
    tool_options: dict[str, Block] = field(default_factory=dict)
    """More fields for the agent's own tools, by name."""
    cache_mark: Block | None = None

    @classmethod
    def of(
        cls, params: Mapping[str, Any], server_tools: Sequence[Mapping[str, Any]], betas: Sequence[str], cache: bool
    ) -> Self:
        """Raises `ConfigError` for what could never be sent."""
        if not isinstance(params, Mapping):
            raise ConfigError('params must be a dict of request parameters, such as {"stop_sequences": ["END"]}.')
        if taken := next((name for name in params if name in _SET_ELSEWHERE), None):
            raise ConfigError(f"params cannot set {taken!r}. {_SET_ELSEWHERE[taken]}")
        fields = _as_json(dict(params), "params")
        for name in ("output_config", "tool_choice", "cache_control", "extra_headers"):
            if not isinstance(fields.get(name, {}), dict):
                raise ConfigError(f"params[{name!r}] must be a dict.")
        if "format" in fields.get("output_config", {}):
            raise ConfigError("params cannot set the output's format. Give the strategy or the call an output= type.")
        mark = fields.pop("cache_control", {"type": "ephemeral"} if cache else None)
        headers, tools = _take_headers(fields, betas), _checked_tools(server_tools)
        own = {tool["name"]: tool for tool in tools if "type" not in tool}
        return cls(fields, headers, [tool for tool in tools if "type" in tool], own, mark)


def _take_headers(fields: Block, betas: Sequence[str]) -> dict[str, str]:
    if not isinstance(betas, list | tuple) or not all(isinstance(beta, str) and beta for beta in betas):
        raise ConfigError("betas must be a list of names, as the anthropic-beta header takes them.")
    headers: dict[str, str] = fields.pop("extra_headers", {})
    headers |= {header: fields.pop(name) for name, header in _AS_HEADERS.items() if name in fields}
    headers |= {"anthropic-beta": ",".join(betas)} if betas else {}
    for name, value in headers.items():
        if not (isinstance(value, str) and (name + value).isascii() and (name + value).isprintable()):
            raise ConfigError(f"The header {name!r} must be one line of ASCII text.")
    return headers


def _checked_tools(given: Sequence[Mapping[str, Any]]) -> list[Block]:
    example = '[{"type": "web_search_20250305", "name": "web_search"}]'
    if not isinstance(given, list | tuple) or not all(isinstance(tool, Mapping) for tool in given):
        raise ConfigError(f"server_tools must be a list of the API's tool definitions, such as {example}.")
    tools: list[Block] = _as_json([dict(tool) for tool in given], "server_tools")
    for tool in tools:
        if "input_schema" in tool:
            raise ConfigError(f"The API does not run {tool.get('name')!r}. Give it to the agent, in tools=.")
        if "type" not in tool and (not isinstance(tool.get("name"), str) or len(tool) == 1):
            raise ConfigError(f"A server tool needs its type, as in {example}.")
    return tools


def _as_json(value: object, name: str) -> Any:
    """A copy, so that a later change to the user's own object changes no request."""
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{name} must be plain JSON: {error}.") from None
