"""Long-term memory, shared by the runs of a tenant."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeVar, overload

from pydantic_core import from_json
from typing_extensions import TypeForm

from agentq.context.engine import Engine
from agentq.core.codec import Stored, encode, value_type
from agentq.core.loop import awaitable, offload
from agentq.core.values import changes, instances, snapshots
from agentq.errors import Unstorable

T = TypeVar("T")

_WRAPPED = "agentq:stored"
"""The one key of a memory whose JSON does not say all. Any other memory is its JSON alone."""


class MemoryStore(Protocol):
    """Where memory is kept, if not in Redis. Values are JSON. The methods may be async."""

    def get(self, tenant: str | None, key: str, /) -> Any:
        """The value that was set, or None."""

    def set(self, tenant: str | None, key: str, value: Any, /) -> Any:
        """Keeps the value in place of any earlier one."""

    def delete(self, tenant: str | None, key: str, /) -> Any:
        """Removes the value, if there is one."""

    def keys(self, tenant: str | None, /) -> Any:
        """Any iterable of the tenant's keys."""


class Memory:
    """Each access is recorded, so a node that is entered again reads what it read before."""

    def __init__(self, engine: Engine) -> None:
        self._access = engine.access_memory

    @overload
    def get(self, key: str, type: TypeForm[T]) -> T | None: ...
    @overload
    def get(self, key: str, type: Any = ...) -> Any: ...
    def get(self, key: str, type: Any = Any) -> Any:
        """The value as `type`, or as plain JSON without one. None if there is no value.

        Raises pydantic's `ValidationError` if the value does not fit the type.
        """
        if (found := self._access("get", key)) is None:
            return None
        return value_type(type).load(found[_WRAPPED] if _is_wrapped(found) else Stored(json=found))

    def set(self, key: str, value: Any) -> None:
        """Takes effect at once, for every run of the tenant. Raises `ValueError` if the value cannot be stored."""
        try:
            data = from_json(encode(value))
        except Unstorable as error:
            raise Unstorable(f"The memory {key!r} cannot be stored: {error}", error.field) from None
        if _is_wrapped(data) or _changes_as_json(value):
            data = {_WRAPPED: Stored(json=data, given=snapshots.take(value))}
        self._access("set", key, data)

    def delete(self, key: str) -> None:
        """Removes the value, if there is one."""
        self._access("delete", key)

    def keys(self) -> list[str]:
        """The keys of all that the tenant's runs have stored."""
        return list(self._access("keys"))

    @overload
    async def aget(self, key: str, type: TypeForm[T]) -> T | None: ...
    @overload
    async def aget(self, key: str, type: Any = ...) -> Any: ...
    async def aget(self, key: str, type: Any = Any) -> Any:
        """`get`, for async code."""
        return await offload(lambda: self.get(key, type))

    aset = awaitable(set)
    adelete = awaitable(delete)
    akeys = awaitable(keys)


def _is_wrapped(data: Any) -> bool:
    return isinstance(data, dict) and data.keys() == {_WRAPPED}


def _changes_as_json(value: Any) -> bool:
    """Whether a reader who names the value's own classes would still get another value."""
    if isinstance(value, Mapping):
        return any(isinstance(key, tuple) or _changes_as_json(item) for key, item in value.items())
    if isinstance(value, snapshots.SEQUENCES):
        return any(map(_changes_as_json, value))
    if not instances.is_instance(value):
        return isinstance(value, snapshots.SECRETS)
    try:
        loaded = value_type(type(value)).adapter.validate_json(encode(value))
        return bool(changes.Comparison(value, loaded).changes)
    except Exception:
        return True
