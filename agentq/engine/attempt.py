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
from agentq.engine import relay
from agentq.engine.runtime import Runtime
from agentq.errors import ModelError, RunFailed
from agentq.llm.endpoints import Endpoint
from agentq.store import steps
from agentq.store.records import Claim, NewEvent, Progress
from agentq.store.requests import CallSite
from agentq.store.schema import Bill
from agentq.store.shelf import Shelf
from agentq.store.streaming import Piece, fits_a_piece

T = TypeVar("T")

# Events wait this long for a commit to ride on. Someone is waiting for a reply's first text, so it waits for less.
_LINGER = 0.05
_FIRST_TEXT_LINGER = 0.005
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
        self.admitted_to: Endpoint | None = None
        """The endpoint to which an earlier attempt has sent the present model call, in a Message Batch."""
        self.with_next_entry: list[NewEvent] = []
        """Events that say a call is recorded, and so must not be committed before it is."""
        self.call_site = CallSite(0, None, ())
        """That of the model call that is being made."""
        self.on_model_timeout: Callable[[], None] | None = None
        self.run_is_paused = False
        """As its last commit found it."""
        self.relayed_at = -math.inf
        self._began = time.monotonic()
        self._revoked = False
        self._progress = Progress()
        self._committing = threading.Lock()
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._closers: list[Callable[[], object]] = []
        self._flush_at = math.inf
        self._wake_at = 0.0
        self._bill_is_due = False
        self._declined: Progress | None = None
        """A piece that the relay could not commit. It is committed before anything else."""
        self._call_deadline = math.inf
        self._supervisor = threading.get_ident()

    @contextmanager
    def progress(self) -> Iterator[Progress]:
        """What the next commit will carry. Adding to it never waits for Redis."""
        with self._lock:
            self.check_wanted()
            yield self._progress
            if self._progress.events or self._progress.urgent:
                self._flush_within(_LINGER)

    def emit(self, type: str, record: dict[str, Any] | None = None, /, **data: Any) -> None:
        with self.progress() as progress:
            progress.events.append(NewEvent(type, data, record=record))

    def text(self, delta: str, first: bool, type: str = "text_delta") -> None:
        """More of a reply or of its reasoning, or with `first` the beginning."""
        with self._lock:
            self.check_wanted()
            events = self._progress.events
            if events and events[-1].type == type:
                events[-1].data["text"] += delta
            else:
                events.append(NewEvent(type, {"text": delta}))
                if not first:
                    self._relay()
            if first:
                self._flush_within(_FIRST_TEXT_LINGER)

    def save_open_bill(self, bill: Callable[[], Bill]) -> None:
        """Saves it soon, and again with each commit until the call's own bill takes its place."""
        with self._lock:
            self.check_wanted()
            self._progress.open_bill, self._bill_is_due = bill, True
            self._relay()

    def take_piece(self) -> Piece | None:
        """The text and the open bill that wait for the relay, unless there is more, which needs a commit of its own."""
        if not self._committing.acquire(blocking=False):
            self._relay()
            return None
        with self._lock:
            waiting = self._progress
            bill = waiting.open_bill if self._bill_is_due else None
            if waiting.urgent or len(waiting.events) > 1 or not all(map(fits_a_piece, waiting.events)):
                self._flush_within(_LINGER)
            elif waiting.events or bill:
                taken = Progress(waiting.number, waiting.events, open_bill=bill)
                waiting.number, waiting.events, self._bill_is_due = waiting.number + 1, [], False
                run = self.claim.run
                return Piece(run.id, self.claim.step, self.committer.token, taken, run.ancestors or run.parent or "")
        self._committing.release()
        return None

    def settle(self, piece: Piece, committed: bool) -> None:
        if committed:
            self.relayed_at = time.monotonic()
        else:
            with self._lock:
                self._declined, self._progress.urgent = piece.progress, True
                self._flush_within(0)
        self._committing.release()

    def on_abandon(self, close: Callable[[], object]) -> None:
        with self._lock:
            self._closers.append(close)
            if self.abandoned:
                close()

    def commit(self, transition: Callable[[Progress], T | None]) -> T:
        """Raises `Abandoned` if the step now belongs to another attempt, or its run has ended."""
        with self._committing:
            self.check_wanted()
            if declined := self._declined:
                self._declined = None
                self._send(self.committer.record, declined)
            with self._lock:
                self.check_wanted()
                progress, self._bill_is_due = self._progress, False
                self._progress = Progress(progress.number + 1, open_bill=progress.open_bill)
            return self._send(transition, progress)

    def check_wanted(self) -> None:
        """Raises `Abandoned` in code that has been left behind."""
        if self.abandoned and threading.get_ident() != self._supervisor:
            raise Abandoned

    @property
    def is_fresh(self) -> bool:
        """Whether its claim was read only a moment ago."""
        return time.monotonic() < self._began + _LINGER

    def heard_of_no_pause(self, endpoint: str) -> bool:
        """Whether the claim, a moment ago, found that the endpoint is not backing off."""
        return endpoint == self.claim.run.endpoint_key and not self.claim.paused and self.is_fresh

    def save_history(self) -> None:
        if self._progress.history:
            self.commit(self.committer.record)
        else:
            with self._committing:  # A commit in flight may hold the newest entry.
                pass

    def revoke(self) -> None:
        with self._lock:
            self._revoked = True
            self._changed.notify()

    @contextmanager
    def model_deadline(self, seconds: float) -> Iterator[None]:
        with self._lock:
            self._call_deadline = time.monotonic() + seconds
            self._wake_by(self._call_deadline)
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
            with self._lock:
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

    def _send(self, transition: Callable[[Progress], T | None], progress: Progress) -> T:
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
        self.run_is_paused = answer == "paused"
        return answer

    def _relay(self) -> None:
        if self.claim.run.echo:
            # A commit calls the `on_event` hooks, and one that is slow must not delay other runs' text.
            with self._lock:
                self._flush_within(relay.PERIOD)
        else:
            self.runtime.relay.add(self)

    def _flush_within(self, seconds: float) -> None:
        self._flush_at = min(self._flush_at, time.monotonic() + seconds)
        self._wake_by(self._flush_at)

    def _wake_by(self, moment: float) -> None:
        if moment < self._wake_at:
            self._wake_at = moment
            self._changed.notify()

    def _wait(self, outcome: Future[Any]) -> None:
        limit = (self.claim.step.timeout or math.inf) / 1000
        deadline = time.monotonic() + limit
        # In a prefork child no keeper runs to tell it that its step was cancelled.
        check_at = time.monotonic() + _CHECK_SECONDS if self.runtime.in_child_process else math.inf
        while True:
            with self._lock:
                self._wake_at = min(deadline, self._call_deadline, check_at, self._flush_at)
                if not outcome.done() and not self._revoked:
                    self._changed.wait(min(self._wake_at - time.monotonic(), threading.TIMEOUT_MAX))
                if outcome.done():
                    return
                now = time.monotonic()
                if flush := now >= self._flush_at:
                    self._flush_at = math.inf
                    flush = bool(self._progress.events or self._progress.urgent or self._bill_is_due)
            if self._revoked:
                raise Abandoned
            if now >= deadline:
                raise timed_out(limit)
            if now >= self._call_deadline:
                if report := self.on_model_timeout:
                    report()
                seconds = self.store.settings.model_timeout_seconds
                raise ModelError(f"The model did not finish its reply in {seconds:g} s.", transient=True)
            if flush or now >= check_at:
                self.commit(self.committer.record)
                check_at = max(check_at, now + _CHECK_SECONDS)

    def _abandon(self, outcome: Future[Any]) -> None:
        with self._lock:
            self.abandoned = True
            if not outcome.done():
                threads.left_behind.add(outcome)
        for close in self._closers:
            with suppress(Exception):
                close()


def timed_out(seconds: float) -> RunFailed:
    return RunFailed(f"It did not finish within its time-out of {seconds:g} s.", "step_timeout")
