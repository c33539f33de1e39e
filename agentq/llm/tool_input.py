"""Reads the JSON that a model wrote as a tool call's input."""

import json
from typing import Any

from pydantic_core import from_json

from agentq.core import limits
from agentq.llm.messages import ToolCall

# A call keeps such input as its only argument. It is then valid to send back, and shows the model what it wrote.
_UNREADABLE = "INVALID_JSON"


def read_arguments(text: str) -> dict[str, Any]:
    try:
        return _parse(text)
    except ValueError:
        return {_UNREADABLE: text}


def unreadable_input(call: ToolCall) -> str | None:
    """What to tell the model, if the call must not run because its input could not be read."""
    if len(call.arguments) != 1 or not isinstance(text := call.arguments.get(_UNREADABLE), str):
        return None
    problem = "its input is not valid JSON"
    try:
        _parse(text)
    except ValueError as error:
        problem += f" for a tool ({error})"
    return f"The call was not run: {problem}. Call the tool again, with its arguments as one JSON object."


def _parse(text: str) -> dict[str, Any]:
    # Some servers write nothing, or null, for a call with no arguments.
    if (arguments := from_json(text.strip() or "null", allow_inf_nan=False)) is None:
        return {}
    if not isinstance(arguments, dict):
        raise ValueError("it is not an object")
    limits.check_depth(arguments, "it")
    json.dumps(arguments, allow_nan=False)  # 1e999 is read as infinity, which would be stored as null.
    return arguments
