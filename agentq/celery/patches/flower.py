"""Flower's queue view, read over the app's own connections, and its search for the tasks of one step.

Flower would build a Redis client from the broker's URL. That one asks only the first Sentinel and gives it no password,
and on a socket it knows no user and no database.

Its search matches a keyword argument exactly only where they are written as a dict. Ours are `run=… step=…`, and as
plain text `step=3` would find step 30 too.
"""

import asyncio
import re
import sys
from collections.abc import Iterable
from functools import cache

from celery import Celery

from agentq.celery.patches.transport import BrokerConnection


class _Queues:
    def __init__(self, app: Celery) -> None:
        self._app = app

    async def queues(self, names: Iterable[str]) -> list[dict[str, str | int]]:
        return await asyncio.to_thread(self._lengths, names)

    def _lengths(self, names: Iterable[str]) -> list[dict[str, str | int]]:
        with self._app.connection_for_read() as connection, connection.channel() as channel:
            return [{"name": name, "messages": channel._size(name)} for name in names]


def install() -> None:
    """Celery's command loads Flower before it loads the app. Any other process is spared the import."""
    if "flower.views" in sys.modules:
        _replace_get_broker()
        _extend_search()


@cache
def _replace_get_broker() -> None:
    from flower.views import BaseHandler

    stock = BaseHandler.get_broker

    def get_broker(handler: BaseHandler) -> object:
        app = handler.capp
        return _Queues(app) if app.amqp.Connection is BrokerConnection else stock(handler)

    BaseHandler.get_broker = get_broker


@cache
def _extend_search() -> None:
    from flower.utils import search

    stock = search._kwargs_pairs

    def kwargs_pairs(value: object) -> object:
        ours = isinstance(value, str) and re.fullmatch(r"(run=\S+) (step=\S+)", value.casefold())
        return frozenset(ours.groups()) if ours else stock(value)

    search._kwargs_pairs = kwargs_pairs
