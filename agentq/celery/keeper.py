"""The threads in a worker's main process that renew its leases, sweep, and drain it."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakKeyDictionary

from celery import bootsteps
from celery.worker import WorkController
from celery.worker.request import Request

from agentq.celery.patches import worker_state
from agentq.celery.patches.backend import OWN_TASKS
from agentq.celery.patches.requests import LeasedRequest
from agentq.celery.patches.worker_state import active_requests
from agentq.engine import threads
from agentq.engine.runtime import Runtime
from agentq.errors import Unavailable
from agentq.store import catalogue, steps
from agentq.store.sweeps import Sweeper

log = logging.getLogger("agentq")

EXIT_TOO_MANY_STUCK = 75
_THREADS_LEFT_BEHIND = 32
# A task that has no lease for this long hangs in an edge's condition or a hook, which have no deadline of their own.
_HUNG_LEASES = 6
# How long after the grace period a stopping worker waits for its tasks to return.
_EXIT_SECONDS = 5


class KeeperStep(bootsteps.StartStopStep):  # type: ignore[misc]
    requires = ("celery.worker.components:Pool",)

    def __init__(self, worker: WorkController, **options: object) -> None:
        super().__init__(worker, **options)
        # Set before the pool forks, so that its children have them.
        for runtime in worker.app.runtimes.values():
            runtime.worker, runtime.main_pid = worker.hostname, os.getpid()
            _ = runtime.listings, runtime.versions

    def start(self, worker: WorkController) -> None:
        Keeper(worker).start()


class Keeper:
    """It is never stopped, because leases must be renewed until the last task of a drain has ended."""

    def __init__(self, worker: WorkController) -> None:
        self._app = worker.app
        self._worker = worker
        self._has_swept = False
        self._unleased_since: WeakKeyDictionary[Request, float] = WeakKeyDictionary()
        self._away = False
        self._hand_back_at: float | None = None

    def start(self) -> None:
        # A sweep sends messages and calls hooks, and a renewal must wait for neither.
        for name, job in {"leases": self._keep_leases, "sweep": self._sweep}.items():
            threading.Thread(target=self._repeat, args=(job,), name=f"agentq-{name}", daemon=True).start()
        if self._app.supervised:
            threading.Thread(target=self._supervise, name="agentq-drain", daemon=True).start()

    def _repeat(self, job: Callable[[Runtime], bool]) -> None:
        while True:
            more = False
            for runtime in list(self._app.runtimes.values()):
                try:
                    more |= job(runtime)
                except Unavailable as error:
                    if not self._away and not runtime.giving_up.is_set():
                        log.warning("%s", error)
                    self._away = True
                except Exception:
                    if not runtime.giving_up.is_set():
                        log.exception("A sweep or a renewal failed, and will be tried again.")
            if not more:
                time.sleep(self._app.tick)

    def _sweep(self, runtime: Runtime) -> bool:
        store = runtime.keeper_store
        presence = {
            "name": runtime.worker,
            "queues": " ".join(() if self._hand_back_at else self._app.amqp.queues.consume_from),
            "agents": " ".join(runtime.agents),
            "concurrency": self._worker.concurrency,
        }
        first = runtime.sweeper is None
        if runtime.sweeper is None:
            # Before the first sweep, so that a worker which is listed has its agents listed too.
            catalogue.publish(store, runtime.listings.values())
            runtime.sweeper, self._has_swept = Sweeper(store, after_outage=self._away), True
        swept = runtime.sweeper.sweep(presence)
        self._away = False
        if swept.was_unknown and not first:
            catalogue.publish(store, runtime.listings.values())
        return swept.more

    def _keep_leases(self, runtime: Runtime) -> bool:
        # A token is void before its claim too, so only an attempt that was under way may be revoked for it.
        attempts, requests = dict(runtime.attempts), _leased_requests(runtime)
        leased = {token: (request.kwargs["run"], request.kwargs["step"]) for token, request in requests.items()}
        if self._hand_back_at is not None and time.monotonic() >= self._hand_back_at:
            for token, (run, step) in leased.items():
                steps.hand_back(runtime.keeper_store, run, step, token)
        void, overdue = steps.renew(runtime.keeper_store, leased) if leased else (set(), set())
        for token in void & attempts.keys():
            attempts[token].revoke()
        for token in overdue:
            _kill_child(requests[token])
        for token in leased.keys() - void - overdue:
            self._unleased_since.pop(requests[token], None)
        return False

    def _supervise(self) -> None:
        """Needs no Redis, so that the worker can stop during an outage too."""
        while True:
            slept_at = time.monotonic()
            time.sleep(self._app.tick)
            # Through an outage or a freeze no lease is renewed, and that says nothing of the tasks.
            if self._away or time.monotonic() - slept_at > self._app.settings.lease_seconds:
                self._unleased_since.clear()
            try:
                self._stop_if_clogged()
                self._drain()
                self._beat()
            except Exception:
                log.exception("The worker could not check its tasks, and will try again.")

    def _beat(self) -> None:
        """The file appears once the worker has reached Redis, and stays fresh through an outage."""
        if self._has_swept and (file := self._app.settings.heartbeat_file):
            with suppress(OSError):
                file.touch()

    def _stop_if_clogged(self) -> None:
        now, hung = time.monotonic(), 0
        for request in active_requests():
            if request.task.name in OWN_TASKS:
                waited = now - self._unleased_since.setdefault(request, now)
                hung += waited > _HUNG_LEASES * self._app.settings.lease_seconds and not _kill_child(request)
        slots, left_behind = self._worker.concurrency, len(threads.left_behind)
        if (2 * hung >= slots or left_behind > max(slots, _THREADS_LEFT_BEHIND)) and not worker_state.is_stopping():
            log.critical("%d threads are stuck in code that does not return. The worker stops.", hung + left_behind)
            worker_state.stop(EXIT_TOO_MANY_STUCK)

    def _drain(self) -> None:
        if not worker_state.is_stopping():
            return
        now = time.monotonic()
        due = now + (0 if worker_state.is_stopping_now() else self._app.settings.drain_seconds)
        self._hand_back_at = min(self._hand_back_at or due, due)
        if now >= self._hand_back_at and self._away:
            # Nothing can be handed back, so the leases are left to run out.
            self._app.runtime.giving_up.set()
            for attempt in list(self._app.runtime.attempts.values()):
                attempt.revoke()
        requests = active_requests()
        if (
            now >= self._hand_back_at + _EXIT_SECONDS
            and requests
            and all(item.task.name in OWN_TASKS for item in requests)
        ):
            log.warning("%d task(s) did not return after the grace period. Other workers go on.", len(requests))
            for request in requests:
                _kill_child(request)
            os._exit(worker_state.exit_status())


def _kill_child(request: Request) -> bool:
    """Ends the task's process, if it has one of its own."""
    if request.worker_pid in (None, os.getpid()):
        return False
    with suppress(ProcessLookupError):
        os.kill(request.worker_pid, signal.SIGKILL)
    return True


def _leased_requests(runtime: Runtime) -> dict[str, LeasedRequest]:
    return {
        request.token: request
        for request in active_requests()
        if isinstance(request, LeasedRequest)
        and request.namespace == runtime.settings.namespace
        and isinstance(request.kwargs, dict)
        # Any other message is malformed, and must not spoil the renewal of the rest.
        and all(_is_id(request.kwargs.get(name)) for name in ("run", "step"))
    }


def _is_id(value: object) -> bool:
    return isinstance(value, str) and value.isascii() and value.split() == [value]
