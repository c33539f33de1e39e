"""The Celery app that sends wake-ups. It lives beside a host's own app and shares nothing with it."""

import logging
import re
import uuid
from contextlib import closing
from itertools import groupby
from typing import Any

from celery import chord
from celery.canvas import Signature
from kombu import Connection

from agentq.celery.patches import flower
from agentq.celery.patches.backend import OwnBackend, unwatched
from agentq.celery.patches.outbox import OwnOutbox
from agentq.celery.patches.pools import OwnPool, OwnProducers
from agentq.celery.patches.signature import WakeupSignature
from agentq.celery.patches.task_events import TaskEvents
from agentq.celery.patches.transport import RECONNECT, BrokerConnection
from agentq.core import redis_url
from agentq.errors import describe
from agentq.settings import Settings
from agentq.store import permissions
from agentq.store.connection import primary_of
from agentq.store.records import Wakeup
from agentq.store.schema import Keys

log = logging.getLogger("agentq")


class _Messaging(OwnProducers):
    Connection = BrokerConnection

    def as_task_v2(self, *args: Any, **options: Any) -> Any:
        """A queued task has the name in Flower that it will run under."""
        message = super().as_task_v2(*args, **options)
        if message.sent_event and message.headers["shadow"]:
            message.sent_event["name"] = message.headers["shadow"]
        return message


class Broker(OwnPool, OwnOutbox, OwnBackend):
    """A Celery app on the Redis that the settings name. Building it connects to nothing."""

    def __init__(self, settings: Settings) -> None:
        super().__init__("agentq", set_as_current=False, loader="app", amqp=_Messaging, events=TaskEvents, fixups=[])
        self.settings = settings
        self._primary = primary_of(settings)
        url = redis_url.parse(settings.redis_url)
        self.conf.update(
            # These two are what Celery shows. Connections take their options from the primary.
            broker_url=url.with_login(),
            broker_use_ssl=url.tls and {"ssl_cert_reqs": url.options.get("ssl_cert_reqs", "required")},
            broker_transport_options={
                **RECONNECT,
                "max_connections": 1000,
                "master_name": settings.redis_sentinel_master,
                "malformed_key": Keys(settings.namespace)("malformed"),
            },
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            broker_channel_error_retry=True,
            # A step that cannot send a result or a link is tried again as a whole.
            task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
            result_backend_thread_safe=True,
            result_backend_always_retry=True,
            task_default_queue=settings.namespace,
            task_send_sent_event=True,
            accept_content=["json"],
        )
        flower.install()

    def connection_for_read(self, url: str | None = None, **options: Any) -> Connection:
        """A new connection to the broker. Celery would let the CELERY_* variables move it, and those are the host's."""
        url = url or self.conf["broker_url"]
        primary = self._primary
        if url != primary.url.with_login():
            primary = primary_of(self.settings.model_copy(update={"redis_url": url}))
        options["transport_options"] = {**(options.get("transport_options") or {}), "primary": primary}
        return super().connection_for_read(primary.url.with_login(), **options)

    connection_for_write = connection_for_read

    def connection(self, hostname: str | None = None, *args: Any, **options: Any) -> Connection:
        """The same, under the name that Flower and Celery's commands use."""
        return super().connection(hostname or self.conf["broker_url"], *args, **options)

    def send_wakeups(self, namespace: str, wakeups: list[Wakeup]) -> None:
        """Never raises: what a run owes is in its record, and a sweep sends what this could not."""
        try:
            with unwatched(), self.outbox():
                for body, group in groupby(wakeups, key=lambda wakeup: wakeup.body):
                    signatures = [self._signature(namespace, wakeup) for wakeup in group]
                    if body is not None:
                        signatures = [chord(signatures, self._signature(namespace, body), app=self)]
                    for signature in signatures:
                        signature.apply_async()
        except Exception as error:
            if re.search("permissions? to access .*channel", str(error)):
                permissions.warn_of_channels(namespace)
                return
            log.warning("A wake-up could not be sent, and is left to the sweep: %s", self.settings.redact(repr(error)))

    def rehearse(self) -> str | None:
        """Sends a message to a queue of its own and takes it back. Gives what went wrong, if anything did."""
        queue = f"{self.settings.namespace}.doctor-{uuid.uuid4().hex}"
        try:
            with self.connection_for_write() as connection, connection.channel() as channel:
                with closing(connection.SimpleBuffer(queue, channel=channel)) as buffer:
                    buffer.put("")
                    buffer.get(timeout=5)
                channel.queue_delete(queue)
            return None
        except Exception as error:
            return self.settings.redact(describe(error))

    def disconnect(self) -> None:
        super().disconnect()
        self.redis.connection_pool.disconnect()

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
