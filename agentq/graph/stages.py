"""One filter or transform on an edge, made from a user's function."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from agentq.context.base import ReadContext
from agentq.errors import ConfigError
from agentq.tools.tool import AnyTool, Tool

T = TypeVar("T")

REFUSED: Any = object()


@dataclass(frozen=True)
class Stage:
    apply: Callable[[ReadContext, Any], Any]
    """Gives the next value, or `REFUSED`."""
    label: str
    filters: bool
    gives: Any = None
    """The type of the next value: None if it stays as it was, `Any` if it is not known."""
    needs: Any = None
    """The type that a value must have to pass, if there is one."""


def takes_context(function: Callable[..., Any]) -> bool:
    """Whether the function needs two arguments, the first being the context."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some built-ins, such as `str`, have no signature.
        return False
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return sum(item.default is item.empty and item.kind in positional for item in parameters) >= 2


def _plain(function: Callable[..., T]) -> Callable[..., T]:
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise ConfigError(f"An edge needs a plain function, not {function!r}. Do slow or async work in a node.")
    return function


def with_context(function: Callable[..., T]) -> Callable[[ReadContext, Any], T]:
    return function if takes_context(_plain(function)) else lambda ctx, value: function(value)


def matcher(which: AnyTool | str | Callable[[Any], object] | None, noun: str) -> tuple[str, Callable[[Any], object]]:
    if isinstance(which, Tool | str):
        name = which if isinstance(which, str) else which.name
        return f"{name} {noun}", lambda item: item.name == name
    return f"tool {noun}", (lambda item: True) if which is None else _plain(which)
