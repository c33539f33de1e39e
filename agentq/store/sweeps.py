"""One worker's sweeps of one namespace."""

from collections.abc import Mapping

from agentq.store import scripts
from agentq.store.records import millis
from agentq.store.store import Store


class Sweeper:
    """Remembers when it last reached Redis, by Redis's clock, which is how a sweep knows of an outage."""

    def __init__(self, store: Store, after_outage: bool = False) -> None:
        self._store = store
        # A worker that starts during an outage cannot know how long it has lasted.
        self._swept_at = 0 if after_outage else None
        self._calm_until = 0

    def sweep(self, presence: Mapping[str, str | int]) -> scripts.Swept:
        """Sends what is due, and records that this worker is alive."""
        lease = millis(self._store.settings.lease_seconds)
        swept = scripts.sweep(
            self._store, presence=presence, lease=lease, swept_at=self._swept_at, calm_until=self._calm_until
        )
        self._swept_at, self._calm_until = swept.at, swept.calm_until
        return swept
