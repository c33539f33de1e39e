"""All that the engine asks of Celery. `celery/outbound.py` provides it."""

from collections.abc import Callable
from typing import Protocol

from agentq.core.codec import Json
from agentq.store.records import Wakeup
from agentq.store.schema import RunRecord
from agentq.tools.context import ReturnAddress, TaskCall


class Outbound(Protocol):
    def send_wakeups(self, namespace: str, wakeups: list[Wakeup]) -> None:
        """Never raises: a run's unfinished work is in its record, and a sweep sends what this could not."""

    def deliver_result(self, run: RunRecord, output: Json, task: dict[str, Json]) -> None:
        """Ends the `agentq.run` task that submitted this run, and sends the tasks that are linked to it."""

    def call_task(self, call: TaskCall, return_address: Callable[[], ReturnAddress]) -> object:
        """Sends a task of the user's own app and gives `SENT`. If that app runs tasks eagerly, gives the result."""
