"""A worker's tasks and its stop flags. Celery keeps both in the globals of `celery.worker.state`, with no interface."""

from collections.abc import Iterable
from contextlib import suppress

from celery.concurrency import prefork
from celery.worker import WorkController, state
from celery.worker.request import Request

_failed = False


def active_requests() -> list[Request]:
    """The tasks that the pool has begun."""
    return _copy(state.active_requests)


def unbegun_requests() -> set[Request]:
    """The tasks that the worker has taken, and its pool has not begun."""
    return {*_copy(state.reserved_requests)} - {*active_requests()}


def pool_children(worker: WorkController) -> list[int]:
    """The ids of the processes that run its tasks, unless that is its own."""
    pool = worker.pool._pool if isinstance(worker.pool, prefork.TaskPool) else None
    return [child.pid for child in pool._pool] if pool else []


def stop(status: int) -> None:
    """Begins a warm shutdown, as SIGTERM does. Unlike `worker.stop()`, any thread may call it."""
    state.should_stop = status


def stop_now() -> None:
    """Begins a cold shutdown, as SIGQUIT does."""
    state.should_terminate = True


def fail(status: int) -> None:
    """Begins a warm shutdown that nobody asked for."""
    global _failed
    _failed = True
    stop(status)


def has_failed() -> bool:
    return _failed


def is_stopping() -> bool:
    return state.should_stop is not None or is_stopping_now()


def is_stopping_now() -> bool:
    return state.should_terminate is not None


def exit_status() -> int:
    return int(state.should_stop or 0)


def _copy(requests: Iterable[Request]) -> list[Request]:
    while True:
        with suppress(RuntimeError):  # Another thread changed the set.
            return list(requests)
