"""The thread in a worker's main process that notices when it no longer works, drains it, and sees that it exits."""

import atexit
import logging
import math
import os
import threading
import time
from contextlib import suppress
from weakref import WeakKeyDictionary

from celery import bootsteps
from celery.concurrency import solo
from celery.worker import WorkController
from celery.worker.request import Request

from agentq.celery.keeper import EXIT_TOO_MANY_STUCK, Keeper, kill_child
from agentq.celery.patches import worker_state
from agentq.celery.patches.backend import OWN_TASKS
from agentq.core import loop, telemetry, threads
from agentq.core.processes import starts
from agentq.core.processes.guardian import Guardian

log = logging.getLogger("agentq")

_THREADS_LEFT_BEHIND = 32
# A task that has no lease for this long hangs in an edge's condition or a hook, which have no deadline of their own.
_HUNG_LEASES = 6
# A thread of the worker's own may also wait out a socket's time-out.
_SOCKET_SECONDS = 10
# After an outage, Celery may wait this long before it tries to connect again.
_RECONNECT_SECONDS = 35
# `drain_seconds` may be an hour. A worker that has failed, or has no step left that can finish, waits at most this.
_SHORT_GRACE_SECONDS = 25
# How long a stopping worker waits for its tasks after the grace period, and then for its exit handlers.
_EXIT_SECONDS = 5
_HANDLER_SECONDS = 2


def silence_limit(lease_seconds: float) -> float:
    """For how many seconds a thread of the worker's own may show no sign of life."""
    return _HUNG_LEASES * lease_seconds + _SOCKET_SECONDS


class UpkeepStep(bootsteps.StartStopStep):  # type: ignore[misc]
    """Starts the keeper and the supervisor with any kind of worker."""

    requires = ("celery.worker.components:Pool",)

    def __init__(self, worker: WorkController, **options: object) -> None:
        super().__init__(worker, **options)
        # Set before the pool forks, so that its children have them.
        for runtime in worker.app.runtimes.values():
            runtime.worker, runtime.main_pid = worker.hostname, os.getpid()
            _ = runtime.listings, runtime.versions
        loop.patience = worker.app.settings.lease_seconds
        starts.watch()

    def start(self, worker: WorkController) -> None:
        keeper = Keeper(worker)
        keeper.start()
        if worker.app.supervised:
            Supervisor(worker, keeper).start()


