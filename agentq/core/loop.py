"""The process's one event loop, on which async nodes, tools and hooks run."""

import asyncio
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextvars import ContextVar
from queue import SimpleQueue
from typing import Any, Concatenate, ParamSpec, TypeVar

T = TypeVar("T")
S = TypeVar("S")
P = ParamSpec("P")

_loops: dict[int, asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()
_errands: ContextVar[SimpleQueue[Callable[[], None] | None]] = ContextVar("errands")

# The running step sets this, so that its coroutines are cancelled when it is abandoned.
on_abandon: ContextVar[Callable[[Callable[[], object]], None]] = ContextVar("on_abandon")


def shared_loop() -> asyncio.AbstractEventLoop:
    with _starting:
        if os.getpid() not in _loops:  # A forked child inherits the loop but not its thread.
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="agentq-loop", daemon=True).start()
        return _loops[os.getpid()]


def on_shared_loop() -> bool:
    try:
        return asyncio.get_running_loop() is _loops.get(os.getpid())
    except RuntimeError:
        return False


def resolve(value: T | Awaitable[T]) -> T:
    """The value, awaited on the shared loop if need be. Meanwhile this thread runs what the coroutine offloads."""
    if not inspect.isawaitable(value):
        return value
    errands: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
    outcome: Future[T] = Future()

    async def main() -> None:
        _errands.set(errands)
        try:
            outcome.set_result(await value)
        except BaseException as error:  # SystemExit would otherwise stop the loop for every step.
            outcome.set_exception(error)

    task = asyncio.run_coroutine_threadsafe(main(), shared_loop())
    task.add_done_callback(lambda _: errands.put(None))
    if register := on_abandon.get(None):
        register(task.cancel)
    while errand := errands.get():
        errand()
    if task.cancelled():
        raise asyncio.CancelledError
    return outcome.result()


async def offload(function: Callable[[], T]) -> T:
    """Runs a blocking call on the step's own thread. Calls run one at a time, which keeps the journal in order."""
    outcome: Future[T] = Future()

    def errand() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(function())
            except BaseException as error:
                outcome.set_exception(error)

    _errands.get().put(errand)
    return await asyncio.wrap_future(outcome)


def awaitable(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    """The async form of a blocking context method."""

    async def twin(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await offload(lambda: method(self, *args, **kwargs))

    twin.__doc__ = f"`{method.__name__}`, for async code."
    return twin
