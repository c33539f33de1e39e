"""Sends all that one commit made due in one round trip: the wake-ups, their chord's size and their events."""

import uuid
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any

from celery import Celery
from kombu.transport.redis import Channel
from kombu.utils.json import JSONEncoder
from pydantic_core import to_json

from agentq.store.connection import RedisClient, connect
from agentq.store.patches import packed, pipelined

_encode = partial(to_json, fallback=JSONEncoder().default)
_PROPERTIES = ("correlation_id", "reply_to", "delivery_mode")


class Outbox:
    """Takes the place of kombu's producer, whose pools, channels and retries cost three times what is left here.

    It writes the messages as kombu's Redis transport does.
    """

    def __init__(self, db: int) -> None:
        self._db = db
        self.commands: list[bytes] = []

    def add(self, *words: str | bytes | int) -> None:
        self.commands.append(packed(*words))

    def publish(
        self, body: object, exchange: str, routing_key: str, headers: object, priority: int = 0, **options: Any
    ) -> None:
        properties = {name: options[name] for name in _PROPERTIES if name in options} | {
            "delivery_info": {"exchange": exchange, "routing_key": routing_key},
            "priority": priority,
            "body_encoding": "base64",
            "delivery_tag": str(uuid.uuid4()),
        }
        message = {
            "body": b64encode(_encode(body)).decode(),
            "content-encoding": "utf-8",
            "content-type": "application/json",
            "headers": headers,
            "properties": properties,
        }
        if exchange:  # It is an event.
            self.add("PUBLISH", f"/{self._db}.{exchange}/{routing_key}", _encode(message))
        else:
            self.add("LPUSH", f"{routing_key}{Channel.sep}{priority}" if priority else routing_key, _encode(message))


current: ContextVar[Outbox | None] = ContextVar("outbox", default=None)


class OwnOutbox(Celery):  # type: ignore[misc]
    @cached_property
    def redis(self) -> RedisClient:
        return connect(self.settings)

    @contextmanager
    def outbox(self) -> Iterator[Outbox]:
        """What this app publishes in the block is sent at its end, and once more if the connection is lost."""
        pool = self.redis.connection_pool
        token = current.set(outbox := Outbox(pool.connection_kwargs["db"]))
        try:
            yield outbox
        finally:
            current.reset(token)
        pipelined(pool, outbox.commands)

    def producer_or_acquire(self, producer: Any = None) -> Any:
        # A chord does not pass on the producer that it is given.
        return super().producer_or_acquire(producer or current.get())
