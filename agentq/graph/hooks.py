"""Code that runs before and after a run, node, subgraph, model call or tool call."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from agentq.context.base import ReadContext
from agentq.core.callables import Callback
from agentq.errors import ConfigError, choices
from agentq.events import Event
from agentq.llm.messages import Reply, ToolCall, ToolResult
from agentq.llm.model import ModelRequest
from agentq.store.schema import Status
from agentq.tools.context import ToolContext

T = TypeVar("T")


class Hooks:
    """Code that runs around a run's parts. Subclass it, override what you need, and pass an instance as `hooks=`.

    A hook may be `def` or `async def`. A `before_` or `after_` hook that returns something other than None replaces
    the value. An `on_..._error` hook that does so supplies the result, and the run goes on. A hook fires again for
    work that is done again, as after a crash.

        class Guard(Hooks):
            def before_tool(self, ctx, call):
                if call.name == "payroll" and ctx.metadata.get("role") != "admin":
                    raise ToolError("Only an admin may do that.")
    """

    def before_run(self, ctx: ReadContext, input: Any) -> Any:
        """Gets the run's input, and may return another. It runs in the dispatcher, so keep it quick."""

    def after_run(self, ctx: ReadContext, output: Any) -> Any:
        """Gets the run's output, and may return another. It runs in the dispatcher, so keep it quick."""

    def on_run_error(self, ctx: ReadContext, error: Exception) -> Any:
        """Gets an error that is about to fail the run, and may return an output instead."""

    def on_end(self, ctx: ReadContext, status: Status) -> Any:
        """Runs once the run has ended, however it did: `status` is succeeded, failed or cancelled. Free things here.

        It is a step of its own, so it runs after a cancel or a deadline too. It also runs for a run that never started,
        and for each end of a run that is retried. It can read the storage, the files and the secrets. If it raises, or
        its worker dies in it, it is called again. Raise `RunFailed` to give up at once. The run's status stands.
        """

    def before_subgraph(self, ctx: ReadContext, input: Any) -> Any:
        """Gets the input of the subgraph at `ctx.node`, and may return another."""

    def after_subgraph(self, ctx: ReadContext, output: Any) -> Any:
        """Gets the output of the subgraph at `ctx.node`, and may return another."""

    def on_subgraph_error(self, ctx: ReadContext, error: Exception) -> Any:
        """Gets an error from inside the subgraph at `ctx.node`, and may return an output for it."""

    def before_node(self, ctx: ReadContext, input: Any) -> Any:
        """Gets the input of the node at `ctx.node`, and may return another."""

    def after_node(self, ctx: ReadContext, output: Any) -> Any:
        """Gets the output of the node at `ctx.node`, and may return another."""

    def on_node_error(self, ctx: ReadContext, error: Exception) -> Any:
        """Gets a node's error once its retries have run out, and may return an output for it."""

    def before_model(self, ctx: ReadContext, request: ModelRequest) -> Any:
        """Gets each request to the model, and may return another, made with `dataclasses.replace`."""

    def after_model(self, ctx: ReadContext, reply: Reply) -> Any:
        """Gets each reply of the model, and may return another, or text."""

    def on_model_error(self, ctx: ReadContext, error: Exception) -> Any:
        """Gets a model call's error once its retries have run out, and may return a `Reply` or text."""

    def before_tool(self, ctx: ToolContext, call: ToolCall) -> Any:
        """Gets a call before it is validated or approved. Return one with other arguments, or raise `ToolError`."""

    def after_tool(self, ctx: ToolContext, result: ToolResult) -> Any:
        """Gets each result, errors too, and may return another, or any value that a tool could."""

    def on_tool_error(self, ctx: ToolContext, error: Exception) -> Any:
        """Gets a call's error once its retries have run out, and may return a value as if the tool had."""

    def on_event(self, event: Event) -> Any:
        """Gets each event that a worker commits, on that worker. `run.events()` is the complete, ordered stream."""


_POINTS = [name for name in vars(Hooks) if not name.startswith("_")]
# At the other points, a replacement is validated as the value that it replaces is.
_REPLACEMENTS: dict[str, tuple[type, ...]] = {
    "before_model": (ModelRequest,),
    "after_model": (Reply, str),
    "on_model_error": (Reply, str),
    "before_tool": (ToolCall,),
}


class HookChain:
    """An agent's hooks, applied in the order given."""

    def __init__(self, hooks: Iterable[Hooks]) -> None:
        listed = [_checked(hook) for hook in hooks]
        self.at = {point: [_callback(hook, point) for hook in listed if _overrides(hook, point)] for point in _POINTS}

    def apply(self, point: str, ctx: object, value: T, convert: Callable[[T, Any], T] = lambda old, new: new) -> T:
        for hook in self.at[point]:
            if (replacement := hook(ctx, value)) is not None:
                value = convert(value, replacement)
        return value

    def rescue(self, point: str, ctx: object, error: Exception) -> Any:
        """The first result that a hook supplies, or None."""
        supplied = (hook(ctx, error) for hook in self.at[point])
        return next((value for value in supplied if value is not None), None)


def _overrides(hook: Hooks, point: str) -> bool:
    return getattr(getattr(hook, point), "__func__", None) is not getattr(Hooks, point)


def _callback(hook: Hooks, point: str) -> Callable[..., Any]:
    method, what = getattr(hook, point), f"{type(hook).__name__}.{point}"
    *_, value = inspect.signature(getattr(Hooks, point)).parameters
    if point == "on_event":
        return partial(Callback(method, what, value, context="never"), None)
    callback = Callback(method, what, value, context="required")
    return partial(_replacement, callback, what, _REPLACEMENTS[point]) if point in _REPLACEMENTS else callback


def _replacement(callback: Callback, what: str, kinds: tuple[type, ...], ctx: object, value: object) -> object:
    if (returned := callback(ctx, value)) is None or isinstance(returned, kinds):
        return returned
    wanted = " or ".join(kind.__name__ for kind in kinds)
    raise ConfigError(f"{what} returned a {type(returned).__name__}. Return a {wanted}, or None, or raise an error.")


def _checked(hook: Hooks) -> Hooks:
    if not isinstance(hook, Hooks):
        raise ConfigError(f"{hook!r} is not a hook. Pass an instance of a subclass of agentq.Hooks.")
    for name in dir(hook):
        if name.startswith(("before_", "after_", "on_")) and name not in _POINTS and callable(getattr(hook, name)):
            raise ConfigError(f"{type(hook).__name__}.{name} would never be called. {choices(name, _POINTS)}")
    return hook
