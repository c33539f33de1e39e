"""One filter or transform on an edge, made from a user's function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agentq.context.base import ReadContext
from agentq.core.callables import Callback
from agentq.errors import ConfigError
from agentq.tools.tool import AnyTool, Tool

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
    which: object = None
    """What `on_tool_call` or `on_tool_result` was given."""


def callback(function: Any, role: str, value: str = "value", yields: bool = False) -> Callback:
    """It runs in the dispatcher, which has no time-out and may run it again, so it must not wait on anything."""
    if not callable(function):
        raise ConfigError(f"An edge needs a plain function, not {function!r}. Write `lambda {value}: ...`.")
    return Callback(function, f"An edge's {role}", value, plain=True, yields=yields)


def matcher(
    which: AnyTool | str | Callable[..., object] | None, noun: str
) -> tuple[str, Callable[[ReadContext, Any], object]]:
    if isinstance(which, Tool | str):
        name = which if isinstance(which, str) else which.name
        return f"{name} {noun}", lambda ctx, item: item.name == name
    return f"tool {noun}", (lambda ctx, item: True) if which is None else callback(which, "test", noun)
