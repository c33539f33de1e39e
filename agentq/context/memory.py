"""Long-term memory, shared by the runs of a tenant."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from pydantic_core import to_jsonable_python

from agentq.loop import awaitable, resolve
from agentq.values import Json, value_type

if TYPE_CHECKING:
    from agentq.engine.journal import Journal

T = TypeVar("T")


class MemoryStore(Protocol):
    """Where memory is kept, if not in Redis. Values are JSON. The methods may be async."""

    def get(self, tenant: str | None, key: str) -> Any: ...
    def set(self, tenant: str | None, key: str, value: Any) -> Any: ...
    def delete(self, tenant: str | None, key: str) -> Any: ...
    def keys(self, tenant: str | None) -> Any: ...


class Memory:
    """Each access is recorded, so a node that is entered again reads what it read before."""

    def __init__(self, journal: Journal, store: MemoryStore, tenant: str | None) -> None:
        self._journal = journal
        self._store = store
        self._tenant = tenant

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

    def _access(self, method: str, *arguments: Json) -> Json:
        def access() -> Json:
            result = resolve(getattr(self._store, method)(self._tenant, *arguments))
            return {"json": result if method in ("get", "keys") else None}

        return self._journal.remember(f"memory.{method}", arguments[:1], access)["json"]
