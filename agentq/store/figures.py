"""Readings of a whole namespace and of its Redis, for metrics and health checks."""

from dataclasses import dataclass
from typing import Any

import redis

from agentq.store import catalogue, fleet
from agentq.store.schema import PRIORITY_SEPARATOR, Priority, Status, index
from agentq.store.store import Store

_BROKER_PRIORITIES = (0, 3, 6, 9)


@dataclass(frozen=True)
class Lane:
    """The steps that wait for a worker in one queue at one priority."""

    queue: str
    priority: Priority
    depth: int
    oldest_seconds: float


@dataclass(frozen=True)
class Load:
    lanes: list[Lane]
    entries: int
    """Messages from Celery clients that no worker has yet made into runs."""
    due_timers: int
    running: int
    malformed: int
    batch_items: int = 0
    """Those that a batch has not yet let into its lane. They too wait only for workers."""

    @property
    def backlog(self) -> int:
        """All that needs a worker now. What waits for a person, a later time or a limit needs none."""
        queued = sum(lane.depth for lane in self.lanes) + self.batch_items + self.entries
        return queued + self.due_timers + self.running


def load(store: Store) -> Load:
    """It counts steps in the record and not messages, which can be lost or repeated."""
    used = {name.decode().partition(PRIORITY_SEPARATOR)[0] for name in store.command("HKEYS", store.key("lanes"))}
    queues = used.union(*(listing.queues for listing in catalogue.read_all(store)))
    places = [(queue, priority) for queue in sorted(queues) for priority in Priority]
    keys = [store.key("lane", _broker_list(*place)) for place in places]
    windows = [store.key("limit_line", name.decode()) for name in store.command("SMEMBERS", store.key("windows"))]
    now = fleet.now(store)
    # One transaction, so that a step which moves meanwhile is counted once.
    due_timers, running, malformed, *rest = store.commands(
        [
            ("ZCOUNT", store.key("timers"), "-inf", now),
            ("ZCARD", store.key("leases")),
            ("LLEN", store.key("malformed")),
            *(words for key in keys for words in (("ZCARD", key), ("ZRANGE", key, 0, 0, "WITHSCORES"))),
            *(("ZCARD", key) for key in windows),
            *(("LLEN", _broker_list(store.key.namespace, priority)) for priority in _BROKER_PRIORITIES),
        ]
    )
    answers = iter(rest)
    lanes = []
    for queue, priority in places:
        depth, oldest = next(answers), next(answers)
        lanes.append(Lane(queue, priority, depth, max(now - float(oldest[1]), 0) / 1000 if oldest else 0))
    batch_items = sum(next(answers) for _ in windows)
    return Load(lanes, sum(answers), due_timers, running, malformed, batch_items)


def runs_by_status(store: Store) -> dict[Status, int]:
    counts = store.commands(("ZCARD", store.key("index", index("status", status))) for status in Status)
    return dict(zip(Status, counts, strict=True))


def counters(store: Store) -> dict[str, dict[str, float]]:
    """What the scripts have counted, by agent and then by name. An agent that has not run yet has no counts."""
    found: dict[str, dict[str, float]] = {listing.name: {} for listing in catalogue.read_all(store)}
    for field, amount in store.command("HGETALL", store.key("counters")).items():
        name, _, agent = field.decode().partition(" ")
        found.setdefault(agent, {})[name] = float(amount)
    return found


def server(store: Store) -> dict[str, Any]:
    """Redis's INFO, or nothing where that is forbidden. Managed services allow it, unlike CONFIG."""
    try:
        return dict(store.command("INFO"))
    except redis.ResponseError:
        return {}


def refusal(store: Store) -> str | None:
    """Why this Redis would not run a transition, if it would not. The script says that it writes, but does not."""
    try:
        store.command("EVAL", "#!lua\nreturn redis.call('EXISTS', ARGV[1])", 0, store.key("sequence"))
    except redis.ResponseError as error:
        return str(error)[:200]
    return None


def _broker_list(queue: str, priority: int) -> str:
    return f"{queue}{PRIORITY_SEPARATOR}{priority:d}" if priority else queue
