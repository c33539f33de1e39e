"""One try at a step: runs users' code on a thread of its own, and commits what it has done."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from agentq.core import threads
from agentq.core.signals import Abandoned
from agentq.engine.runtime import Runtime
from agentq.errors import ModelError, RunFailed
from agentq.store import steps
from agentq.store.records import Claim, NewEvent, Progress
from agentq.store.shelf import Shelf

T = TypeVar("T")

# Events wait this long for a commit to ride on, and text deltas to be joined.
_LINGER = 0.05
_CHECK_SECONDS = 0.5


class Attempt:
    def __init__(self, runtime: Runtime, claim: Claim, token: str) -> None:
        self.runtime = runtime
        self.store = runtime.store
        self.claim = claim
        self.committer = steps.Committer(runtime.store, claim.run.id, claim.step.id, token, Shelf(claim.texts))
        self.abandoned = False
        self.announced = claim.step.resumed
        """Whether `node_started` has been emitted for this attempt."""
        self.tokens = 0
        self.with_next_entry: list[NewEvent] = []
        """Events that say a call is recorded, and so must not be committed before it is."""
        self._began = time.monotonic()
        self._revoked = False
        self._progress = Progress()
        self._committing = threading.Lock()
        self._changed = threading.Condition()
        self._closers: list[Callable[[], object]] = []
        self._flush_at: float | None = None
        self._call_deadline = math.inf
        self._supervisor = threading.get_ident()

    @contextmanager
    def progress(self) -> Iterator[Progress]:
        """What the next commit will carry. Adding to it never waits for Redis."""
        with self._changed:
            self._check_wanted()
            yield self._progress
            if self._flush_at is None and (self._progress.events or self._progress.urgent):
                self._flush_at = time.monotonic() + _LINGER
                self._changed.notify()

    def emit(self, type: str, /, **data: Any) -> None:
        with self.progress() as progress:
            progress.events.append(NewEvent(type, data))

    def text(self, delta: str) -> None:
        with self.progress() as progress:
            if progress.events and progress.events[-1].type == "text_delta":
                progress.events[-1].data["text"] += delta
            else:
                progress.events.append(NewEvent("text_delta", {"text": delta}))

    def on_abandon(self, close: Callable[[], object]) -> None:
        with self._changed:
            self._closers.append(close)
            if self.abandoned:
                close()

    def commit(self, transition: Callable[[Progress], T | None]) -> T:
        """Raises `Abandoned` if the step now belongs to another attempt, or its run has ended."""
        with self._committing:
            with self._changed:
                self._check_wanted()
                progress, self._progress = self._progress, Progress(self._progress.number + 1)
            try:
                answer = transition(progress)
            except Exception:
                self._progress.number = progress.number  # A gap in the numbers would read as a lost commit.
                # A node may catch the error and go on, and its later messages build on these.
                self._progress.history[:0], self._progress.bills[:0] = progress.history, progress.bills
                raise
            if not answer:
                self.revoke()
                raise Abandoned
            return answer

    def heard_of_no_pause(self, model: str) -> bool:
        """Whether the claim, a moment ago, found that the model is not backing off."""
        return model == self.claim.run.model and not self.claim.paused and time.monotonic() < self._began + _LINGER

    def save_history(self) -> None:
        if self._progress.history:
            self.commit(self.committer.record)
        else:
            with self._committing:  # A commit in flight may hold the newest entry.
                pass

    def revoke(self) -> None:
        with self._changed:
            self._revoked = True
            self._changed.notify()

    @contextmanager
    def model_deadline(self, seconds: float) -> Iterator[None]:
        with self._changed:
            self._call_deadline = time.monotonic() + seconds
            self._changed.notify()
        try:
            yield
        finally:
            self._call_deadline = math.inf

    def supervise(self, work: Callable[[], T]) -> T:
        """Waits for `work`, and leaves it behind at the deadline or when the step is taken away."""
        outcome: Future[T] = Future()

        def run() -> None:
            threads.overseer.set(self)
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)
            with self._changed:
                threads.left_behind.discard(outcome)
                self._changed.notify()

        self._flush_at = time.monotonic() + _LINGER
        threads.start(run)
        try:
            self._wait(outcome)
        except BaseException:
            self._abandon(outcome)
            raise
        return outcome.result()

    def _wait(self, outcome: Future[Any]) -> None:
        limit = (self.claim.step.timeout or math.inf) / 1000
        deadline = time.monotonic() + limit
        # In a prefork child no keeper runs to tell it that its step was cancelled.
        check_at = time.monotonic() + _CHECK_SECONDS if self.runtime.in_child_process else math.inf
        while True:
            with self._changed:
                wake_at = min(deadline, self._call_deadline, check_at, self._flush_at or math.inf)
                if not outcome.done() and not self._revoked:
                    self._changed.wait(min(wake_at - time.monotonic(), threading.TIMEOUT_MAX))
                if outcome.done():
                    return
                now = time.monotonic()
                if flush := self._flush_at is not None and now >= self._flush_at:
                    self._flush_at, flush = None, bool(self._progress.events or self._progress.urgent)
            if self._revoked:
                raise Abandoned
            if now >= deadline:
                raise timed_out(limit)
            if now >= self._call_deadline:
                seconds = self.store.settings.model_timeout_seconds
                raise ModelError(f"The model did not finish its reply in {seconds:g} s.", transient=True)
            if flush or now >= check_at:
                self.commit(self.committer.record)
                check_at = max(check_at, now + _CHECK_SECONDS)

    def _abandon(self, outcome: Future[Any]) -> None:
        with self._changed:
            self.abandoned = True
            if not outcome.done():
                threads.left_behind.add(outcome)
        for close in self._closers:
            with suppress(Exception):
                close()

    def _check_wanted(self) -> None:
        if self.abandoned and threading.get_ident() != self._supervisor:
            raise Abandoned


def timed_out(seconds: float) -> RunFailed:
    return RunFailed(f"It did not finish within its time-out of {seconds:g} s.", "step_timeout")
