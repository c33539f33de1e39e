"""The Celery app that sends wake-ups. It lives beside a host's own app and shares nothing with it."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import groupby
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from celery import chord
from celery.canvas import Signature

from agentq.celery.patches.backend import OwnBackend, unwatched
from agentq.celery.patches.pools import OwnPool, OwnProducers
from agentq.celery.patches.signature import WakeupSignature
from agentq.celery.patches.task_events import TaskEvents
from agentq.celery.patches.transport import BrokerConnection
from agentq.settings import Settings
from agentq.store.connection import SOCKET_SECONDS
from agentq.store.records import Wakeup
from agentq.store.schema import Keys

log = logging.getLogger("agentq")

_batching: ContextVar[Any] = ContextVar("batching", default=None)


class _Messaging(OwnProducers):
    Connection = BrokerConnection

    def as_task_v2(self, *args: Any, **options: Any) -> Any:
        """A queued task has the name in Flower that it will run under."""
        message = super().as_task_v2(*args, **options)
        if message.sent_event and message.headers["shadow"]:
            message.sent_event["name"] = message.headers["shadow"]
        return message


class Broker(OwnPool, OwnBackend):
    def __init__(self, settings: Settings) -> None:
        super().__init__("agentq", set_as_current=False, loader="app", amqp=_Messaging, events=TaskEvents, fixups=[])
        self.settings = settings
        self.conf.update(
            broker_url=settings.redis_url.partition("?")[0] if _uses_tls(settings) else settings.redis_url,
            broker_use_ssl=_tls_options(settings),
            broker_transport_options={
                "socket_timeout": SOCKET_SECONDS,
                "socket_connect_timeout": 3,
                "socket_keepalive": True,
                "max_connections": 1000,
                "master_name": settings.redis_sentinel_master,
                "malformed_key": Keys(settings.namespace)("malformed"),
            },
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            broker_channel_error_retry=True,
            # The sweep sends again what was not sent.
            task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
            result_backend_thread_safe=True,
            result_backend_always_retry=True,
            task_default_queue=settings.namespace,
            task_send_sent_event=True,
            accept_content=["json"],
        )

    # Celery lets the CELERY_* variables override its settings, and those are the host's.
    def connection_for_read(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_read(url or self.conf["broker_url"], **options)

    connection_for_write = connection_for_read

    def send_wakeups(self, namespace: str, wakeups: list[Wakeup]) -> None:
        """Never raises: what a run owes is in its record, and a sweep sends what this could not."""
        try:
            with unwatched(), self._in_one_round_trip():
                for body, group in groupby(wakeups, key=lambda wakeup: wakeup.body):
                    signatures = [self._signature(namespace, wakeup) for wakeup in group]
                    if body is not None:
                        signatures = [chord(signatures, self._signature(namespace, body), app=self)]
                    for signature in signatures:
                        signature.apply_async()
        except Exception as error:
            log.warning("A wake-up could not be sent, and is left to the sweep: %s", self.settings.redact(repr(error)))

    def producer_or_acquire(self, producer: Any = None) -> Any:
        # A chord does not pass on the producer that it is given.
        return super().producer_or_acquire(producer or _batching.get())

    @contextmanager
    def _in_one_round_trip(self) -> Iterator[None]:
        with self.producer_or_acquire() as producer, producer.batch():
            token = _batching.set(producer)
            try:
                yield
            finally:
                _batching.reset(token)

    def _signature(self, namespace: str, wakeup: Wakeup) -> Signature:
        parent = self.current_worker_task
        options = {
            "shadow": wakeup.name,
            "queue": wakeup.queue,
            "priority": wakeup.priority,
            "root_id": wakeup.run,
            "ignore_result": True,
            # A queue on Redis is only a list, and needs no declaring.
            "declare": (),
            "argsrepr": "()",
            "kwargsrepr": f"run={wakeup.run} step={wakeup.step}",
            "headers": {"agentq_stamp": wakeup.stamp, "agentq_namespace": namespace},
        }
        # Flower links every task to the one that has the run's id.
        if wakeup.first and (parent is None or parent.request.id != wakeup.run):
            options["task_id"] = wakeup.run
        task = "agentq.dispatch" if wakeup.kind == "dispatch" else "agentq.step"
        kwargs = {"run": wakeup.run, "step": wakeup.step}
        return WakeupSignature(task, kwargs=kwargs, options=options, immutable=True, app=self)


def _uses_tls(settings: Settings) -> bool:
    return settings.redis_url.startswith("rediss:")


def _tls_options(settings: Settings) -> dict[str, Any] | bool:
    """kombu checks no certificate unless it is told to."""
    if not _uses_tls(settings):
        return False
    options: dict[str, Any] = {"ssl_cert_reqs": ssl.CERT_REQUIRED}
    for name, value in parse_qsl(urlsplit(settings.redis_url).query):
        if name.startswith("ssl_"):
            options[name] = value.lower() not in ("0", "false", "no") if name == "ssl_check_hostname" else value
    return options