class Supervisor:
    """It needs no Redis, so that the worker can stop during an outage too."""

    def __init__(self, worker: WorkController, keeper: Keeper) -> None:
        self._worker = worker
        self._keeper = keeper
        self._app = worker.app
        self._settings = worker.app.settings
        # Only a worker that is its process's program has one. Another, as in a test, must leave the process be.
        self._guardian: Guardian | None = getattr(worker, "guardian", None)
        self._consumed_at: float | None = None
        self._excused_until = 0.0
        self._unbegun_since: WeakKeyDictionary[Request, float] = WeakKeyDictionary()
        self._hung = 0
        # When it last had a task worth waiting for, and when one that is not ours.
        self._busy_at = time.monotonic()
        self._guests_at = 0.0

    def start(self) -> None:
        # The guardian watches from the first pulse on, and the very first step may keep the interpreter's lock.
        self._pulse()
        # The thread that takes messages also fires the timers, and only while it is connected.
        self._worker.timer.call_after(0, self._note_up)
        self._worker.timer.call_repeatedly(self._app.tick, self._note_consuming)
        threading.Thread(target=self._run, name="agentq-supervisor", daemon=True).start()

    def _note_up(self) -> None:
        """So that a worker which takes work has its heartbeat, and not only a tick or two later."""
        self._note_consuming()
        self._beat()

    def _note_consuming(self) -> None:
        self._consumed_at = time.monotonic()

    def _run(self) -> None:
        while True:
            slept_at = time.monotonic()
            time.sleep(self._app.tick)
            # Through an outage or a freeze nothing moves, and that says nothing of the worker's health.
            if self._keeper.away or time.monotonic() - slept_at > self._settings.lease_seconds:
                self._keeper.unleased_since.clear()
                self._unbegun_since.clear()
                self._excused_until = time.monotonic() + _RECONNECT_SECONDS
            for duty in (self._pulse, self._check, self._drain, self._beat):
                try:
                    duty()
                except Exception:
                    log.exception("The worker could not check on itself, and will try again.")

    def _pulse(self) -> None:
        if self._guardian:
            self._guardian.pulse(worker_state.pool_children(self._worker))

    def _beat(self) -> None:
        """The file appears once the worker takes messages, and stays fresh through an outage and an orderly drain."""
        is_up = self._keeper.has_swept and self._consumed_at and not worker_state.has_failed()
        if is_up and (file := self._settings.heartbeat_file):
            with suppress(OSError):
                file.touch()

    def _check(self) -> None:
        self._hung = self._hung_tasks()
        if worker_state.is_stopping() or self._worker.blueprint.state != bootsteps.RUN:
            return
        if problem := self._clog(self._hung + self._unbegun_tasks()) or self._stall():
            worker_state.fail(EXIT_TOO_MANY_STUCK)
            log.critical("%s The worker stops.", problem)

    def _hung_tasks(self) -> int:
        """Counts those that only a restart can end. One that has a process of its own is killed here."""
        now, limit = time.monotonic(), _HUNG_LEASES * self._settings.lease_seconds
        hung = 0
        for request in worker_state.active_requests():
            if request.task.name in OWN_TASKS:
                waited = now - self._keeper.unleased_since.setdefault(request, now)
                hung += waited > limit and not kill_child(request)
        return hung

    def _unbegun_tasks(self) -> int:
        """A pool has room and begins nothing when its children hang as they start, or between tasks."""
        if len(worker_state.active_requests()) >= self._worker.pool.num_processes:
            self._unbegun_since.clear()
        now, limit = time.monotonic(), silence_limit(self._settings.lease_seconds)
        return sum(now - self._unbegun_since.setdefault(item, now) > limit for item in worker_state.unbegun_requests())

    def _clog(self, hung: int) -> str | None:
        slots, left_behind = self._worker.pool.num_processes, len(threads.left_behind)
        if (hung and 2 * hung >= slots) or left_behind > max(slots, _THREADS_LEFT_BEHIND):
            return f"{hung + left_behind} threads are stuck in code that does not return."
        return "The event loop is stuck in code that does not return." if loop.is_lost() else None

    def _stall(self) -> str | None:
        if isinstance(self._worker.pool, solo.TaskPool) and worker_state.active_requests():
            self._note_consuming()  # That pool runs its task on the thread that takes messages.
        limit = silence_limit(self._settings.lease_seconds)
        # Before its first message, a worker may take as long as it likes to load what it needs.
        for job, done_at in {"takes messages": self._consumed_at or math.inf, **self._keeper.done_at}.items():
            if time.monotonic() - max(done_at, self._excused_until) > limit:
                return f"The thread that {job} has been stuck for {limit:g} s."
        return None

    def _drain(self) -> None:
        now, requests = time.monotonic(), worker_state.active_requests()
        if not worker_state.is_stopping() or len(requests) > self._hung:
            self._busy_at = now
        if not worker_state.is_stopping():
            return
        due = now + self._grace(bool(requests))
        self._keeper.hand_back_at = hand_back_at = min(self._keeper.hand_back_at or due, due)
        if now >= hand_back_at and self._keeper.away:
            # Nothing can be handed back, so the leases are left to run out.
            self._app.runtime.giving_up.set()
            self._app.runtime.revoke_all()
        # Tasks that are not ours get as long as they need, as in any Celery worker, unless this one has failed.
        if not worker_state.has_failed() and any(request.task.name not in OWN_TASKS for request in requests):
            self._guests_at = now
        grace_ends = max(min(hand_back_at, self._busy_at + _SHORT_GRACE_SECONDS), self._guests_at)
        if now >= self._waits_until(grace_ends, bool(requests)) + _EXIT_SECONDS:
            self._exit(requests)

    def _grace(self, has_tasks: bool) -> float:
        grace: float = 0 if worker_state.is_stopping_now() else self._settings.drain_seconds
        return min(grace, _SHORT_GRACE_SECONDS if has_tasks else 0) if worker_state.has_failed() else grace

    def _waits_until(self, grace_ends: float, has_tasks: bool) -> float:
        if not self._guardian:
            return grace_ends if has_tasks else math.inf
        if not self._worker.has_returned:
            return grace_ends
        # Python now waits for every thread that is no daemon. One that abandoned code waits for will not end.
        exiting_since: float = self._worker.exiting_since or math.inf
        return exiting_since if threads.left_behind else max(exiting_since, grace_ends)

    def _exit(self, requests: list[Request]) -> None:
        try:
            for request in requests:
                kill_child(request)
            # Whatever keeps the worker may block its log and its exit handlers too.
            farewell = threading.Thread(target=_say_farewell, args=(len(requests),), daemon=True)
            farewell.start()
            farewell.join(_HANDLER_SECONDS)
        finally:
            os._exit(worker_state.exit_status())


def _say_farewell(tasks: int) -> None:
    awaited = [thread.name for thread in threading.enumerate() if thread.is_alive() and not thread.daemon]
    if tasks:
        log.warning("%d task(s) did not return after the grace period. Other workers go on.", tasks)
    else:
        log.warning("The worker exits without waiting longer for: %s.", ", ".join(awaited) or "its exit handlers")
    telemetry.flush()
    if awaited:  # Otherwise Python has begun them already.
        atexit._run_exitfuncs()
