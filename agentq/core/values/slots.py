"""What a type declares for each place inside a value, and which loaded class a stored name means there."""

import types
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin
from weakref import WeakValueDictionary

from typing_extensions import ReadOnly, is_typeddict

from agentq.core.values import instances

_loaded: WeakValueDictionary[str, type] = WeakValueDictionary()


@dataclass(frozen=True)
class Slot:
    """One place in a value. It has several annotations where several members of a union lead to it."""

    annotations: tuple[Any, ...]

    @cached_property
    def members(self) -> list[Any]:
        return [member for annotation in self.annotations for member in _flattened(annotation)]

    @property
    def is_open(self) -> bool:
        return Any in self.members

    def declares(self, kind: type) -> bool:
        """Whether a member other than `Any` takes values of this class."""
        return any(_takes(member, kind) for member in self.members)

    def admits(self, value: Any) -> bool:
        if self.is_open or self.declares(type(value)):
            return True
        return any(type(choice) is type(value) and choice == value for choice in self._literals())

    def names_choices(self) -> bool:
        return any(get_origin(member) is Literal for member in self.members)

    def inside(self, kind: type, step: Any) -> "Slot":
        """The place of a field, of the item at an index, or of the value under a key, in a value of this class."""
        if (fields := instances.fields(kind)) is not None:
            return Slot((fields.get(step, Any),))
        found = [_inner(member, step) for member in self.members if _takes(member, kind)]
        return Slot(tuple(found)) if found and not self.is_open else ANY

    def of_keys(self, kind: type) -> "Slot":
        found = [(get_args(member) or [Any])[0] for member in self.members if _takes(member, kind)]
        return Slot(tuple(found)) if found and not self.is_open else ANY

    def find(self, name: str) -> type | None:
        """The class of this name among those that are loaded, the declared ones first. Nothing is imported."""
        declared = [kind for member in self.members if isinstance(kind := get_origin(member) or member, type)]
        declared = [kind for kind in declared if kind is not Any] + list(map(type, self._literals()))
        for kind in declared:
            if _is_named(kind, name):
                return kind
        if (known := _loaded.get(name)) and (self.is_open or self.declares(known)):
            return known
        for kind in _descendants([object] if self.is_open else declared):
            if _is_named(kind, name):
                return _loaded.setdefault(name, kind) if self.is_open else kind
        return known

    def _literals(self) -> list[Any]:
        return [choice for member in self.members if get_origin(member) is Literal for choice in get_args(member)]


ANY = Slot((Any,))


def name_of(kind: type) -> str:
    """The name under which `Slot.find` gives this class."""
    name = f"{kind.__module__}:{kind.__qualname__}"
    _loaded[name] = kind  # A function may have made several classes of one name.
    return name


def _is_named(kind: type, name: str) -> bool:
    module, _, own = name.partition(":")
    # What one process runs as a script, another imports.
    return kind.__qualname__ == own and (kind.__module__ == module or "__main__" in (kind.__module__, module))


def _descendants(kinds: Iterable[type]) -> Iterator[type]:
    waiting, seen = list(kinds), set[int]()
    while waiting:
        if id(kind := waiting.pop()) not in seen:
            seen.add(id(kind))
            yield kind
            waiting += type.__subclasses__(kind)


def _flattened(annotation: Any) -> Iterator[Any]:
    origin = get_origin(annotation)
    if origin in (Union, types.UnionType):
        for member in get_args(annotation):
            yield from _flattened(member)
    elif origin in (Annotated, Required, NotRequired, ReadOnly):
        yield from _flattened(get_args(annotation)[0])
    elif isinstance(origin or annotation, type) or origin is Literal:
        yield Any if annotation is object else annotation
    elif meant := getattr(annotation, "__supertype__", None) or getattr(annotation, "__value__", None):
        yield from _flattened(meant)  # A `NewType`, or an alias.
    else:
        yield type(None) if annotation is None else Any


def _takes(member: Any, kind: type) -> bool:
    declared = get_origin(member) or member
    if is_typeddict(declared):
        return kind is dict
    if declared is Any or declared is Literal:
        return False
    return getattr(declared, "_is_protocol", False) or issubclass(kind, declared)


def _inner(container: Any, step: Any) -> Any:
    declared, arguments = get_origin(container) or container, get_args(container)
    if is_typeddict(declared):
        return instances.hints(declared).get(step, Any)
    if issubclass(declared, Mapping):
        return arguments[1] if len(arguments) == 2 else Any
    if issubclass(declared, tuple) and ... not in arguments:
        each = list(instances.hints(declared).values()) if hasattr(declared, "_fields") else arguments
        return each[step] if step < len(each) else Any
    return arguments[0] if arguments else Any
