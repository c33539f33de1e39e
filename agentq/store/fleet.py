"""The workers that are alive, as their sweeps report them."""

from agentq.store.schema import Presence
from agentq.store.store import Store


def now(store: Store) -> int:
    seconds, microseconds = store.command("TIME")
    return int(seconds * 1000 + microseconds // 1000)


def workers(store: Store) -> list[Presence]:
    present = now(store)
    listed = map(Presence.model_validate_json, store.command("HVALS", store.key("workers")))
    # One that died before the clock stepped back was seen in the future.
    alive = (worker for worker in listed if abs(present - worker.seen) < worker.lease)
    return sorted(alive, key=lambda worker: worker.name)
