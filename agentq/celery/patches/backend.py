"""Celery's result backend, which counts our chords and holds the results of `agentq.run`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from celery import Celery, states
from celery.backends.redis import RedisBackend

from agentq.celery.patches.signature import WakeupSignature
from agentq.core import redis_url
from agentq.store.connection import connect

OWN_TASKS = ("agentq.dispatch", "agentq.step")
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
        return connect(self.app.settings)

    def on_task_call(self, producer: Any, task_id: str) -> None:
        if not _unwatched.get():
            super().on_task_call(producer, task_id)

    def add_pending_result(self, result: Any, weak: bool = False, start_drainer: bool = True) -> Any:
        return result if _unwatched.get() else super().add_pending_result(result, weak, start_drainer)

    def on_chord_part_return(self, request: Any, state: str, result: Any, *args: Any, **options: Any) -> Any:
        if request.chord["task"] not in OWN_TASKS:
            return super().on_chord_part_return(request, state, result, *args, **options)
        request.chord = WakeupSignature(request.chord, app=self.app)
        # A failed call shows as failed in Flower, but it must not keep the body from waking the dispatcher.
        with unwatched():
            return super().on_chord_part_return(request, states.SUCCESS, None, *args, **options)

    def restore_group(self, group_id: str, cache: bool = True) -> Any:
        """Only a chord of groups has one saved, so looking for ours would be a wasted round trip."""
        return None if _unwatched.get() else super().restore_group(group_id, cache)


class OwnBackend(Celery):  # type: ignore[misc]
    def _get_backend(self) -> Backend:
        """Celery lets CELERY_RESULT_BACKEND override every public way to name a backend, and that is the host's."""
        url = redis_url.parse(self.settings.redis_url)
        # The URL is only shown.
        return Backend(app=self, url=f"redis://{url.places[0]}" if url.places else f"socket://{url.socket_path}")
