"""Keeps the project's own Celery app the current one, on every thread that runs users' code.

`@shared_task`, `signature` and canvases send through the current app. A worker makes its own app that, and on a new
thread it is the process's default app. Celery keeps both in `celery._state`, and offers no way to read them.
"""

from contextlib import suppress

from celery import Celery, _state

_adopted: Celery | None = None


def find() -> Celery | None:
    """The app that would be current if agentq were not here. Like Celery's fallback, ours never ask to be."""
    for app in (_state._tls.current_app, _state.default_app, _adopted):
        if app is not None and app.set_as_current:
            return app
    with suppress(RuntimeError):  # Another thread is making an app.
        return next((app for app in _state._get_active_apps() if app.set_as_current), None)
    return None


def adopt() -> bool:
    """Gives whether the process has an app of the project's. One that is the default by its own choice stays so."""
    global _adopted
    if (app := find()) is None:
        return False
    default = _state.default_app
    if default is None or default is _adopted or default.main in ("agentq", "default"):
        _adopted = app
        app.set_default()
    if (current := _state._tls.current_app) is not None and current.main == "agentq" and not current.set_as_current:
        app.set_current()
    return True
