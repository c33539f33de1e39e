"""Lets a node call a user's function, which may be `def` or `async def`."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, get_type_hints

from agentq import ConfigError, ReadContext

F = TypeVar("F", bound=Callable[..., Any])


def then(ctx: ReadContext, result: Any, finish: Callable[[Any], Any]) -> Any:
    """Gives `finish(result)`. If the result must be awaited first, so must this, and the engine does."""
    if not inspect.isawaitable(result):
        return finish(result)
    _ = ctx.history  # Loaded here, so that reading it later does not block the loop.

    async def later() -> Any:
        return finish(await result)

    return later()


def stands_for(function: Callable[..., Any]) -> Callable[[F], F]:
    """Marks a node as the wrapper of `function`, so that a change to that function's file counts as a deploy."""

    def mark(node: F) -> F:
        vars(node).update(__signature__=inspect.signature(node), __wrapped__=function)
        return node

    return mark


def parameters(function: Callable[..., Any]) -> list[str]:
    """The names of the arguments that the function needs."""
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    found = inspect.signature(function).parameters.values()
    return [item.name for item in found if item.default is item.empty and item.kind in positional]


def check_takes(function: Any, what: str, *names: str) -> None:
    try:
        inspect.signature(function).bind(*names)
    except (TypeError, ValueError):
        raise ConfigError(f"{what} must be a function of ({', '.join(names)}), and {function!r} is not.") from None


def check_plain(function: Any, what: str) -> None:
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise ConfigError(f"{what} must be a plain function, not {function!r}. Do slow or async work in a node.")


def annotation(function: Callable[..., Any], position: int | None) -> Any:
    """The type of a parameter, or with None of the result. None if it has none that can be found."""
    name = "return" if position is None else list(inspect.signature(function).parameters)[position]
    try:
        return get_type_hints(function, include_extras=True).get(name)
    except (NameError, TypeError):
        return None
