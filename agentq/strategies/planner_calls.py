"""How the nodes of every kind of planner call a user's function, which may be `def` or `async def`."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from agentq import ReadContext
from agentq.core.callables import Callback

F = TypeVar("F", bound=Callable[..., Any])


def call(function: Callback, ctx: ReadContext, *values: Any) -> Any:
    if function.is_async:
        _ = ctx.history  # Loaded here, so that reading it later does not block the loop.
    return function(ctx, *values)


def stands_for(function: Callable[..., Any]) -> Callable[[F], F]:
    """Marks a node as the wrapper of `function`, so that a change to that function's file counts as a deploy."""

    def mark(node: F) -> F:
        vars(node).update(__signature__=inspect.signature(node), __wrapped__=function)
        return node

    return mark


def of_state(function: object, what: str) -> Callable[[Any], Any]:
    """A quick function of the state alone."""
    checked = Callback(function, what, "state", context="never", plain=True)
    return lambda state: checked(None, state)
