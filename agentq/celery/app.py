"""The Celery app that runs steps."""

from functools import cached_property

from kombu import Queue

from agentq.celery import tasks
from agentq.celery.broker import Broker
from agentq.celery.outbound import CeleryOutbound
from agentq.celery.patches.consumer import Consumer
from agentq.celery.supervisor import UpkeepStep
from agentq.celery.worker import Worker
from agentq.engine.runtime import Runtime
from agentq.settings import Settings


class Host(Broker):
    supervised = True
    """Whether the process is this worker's to stop."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.outbound = CeleryOutbound(self)
        self.runtimes: dict[str, Runtime] = {}
        self.tick = min(settings.lease_seconds / 4, 0.5)
        self.conf.update(
            worker_pool=None,
            worker_consumer=Consumer,
            worker_concurrency=settings.concurrency,
            # The sweep judges a message lost by its queue, so a worker must take only what it can start.
            worker_prefetch_multiplier=1,
            worker_enable_prefetch_count_reduction=False,
            worker_cancel_long_running_tasks_on_connection_loss=False,
            worker_send_task_events=True,
            task_queues=[Queue(settings.namespace, routing_key=settings.namespace)],
        )
        self.steps["worker"].add(UpkeepStep)
        tasks.register(self)

    @property
    def runtime(self) -> Runtime:
        return self.runtimes[self.settings.namespace]

    def host(self, runtime: Runtime) -> None:
        self.runtimes[runtime.settings.namespace] = runtime
        known = {queue.name for queue in self.conf.task_queues}
        names = {name for agent in runtime.agents.values() for name in runtime.queues(agent)} - known
        self.conf.task_queues = [*self.conf.task_queues, *(Queue(name, routing_key=name) for name in sorted(names))]

    @cached_property
    def Worker(self) -> type:
        return Worker.bound_to(self)
