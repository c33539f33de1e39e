"""The thread in a worker's main process that renews its leases, sweeps, and drains it."""

from __future__ import annotations

import logging
import os
import signal
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from celery.worker import state

from agentq.engine import threads
from agentq.engine.runtime import Runtime
from agentq.errors import Unavailable
from agentq.store import catalogue, steps

if TYPE_CHECKING:
    from agentq.engine.host import Host

log = logging.getLogger("agentq")

EXIT_TOO_MANY_STUCK = 75


class Keeper(threading.Thread):
    """It is never stopped, because leases must be renewed until the last task of a drain has ended."""

    def __init__(self, app: Host, worker: Any) -> None:
        super().__init__(name="agentq-keeper", daemon=True)
        self._app = app
        self._worker = worker
        self._published: set[str] = set()
        self._reached_at = time.monotonic()
        self._calm_until = 0.0
        self._away = False
        self._draining_since: float | None = None

    def run(self) -> None:
        while True:
            more = False
            for runtime in list(self._app.runtimes.values()):
                try:
                    more |= self._tend(runtime)
                except Unavailable as error:
                    if not self._away and not runtime.giving_up.is_set():
                        log.warning("%s", error)
                    self._away = True
                except Exception:
                    log.exception("The sweep failed, and will be tried again.")
            if not more:
                time.sleep(self._app.tick)

    def _tend(self, runtime: Runtime) -> bool:
        store, lease, now = runtime.keeper_store, runtime.settings.lease_seconds, time.monotonic()
        requests = _active_requests(runtime)
        out_of_time = self._drain(runtime, now)
        self._renew(runtime, requests)
        if out_of_time:
            for token, request in requests.items():
                steps.hand_back(store, request.kwargs["run"], request.kwargs["step"], token)
        if self._away or time.monotonic() - self._reached_at > lease:
            # Other workers could not renew either. They get one lease to do so, and Redis may have lost the catalogue.
            self._calm_until = time.monotonic() + lease
            self._published.clear()
        if runtime.settings.namespace not in self._published:
            catalogue.publish(store, runtime.listings.values())
            self._published.add(runtime.settings.namespace)
        presence = {
            "name": runtime.worker,
            "queues": " ".join(() if self._draining_since else self._app.amqp.queues.consume_from),
            "agents": " ".join(runtime.agents),
            "concurrency": self._worker.concurrency,
        }
        more = steps.sweep(store, presence, take_over=time.monotonic() >= self._calm_until)
        self._reached_at, self._away = time.monotonic(), False
        return more

    def _renew(self, runtime: Runtime, requests: dict[str, Any]) -> None:
        # A token is void before its claim too, so only an attempt that was under way may be revoked for it.
        attempts = dict(runtime.attempts)
        holds = {token: (request.kwargs["run"], request.kwargs["step"]) for token, request in requests.items()}
        void, overdue = steps.renew(runtime.keeper_store, holds) if holds else (set(), set())
        for token in void & attempts.keys():
            attempts[token].revoke()
        for token in overdue:
            if (pid := requests[token].worker_pid) != os.getpid():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def _drain(self, runtime: Runtime, now: float) -> bool:
        """Whether the worker is stopping and its steps have had their time."""
        if not self._app.supervised:
            return False
        if len(threads.left_behind) > max(self._worker.concurrency, 32) and state.should_stop is None:
            log.critical("%d threads are stuck in code that timed out. The worker stops.", len(threads.left_behind))
            state.should_stop = EXIT_TOO_MANY_STUCK
        if state.should_stop is None and state.should_terminate is None:
            return False
        self._draining_since = self._draining_since or now
        grace = runtime.settings.drain_seconds if state.should_terminate is None else 0
        if now - self._draining_since < grace:
            return False
        if self._away:
            runtime.giving_up.set()
            for attempt in list(runtime.attempts.values()):
                attempt.revoke()
        return True


def _active_requests(runtime: Runtime) -> dict[str, Any]:
    while True:
        with suppress(RuntimeError):  # Another thread changed the set.
            requests = list(state.active_requests)
            break
    return {
        request.request_dict["agentq_token"]: request
        for request in requests
        if "agentq_token" in request.request_dict
        and request.request_dict.get("agentq_namespace") == runtime.settings.namespace
        and isinstance(request.kwargs, dict)
        and {"run", "step"} <= request.kwargs.keys()
    }
