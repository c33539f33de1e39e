"""Typed values that last for one run."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar, overload

from agentq.context.scope import load
from agentq.core.codec import Stored, value_type
from agentq.errors import ConfigError, Unstorable

T = TypeVar("T")


class StorageKey(Generic[T]):
    """Names a value in `ctx.storage`, and gives its type: `CART = StorageKey("cart", list[Item])`."""

    @overload
    def __init__(self, name: str, type: type[T]) -> None: ...
    @overload
    def __init__(self: "StorageKey[Any]", name: str, type: Any) -> None: ...
    def __init__(self, name: str, type: Any) -> None:
        self.name = name
        self._type = value_type(type)


class ReadStorage:
    """The run's stored values. Each read gives a new copy, so a change to one counts only once it is `set`."""

    def __init__(self, values: dict[str, Stored], fetch: Callable[[Stored], Stored]) -> None:
        self._values = values
        self._fetch = fetch

    def contains(self, key: StorageKey[Any]) -> bool:
        """Whether a value is stored under the key."""
        return _name(key) in self._values

    def get(self, key: StorageKey[T]) -> T | None:
        """The value, or None if there is none."""
        return self.get_value(key) if self.contains(key) else None

    def get_value(self, key: StorageKey[T]) -> T:
        """The value. Raises `KeyError` if there is none."""
        if not self.contains(key):
            raise KeyError(f"Nothing is stored under {key.name!r}. Set it in an earlier node, or use get().")
        value: T = load(key._type, self._fetch(self._values[key.name]), f"the stored {key.name!r}")
        return value


class Storage(ReadStorage):
    """Writes commit with the node, or not at all."""

    def set(self, key: StorageKey[T], value: T) -> None:
        """Stores the value as it is now. Raises `ValueError` if it does not fit the key's type, or cannot be stored."""
        name = _name(key)
        try:
            self._values[name] = key._type.store(value)
        except Unstorable as error:
            raise Unstorable(f"The value for {name!r} cannot be stored: {error}", error.field) from None

    def remove(self, key: StorageKey[Any]) -> None:
        """Does nothing if there is no value."""
        self._values.pop(_name(key), None)


def _name(key: StorageKey[Any]) -> str:
    if not isinstance(key, StorageKey):
        raise ConfigError(f"{key!r} is not a storage key. Make one with StorageKey({key!r}, Type).")
    return key.name
