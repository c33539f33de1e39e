"""Requests as `MessagesServer` keeps them for a test to read."""

from typing import Any

from agentq.testing import api_rules
from agentq.testing.api_rules import Json


def of(request: Json) -> Json:
    return request | {"system": _System(request["system"])} if isinstance(request.get("system"), list) else request


class _System(list[Json]):
    """Version 0.1 sent the system prompt as text, and tests read it so. A cache mark needs a list of blocks.

    As a plain list, it would let `assert secret not in request["system"]` pass whatever was sent.
    """

    def __contains__(self, item: object) -> bool:
        return item in str(self) if isinstance(item, str) else super().__contains__(item)

    def __eq__(self, other: object) -> bool:
        return other == str(self) if isinstance(other, str) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __str__(self) -> str:
        return api_rules.system_text({"system": self}) or ""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(str(self), name)
