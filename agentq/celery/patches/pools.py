"""Connection and producer pools that belong to one app.

Celery keeps its pools in kombu's registry for the whole process, and resizes all of them when it makes one. These
classes fill its private `_pool` and `_producer_pool` instead, which it still empties after a fork.
"""

from celery import Celery
from celery.app.amqp import AMQP
from kombu.connection import ConnectionPool
from kombu.pools import ProducerPool

_PUBLISHERS = 8


class OwnProducers(AMQP):  # type: ignore[misc]
    _producer_pool: ProducerPool | None

    @property
    def producer_pool(self) -> ProducerPool:
        if self._producer_pool is None:
            self._producer_pool = ProducerPool(self.app.pool, limit=_PUBLISHERS)
        return self._producer_pool


class OwnPool(Celery):  # type: ignore[misc]
    _pool: ConnectionPool | None

    @property
    def pool(self) -> ConnectionPool:
        """The app's connections to the broker."""
        if self._pool is None:
            self._ensure_after_fork()
            self._pool = self.connection_for_write().Pool(limit=2 * _PUBLISHERS)
        return self._pool

    def disconnect(self) -> None:
        """Closes the app's connections to the broker. The next message opens new ones."""
        if self._pool is not None:
            self._pool.force_close_all()
        self._pool = self.amqp._producer_pool = None
