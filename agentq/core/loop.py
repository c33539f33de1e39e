"""The process's one event loop, on which async nodes, tools and hooks run."""

import asyncio
import inspect
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from contextvars import Context, ContextVar
from queue import SimpleQueue
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from agentq.core import threads, tidying
from agentq.core.loop_driver import LoopDriver
from agentq.core.loop_executor import Crew, CrewExecutor

T = TypeVar("T")
S = TypeVar("S")
P = ParamSpec("P")

patience = 10.0
"""For how many seconds code with no time-out may block the loop while other code waits. A worker sets it."""

_drivers: dict[int, LoopDriver] = {}
_starting = threading.Lock()
_calls: set["_Call[Any]"] = set()
_call: ContextVar["_Call[Any]"] = ContextVar("call")


class _Call(Generic[T]):
    """One awaitable of a user's, from the thread that waits for it."""

    def __init__(self, awaitable: Awaitable[T]) -> None:
        self.overseer = threads.overseer.get()
        self.errands: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.outcome: Future[T] = Future()
        self.crew: Crew | None = None
        self.has_ended = False
        self._awaitable = awaitable
        self._loop = shared_loop()
        self._task: asyncio.Task[None] | None = None

    def wait(self) -> T:
        self._loop.call_soon_threadsafe(self._begin)
        if self.overseer:
            self.overseer.on_abandon(self._cancel)
        while errand := self.errands.get():
            errand()
        if self.outcome.cancelled():
            raise asyncio.CancelledError
        return self.outcome.result()

    def give_up(self, error: BaseException) -> None:
        """Cancels it, and does not wait for it to end."""
        self._fail(error)
        self._cancel()

    def _cancel(self) -> None:
        """Once it has begun, the thread waits on, and so counts as left behind for as long as the coroutine runs."""
        if self.outcome.cancel():
            self.errands.put(None)
        else:
            self._loop.call_soon_threadsafe(lambda: self._task and self._task.cancel())

    def _begin(self) -> None:
        _call.set(self)
        if self.outcome.set_running_or_notify_cancel():
            self._task = self._loop.create_task(self._run())
            self._task.add_done_callback(self._end)
        else:
            self._end()

    async def _run(self) -> None:
        try:
            result = await tidying.tidier.awaiting(self._awaitable)
        except BaseException as error:  # SystemExit would otherwise stop the loop.
            self._fail(error)
        else:
            with suppress(InvalidStateError):
                self.outcome.set_result(result)
                self.errands.put(None)

    def _end(self, *unused: object) -> None:
        self._task, self.has_ended = None, True
        if not self.outcome.done():
            self._fail(asyncio.CancelledError())
        if inspect.iscoroutine(self._awaitable):
            self._awaitable.close()  # One that was cancelled before its first line would warn.

    def _fail(self, error: BaseException) -> None:
        with suppress(InvalidStateError):
            self.outcome.set_exception(error)
            self.errands.put(None)


def shared_loop() -> asyncio.AbstractEventLoop:
    with _starting:
        if os.getpid() not in _drivers:  # A forked child inherits the loop but not its thread.
            driver = _drivers[os.getpid()] = LoopDriver(_may_displace, _on_displaced)
            driver.loop.set_default_executor(CrewExecutor(_current_crew))
        return _drivers[os.getpid()].loop


def on_shared_loop() -> bool:
    try:
        return asyncio.get_running_loop() is _drivers[os.getpid()].loop
    except (RuntimeError, KeyError):
        return False


def has_outlived_its_call() -> bool:
    """Whether this is a task that an earlier call left on the loop, such as one that serves a queue for all calls."""
    return bool((call := _call.get(None)) and call.has_ended and on_shared_loop())


def is_lost() -> bool:
    """Whether the loop is blocked past a time-out, and cannot be moved to another thread. Only a restart helps."""
    driver = _drivers.get(os.getpid())
    if not driver or not (since := driver.lost_at):
        return False
    return time.monotonic() - since > patience and any(
        not call.overseer or call.overseer.abandoned for call in [*_calls]
    )


def resolve(value: T | Awaitable[T]) -> T:
    """The value, awaited on the shared loop if need be. Meanwhile this thread runs what the coroutine offloads."""
    if not inspect.isawaitable(value):
        return value
    call: _Call[T] = _Call(value)
    _calls.add(call)
    try:
        return call.wait()
    finally:
        _calls.discard(call)


async def offload(function: Callable[[], T]) -> T:
    """Runs a blocking call on the step's own thread. Calls run one at a time, which keeps the journal in order."""
    if (call := _call.get(None)) is None:  # A plain function runs a loop of its own, on that thread already.
        return function()
    if call.outcome.done():  # Its thread has moved on.
        raise asyncio.CancelledError
    outcome: Future[T] = Future()

    def errand() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(function())
            except BaseException as error:
                outcome.set_exception(error)

    call.errands.put(errand)
    return await asyncio.wrap_future(outcome)


def awaitable(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    """The async form of a blocking context method."""

    async def twin(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await offload(lambda: method(self, *args, **kwargs))

    twin.__doc__ = f"`{method.__name__}`, for async code."
    return twin


def _may_displace(context: Context, seconds: float) -> bool:
    call = context.get(_call)
    if call and call.overseer and (call.overseer.abandoned or not call.outcome.done()):
        return call.overseer.abandoned
    # A hook outside a step, or a task that has outlived the call that made it.
    return seconds > patience and bool(_calls - {call})


def _on_displaced(context: Context) -> None:
    if call := context.get(_call):
        advice = "Put blocking calls in a plain def, or in asyncio.to_thread."
        call.give_up(TimeoutError(f"It blocked the event loop for too long. {advice}"))


def _current_crew() -> Crew:
    if not (call := _call.get(None)):
        return Crew()
    call.crew = call.crew or Crew()
    return call.crew
