"""Celery's result backend, which counts our chords and holds the results of `agentq.run`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from celery import Celery, states
from celery.backends.redis import CHORD_CLEANUP_LUA, CHORD_PART_RETURN_LUA, RedisBackend

from agentq.celery.patches import outbox
from agentq.celery.patches.signature import WakeupSignature
from agentq.core import redis_url
from agentq.store.patches import packed, pipelined

log = logging.getLogger("agentq")

OWN_TASKS = ("agentq.dispatch", "agentq.step")
# As in Celery: how long the last part has to send the body, and how long a late copy of a part is then ignored.
_CLAIM_SECONDS = 10
_DONE_SECONDS = 300
_unwatched = ContextVar("unwatched", default=False)


@contextmanager
def unwatched() -> Iterator[None]:
    """Celery subscribes to the result of every task in a chord, and never lets go. Nobody reads ours."""
    token = _unwatched.set(True)
    try:
        yield
    finally:
        _unwatched.reset(token)


class Backend(RedisBackend):  # type: ignore[misc]
    @cached_property
    def client(self) -> Any:
        """Celery would parse the URL in its own way, and has no bound on a wait."""
        return self.app.redis

    def on_task_call(self, producer: Any, task_id: str) -> None:
        if not _unwatched.get():
            super().on_task_call(producer, task_id)

    def add_pending_result(self, result: Any, weak: bool = False, start_drainer: bool = True) -> Any:
        return result if _unwatched.get() else super().add_pending_result(result, weak, start_drainer)

    def on_chord_part_return(self, request: Any, state: str, result: Any, *args: Any, **options: Any) -> Any:
        if request.chord["task"] not in OWN_TASKS:
            return super().on_chord_part_return(request, state, result, *args, **options)
        return self._count_part(request)

    def set_chord_size(self, group_id: str, chord_size: int) -> None:
        """Celery's own two commands. For a chord of wake-ups, they go with its messages."""
        if sending := outbox.current.get():
            expiry = ("EX", self.chord_expires) if self.chord_expires else ()
            sending.add("DEL", self.get_key_for_group(group_id, ".c"))
            sending.add("SET", self.get_key_for_group(group_id, ".s"), chord_size, *expiry)
        else:
            super().set_chord_size(group_id, chord_size)

    def _count_part(self, request: Any) -> None:
        """Counts with Celery's own scripts and keys, so the other parts may be counted in Celery's way.

        The body takes no results, which spares the round trips that fetch them and that extend the claim meanwhile.
        """
        suffixes = (".j", ".t", ".s", ".d", "", ".c")
        parts, offset, size, seen, group, claim = (self.get_key_for_group(request.group, end) for end in suffixes)
        # A failed call shows as failed in Flower, but it must not keep the body from waking the dispatcher.
        result = self.encode([1, request.id, states.SUCCESS, None])
        keys = (parts, offset, size, seen, group, claim)
        expires = self.chord_expires or 0
        arguments = (request.id, result, 1, request.group_index, expires, 0, _CLAIM_SECONDS, request.id)
        count = packed("EVAL", CHORD_PART_RETURN_LUA, len(keys), *keys, *arguments)
        ((*_, is_last),) = pipelined(self.client.connection_pool, [count])
        if not is_last:
            return
        try:
            with self.app.outbox() as sending:
                WakeupSignature(request.chord, app=self.app).apply_async()
                sending.add("EVAL", CHORD_CLEANUP_LUA, 5, claim, parts, offset, size, seen, request.id, _DONE_SECONDS)
        except Exception as error:
            problem = self.app.settings.redact(repr(error))
            log.warning("A chord's body could not be sent, and is left to the sweep: %s", problem)


class OwnBackend(Celery):  # type: ignore[misc]
    def _get_backend(self) -> Backend:
        """Celery lets CELERY_RESULT_BACKEND override every public way to name a backend, and that is the host's."""
        url = redis_url.parse(self.settings.redis_url)
        # The URL is only shown.
        return Backend(app=self, url=f"redis://{url.places[0]}" if url.places else f"socket://{url.socket_path}")
