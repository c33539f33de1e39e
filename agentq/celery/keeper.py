"""The threads in a worker's main process that renew its leases and sweep."""

import logging
import math
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakKeyDictionary

from celery.worker import WorkController
from celery.worker.request import Request

from agentq.celery import revoking
from agentq.celery.patches import worker_state
from agentq.celery.patches.requests import LeasedRequest
from agentq.celery.patches.worker_state import active_requests
from agentq.core import tidying
from agentq.engine.model_calls.courier import Courier
from agentq.engine.runtime import Revocable, Runtime
from agentq.errors import Unavailable
from agentq.files import removal
from agentq.store import catalogue, steps
from agentq.store.sweeps import Sweeper

log = logging.getLogger("agentq")

_FILES_SECONDS = 1

EXIT_TOO_MANY_STUCK = 75
"""The status of a worker that has stopped because it is stuck, in whatever way."""


class Keeper:
    """It is never stopped, because leases must be renewed until the last task of a drain has ended."""

    def __init__(self, worker: WorkController) -> None:
        self._app = worker.app
        self._worker = worker
        self.has_swept = False
        self.away = False
        """Whether Redis is out of reach."""
        self.unleased_since: WeakKeyDictionary[Request, float] = WeakKeyDictionary()
        self.hand_back_at: float | None = None
        """When a stopping worker gives up its steps."""
        self.done_at: dict[str, float] = {}
        """When each thread last finished a round, by what it does."""
        self._has_left = False
        self._renewed_at: WeakKeyDictionary[Request, float] = WeakKeyDictionary()

    def start(self) -> None:
        # A sweep sends messages and calls hooks, and a renewal must wait for neither.
        for name, job in {"renews leases": self._keep_leases, "sweeps": self._sweep}.items():
            threading.Thread(target=self._repeat, args=(name, job), name=f"agentq {name}", daemon=True).start()
        threading.Thread(target=self._remove_files, name="agentq removes files", daemon=True).start()
        threading.Thread(target=self._serve_message_batches, name="agentq courier", daemon=True).start()

    def _serve_message_batches(self) -> None:
        """The provider may take any time to answer, so this too is not among the jobs that must not fall silent."""
        while self.hand_back_at is None:
            more = False
            for runtime in list(self._app.runtimes.values()):
                runtime.courier = runtime.courier or Courier(runtime).serve_one
                try:
                    more |= runtime.courier()
                except BaseException:  # A hook may raise SystemExit.
                    if not runtime.giving_up.is_set():
                        log.exception("Serving a Message Batch failed, and will be tried again.")
            if not more:
                time.sleep(self._app.tick)

    def _remove_files(self) -> None:
        """A bucket may take any time to answer, so this is not among the jobs whose silence ends the worker."""
        while True:
            more = False
            for runtime in list(self._app.runtimes.values()):
                try:
                    more |= bool(runtime.settings.files_url) and removal.remove_due(runtime.keeper_store)
                except Exception as error:
                    if not isinstance(error, Unavailable) and not runtime.giving_up.is_set():
                        log.exception("Removing files failed, and will be tried again.")
            if not more:
                time.sleep(_FILES_SECONDS)

    def _repeat(self, name: str, job: Callable[[Runtime], bool]) -> None:
        while True:
            self.done_at[name] = time.monotonic()
            more = False
            for runtime in list(self._app.runtimes.values()):
                try:
                    more |= job(runtime)
                except Unavailable as error:
                    if not self.away and not runtime.giving_up.is_set():
                        log.warning("%s", error)
                    self.away = True
                except BaseException:  # A hook may raise SystemExit.
                    if not runtime.giving_up.is_set():
                        log.exception("A sweep or a renewal failed, and will be tried again.")
            if not more:
                time.sleep(self._app.tick)

    def _sweep(self, runtime: Runtime) -> bool:
        # A worker that has failed says once that it takes no queue, and then lets its presence lapse.
        if self._has_left:
            return False
        store, failed = runtime.keeper_store, worker_state.has_failed()
        queues = () if self.hand_back_at or failed else self._app.amqp.queues.consume_from
        presence = runtime.presence(queues, self._worker.concurrency)
        first = runtime.sweeper is None
        if runtime.sweeper is None:
            # Before the first sweep, so that a worker which is listed has its agents listed too.
            catalogue.publish(store, runtime.listings.values())
            runtime.sweeper, self.has_swept = Sweeper(store, after_outage=self.away), True
        with tidying.tidier.around():  # These call the `on_event` hooks.
            more_revoked = revoking.cancel_revoked(runtime)
            swept = runtime.sweeper.sweep(presence)
        self.away, self._has_left = False, failed
        if swept.was_unknown and not first:
            catalogue.publish(store, runtime.listings.values())
        return swept.more or more_revoked

    def _keep_leases(self, runtime: Runtime) -> bool:
        # A token is void before its claim too, so only an attempt that was under way may be revoked for it.
        attempts, requests = dict(runtime.attempts), _leased_requests(runtime)
        leased = {token: (request.kwargs["run"], request.kwargs["step"]) for token, request in requests.items()}
        if self.hand_back_at is not None and time.monotonic() >= self.hand_back_at:
            for token, (run, step) in leased.items():
                steps.hand_back(runtime.keeper_store, run, step, token)
        leased = {
            token: address for token, address in leased.items() if self._is_due(requests[token], attempts.get(token))
        }
        void, overdue = steps.renew(runtime.keeper_store, leased) if leased else (set(), set())
        if leased and self._has_left:
            self.away = False
        for token in void & attempts.keys():
            attempts[token].revoke()
        for token in overdue:
            kill_child(requests[token])
        for token in leased.keys() - void - overdue:
            self.unleased_since.pop(requests[token], None)
            self._renewed_at[requests[token]] = time.monotonic()
        return False

    def _is_due(self, request: Request, attempt: Revocable | None) -> bool:
        """Renewals are frequent so that a cancel is noticed soon, and a step that streams hears of one anyway."""
        now = time.monotonic()
        if attempt is None or now > attempt.relayed_at + self._app.tick:
            return True
        lease: float = self._app.settings.lease_seconds
        return now > self._renewed_at.get(request, -math.inf) + lease / 6


def kill_child(request: Request) -> bool:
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
