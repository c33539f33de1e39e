"""How `invoke` and `stream` follow a run of this process. Defining an agent imports this, and needs no Redis."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Generic

from typing_extensions import TypeVar

from agentq.errors import ConfigError, RunWaiting
from agentq.events import Event

if TYPE_CHECKING:
    from agentq.client.run import AsyncRun, Run

Out = TypeVar("Out", default=Any)


def result(run: Run[Out], timeout: float | None) -> Out:
    try:
        with _cancelled_if_left(run):
            for event in run.events(timeout=timeout):
                _raise_if_waiting(run, event)
    finally:
        _await_end_hooks(run)
    return run.result()


async def aresult(run: Run[Out], timeout: float | None) -> Out:
    from agentq.client.run import AsyncRun

    try:
        with _cancelled_if_left(run):
            async for event in AsyncRun(run).events(timeout=timeout):
                _raise_if_waiting(run, event)
    finally:
        await asyncio.to_thread(_await_end_hooks, run)
    return await AsyncRun(run).result()


class Stream(Generic[Out]):
    """The events of the run `run`, as they come. After the last one, iterating raises `RunFailed` if the run failed."""

    def __init__(self, run: Run[Out], timeout: float | None, children: bool = False) -> None:
        self.run = run
        self._timeout = timeout
        self._children = children

    def __iter__(self) -> Iterator[Event]:
        yield from self.run.events(timeout=self._timeout, children=self._children)
        _await_end_hooks(self.run)
        self.run.result()  # A failure is raised, so that a loop over the events cannot miss it.


class AsyncStream(Generic[Out]):
    """`Stream`, for `async for`. Await it to start the run without reading an event."""

    def __init__(self, submit: Callable[[], Run[Out]], timeout: float | None, children: bool) -> None:
        self._submit = submit
        self._timeout = timeout
        self._children = children
        self._run: AsyncRun[Out] | None = None

    @property
    def run(self) -> AsyncRun[Out]:
        """The run, to answer it or to get its result."""
        if self._run is None:
            raise ConfigError("The run has not started. Iterate first, or write `stream = await agent.astream(...)`.")
        return self._run

    def __await__(self) -> Generator[Any, None, AsyncStream[Out]]:
        return self._start().__await__()

    async def __aiter__(self) -> AsyncIterator[Event]:
        await self
        async for event in self.run.events(timeout=self._timeout, children=self._children):
            yield event
        await asyncio.to_thread(_await_end_hooks, self.run._sync)
        await self.run.result()

    async def _start(self) -> AsyncStream[Out]:
        from agentq.client.run import AsyncRun

        self._run = self._run or AsyncRun(await asyncio.to_thread(self._submit))
        return self


@contextmanager
def _cancelled_if_left(run: Run[Any]) -> Iterator[None]:
    """After a time-out or a Ctrl-C nobody has the run's handle, so it must not go on spending."""
    try:
        yield
    except RunWaiting:
        raise
    except BaseException as error:
        run.cancel()
        if isinstance(error, TimeoutError):
            raise TimeoutError(f"The run {run.id} did not end in time, and was cancelled.") from None
        raise


def _await_end_hooks(run: Run[Any]) -> None:
    """A script may exit as soon as it has the result, and they would then never run."""
    from agentq.store import end_hooks

    end_hooks.wait(run._store, [run.id])


def _raise_if_waiting(run: Run[Any], event: Event) -> None:
    if event.type == "asked":
        raise RunWaiting(
            f"The run waits for a person ({event.kind}: {event.name}). This error's `run` can answer it.", run
        )
    if event.type != "step_waiting":
        return
    if event.code == "misfit":  # No other code will ever come to this process.
        raise ConfigError(f"The run cannot go on, since it is {event.reason}")
    if event.code == "budget" and any(budget._is_spent for budget in run.info().budgets):
        raise RunWaiting("The run has spent its budget. This error's `run` can top it up.", run)
