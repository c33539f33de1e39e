"""The Celery app that `agentq flower` gives to Flower. It needs the settings, and no agent code."""

from collections.abc import Iterator
from contextlib import suppress

from flower.options import options
from kombu import Queue

from agentq.celery.broker import Broker
from agentq.errors import Unavailable
from agentq.settings import Settings
from agentq.store import catalogue
from agentq.store.store import Store


class _PublishedQueues:
    """What Flower lists while it knows no worker, which is when queues grow. Agents can appear at any time."""

    def __init__(self, settings: Settings) -> None:
        self._store = Store(settings, lambda wakeups: None, connections=1)

    def __iter__(self) -> Iterator[Queue]:
        names = {self._store.key.namespace}
        with suppress(Unavailable):
            names.update(*(listing.queues for listing in catalogue.read_all(self._store)))
        return (Queue(name, routing_key=name) for name in sorted(names))


app = Broker(Settings())
app.conf.task_queues = _PublishedQueues(app.settings)

# Only defaults: Flower reads its variables and its file after this.
options.tasks_columns = "name,uuid,state,kwargs,result,received,runtime,worker"
options.purge_offline_workers = 300
options.task_runtime_metric_buckets = [0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 120.0, 600.0]
