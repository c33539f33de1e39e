"""Long-term memory, shared by the runs of a tenant."""

from typing import Any, Protocol

from pydantic_core import to_jsonable_python

from agentq.context.engine import Engine
from agentq.core.codec import value_type
from agentq.core.loop import awaitable


class MemoryStore(Protocol):
    """Where memory is kept, if not in Redis. Values are JSON. The methods may be async."""

    def get(self, tenant: str | None, key: str) -> Any: ...
    def set(self, tenant: str | None, key: str, value: Any) -> Any: ...
    def delete(self, tenant: str | None, key: str) -> Any: ...
    def keys(self, tenant: str | None) -> Any: ...


class Memory:
    """Each access is recorded, so a node that is entered again reads what it read before."""

    def __init__(self, engine: Engine) -> None:
        self._access = engine.access_memory

    def get(self, key: str, type: Any = Any) -> Any:
        """The value, as `type` if one is given, or None."""
        found = self._access("get", key)
        return None if found is None else value_type(type).from_json(found)

    def set(self, key: str, value: Any) -> None:
        self._access("set", key, to_jsonable_python(value))

    def delete(self, key: str) -> None:
        self._access("delete", key)

    def keys(self) -> list[str]:
        return list(self._access("keys"))

    aget = awaitable(get)
    aset = awaitable(set)
    adelete = awaitable(delete)
    akeys = awaitable(keys)
