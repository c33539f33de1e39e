"""Looks after Django's connections as Celery does around a task.

Celery's own fix-up serves only the project's workers, and only the task's thread. A connection belongs to a thread, and
users' code runs on several: the task's, the step's, and those of `asyncio.to_thread` and `sync_to_async`.
"""

import logging
import os
import sys
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TypeVar

from celery import signals
from celery.fixups.django import DjangoWorkerFixup
from celery.worker import WorkController

from agentq.celery.patches import project
from agentq.core import tidying

T = TypeVar("T")

log = logging.getLogger("agentq")


def install(worker: WorkController) -> None:
    """Before the pool forks. It imports Django only if the environment names its settings."""
    if os.environ.get("DJANGO_SETTINGS_MODULE") and worker.app.supervised and find_spec("django"):
        import django
        from django.apps import apps

        if not apps.ready:
            django.setup()
    tidying.tidier = tidier = _Tidier(worker)
    if worker.app.supervised:
        tidier.close()
        signals.worker_process_init.connect(tidier.forget_the_parents_connections)


class _Tidier(tidying.Tidier):
    def __init__(self, worker: WorkController) -> None:
        self._worker = worker
        self._made: DjangoWorkerFixup | None = None

    @contextmanager
    def around(self) -> Iterator[None]:
        self.close()
        try:
            yield
        finally:
            self.close()

    async def awaiting(self, awaitable: Awaitable[T]) -> T:
        """As a request does under ASGI, it gets a thread of its own for `sync_to_async` and the async ORM.

        All steps would otherwise queue for one thread, and share its connection for ever.
        """
        if not self._fixup():
            return await awaitable
        from asgiref.sync import SyncToAsync, ThreadSensitiveContext, sync_to_async

        async with ThreadSensitiveContext() as context:
            try:
                return await awaitable
            finally:
                if context in SyncToAsync.context_to_thread_executor:
                    await sync_to_async(_close_all)()

    def close(self) -> None:
        try:
            if fixup := self._fixup():
                fixup.close_database()
                fixup.close_cache()
        except Exception:
            log.exception("Django's connections could not be closed.")

    def forget_the_parents_connections(self, **unused: object) -> None:
        if fixup := self._fixup():
            fixup.on_worker_process_init()

    def _fixup(self) -> DjangoWorkerFixup | None:
        """None until the process uses Django, which a tool may be the first to do."""
        settings = getattr(sys.modules.get("django.conf"), "settings", None)
        if self._made is None and settings is not None and settings.configured:
            # The project's app has CELERY_DB_REUSE_MAX, if anything does.
            self._made = DjangoWorkerFixup(project.find() or self._worker.app)
            self._made.worker = self._worker
        return self._made


def _close_all() -> None:
    """For a thread that is about to end, so that no connection is worth keeping."""
    from django.db import connections

    try:
        connections.close_all()
    except Exception:
        log.exception("Django's connections could not be closed.")
