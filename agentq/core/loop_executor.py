"""The threads behind `asyncio.to_thread` and the loop's name look-ups.

asyncio has a few for the whole loop, so that many calls which hang would stop every later one. Here each has its own.
"""

import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, ParamSpec, TypeVar

from agentq.core import threads

T = TypeVar("T")
P = ParamSpec("P")

# As many as asyncio would give it.
_THREADS = min(32, (os.cpu_count() or 1) + 4)


class Crew:
    """The threads of one call of a tool, a node or a hook."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[_Job] = deque()
        self._size = 0
        self._unwanted: set[_Job] = set()

    def submit(self, work: Callable[[], T]) -> Future[T]:
        job = _Job(self, work)
        with self._lock:
            self._waiting.append(job)
            if self._size < _THREADS:
                threads.start(self._serve)
                self._size += 1
        return job

    def give_up_on(self, job: "_Job") -> None:
        with self._lock:
            if job.running():
                self._unwanted.add(job)
                threads.left_behind.add(self)

    def _serve(self) -> None:
        job = None
        while job := self._next(after=job):
            job.run()

    def _next(self, after: "_Job | None") -> "_Job | None":
        with self._lock:
            self._unwanted -= {after}
            if not self._unwanted:
                threads.left_behind.discard(self)
            if self._waiting:
                return self._waiting.popleft()
            self._size -= 1
            return None


class _Job(Future[Any]):
    def __init__(self, crew: Crew, work: Callable[[], object]) -> None:
        super().__init__()
        self._crew = crew
        self._work = work

    def run(self) -> None:
        if self.set_running_or_notify_cancel():
            try:
                self.set_result(self._work())
            except BaseException as error:
                self.set_exception(error)

    def cancel(self) -> bool:
        if not (cancelled := super().cancel()):
            self._crew.give_up_on(self)
        return cancelled


class CrewExecutor(ThreadPoolExecutor):
    """Hands work to the caller's crew. asyncio accepts only a `ThreadPoolExecutor`, whose own threads never start."""

    def __init__(self, current_crew: Callable[[], Crew]) -> None:
        super().__init__()
        self._current_crew = current_crew

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return self._current_crew().submit(partial(fn, *args, **kwargs))
