"""What a client's handles share: the store, the listener and the way to send a wake-up."""

import copy
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from agentq.client.callers import Caller
from agentq.settings import Settings
from agentq.store.records import Wakeup
from agentq.store.store import Store

if TYPE_CHECKING:
    from agentq.celery.broker import Broker


class Core:
    def __init__(self, settings: Settings, new_run_id: Callable[[str], str | None] = lambda agent: None) -> None:
        from agentq.store.listener import Listener  # It needs redis-py, which is slow to import.

        self.settings = settings
        self.store = Store(settings, self._send)
        self.listener = Listener(self.store)
        self.new_run_id = new_run_id
        self.caller = Caller()
        self._broker: Broker | None = None
        self._building = threading.Lock()

    def acting_for(self, caller: Caller) -> "Core":
        """One that reads only the caller's tenant, on the same connections. So it is not to be closed."""
        narrowed = copy.copy(self)
        narrowed.caller, narrowed.store = caller, self.store.of_tenant(caller.tenant)
        return narrowed

    def close(self) -> None:
        self.listener.close()
        self.store.close()
        if self._broker:
            self._broker.disconnect()

    def _send(self, wakeups: list[Wakeup]) -> None:
        with self._building:
            if self._broker is None:
                from agentq.celery.broker import Broker  # Celery is slow to import, and reading needs none of it.

                self._broker = Broker(self.settings)
        self._broker.send_wakeups(self.settings.namespace, wakeups)
