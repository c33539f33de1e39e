"""A worker's tasks and its stop flags. Celery keeps both in the globals of `celery.worker.state`, with no interface."""

from contextlib import suppress

from celery.worker import state
from celery.worker.request import Request


def active_requests() -> list[Request]:
    """The tasks that the pool has begun."""
    while True:
        with suppress(RuntimeError):  # Another thread changed the set.
            return list(state.active_requests)


def stop(status: int) -> None:
    """Begins a warm shutdown, as SIGTERM does. Unlike `worker.stop()`, any thread may call it."""
    state.should_stop = status


def stop_now() -> None:
    """Begins a cold shutdown, as SIGQUIT does."""
    state.should_terminate = True


def is_stopping() -> bool:
    return state.should_stop is not None or is_stopping_now()


def is_stopping_now() -> bool:
    return state.should_terminate is not None


def exit_status() -> int:
    return int(state.should_stop or state.should_terminate or 0)
