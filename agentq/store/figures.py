"""Readings of a whole namespace and of its Redis, for metrics and health checks."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

import redis

from agentq.store import catalogue, fleet
from agentq.store.lines import lane_name
from agentq.store.schema import PRIORITY_SEPARATOR, RANK, Priority, Status, field, index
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
    """The steps of batches that are not in their lanes yet. They too wait only for workers."""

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
    keys = [store.key("lane", lane_name(*place)) for place in places]
    lines = [name.decode() for name in store.command("SMEMBERS", store.key("windows"))]
    needs, room = _caps_of(store, lines)
    now = fleet.now(store)
    # One transaction, so that a step which moves meanwhile is counted once.
    due_timers, running, malformed, *rest = store.commands(
        [
            ("ZCOUNT", store.key("timers"), "-inf", now),
            ("ZCARD", store.key("leases")),
            ("LLEN", store.key("malformed")),
            *(words for key in keys for words in (("ZCARD", key), ("ZRANGE", key, 0, 0, "WITHSCORES"))),
            *(words for line in lines for words in _line_readings(store, line)),
            *(("LLEN", lane_name(store.key.namespace, priority)) for priority in _BROKER_PRIORITIES),
        ]
    )
    answers = iter(rest)
    depths: Counter[tuple[str, Priority]] = Counter()
    oldest = dict.fromkeys(places, float(now))
    for place in places:
        depths[place], first = next(answers), next(answers)
        oldest[place] = float(first[1]) if first else now
    batch_items = 0
    for line in lines:
        older, newer, *fronts = (next(answers) for _ in _line_readings(store, line))
        # More workers would take only as many as their caps have room for.
        count = min([older + newer, *(room[cap] for cap in needs[line] if cap in room)])
        room |= {cap: room[cap] - count for cap in needs[line] if cap in room}
        queue, priority = _lane_of(line)
        if priority is Priority.BATCH:
            batch_items += count
        else:
            depths[queue, priority] += count
        if count and (queue, priority) in oldest:
            # A call that was woken too soon stands at the front, and its place has no time.
            times = [time for front in fronts if front and (time := float(front[1]) % RANK)]
            oldest[queue, priority] = min([oldest[queue, priority], *times])
    lanes = [Lane(*place, depth, max(now - oldest.get(place, now), 0) / 1000) for place, depth in depths.items()]
    return Load(lanes, sum(answers), due_timers, running, malformed, batch_items)


def _line_readings(store: Store, line: str) -> list[tuple[str | int, ...]]:
    """The length of each of its two parts, and then the front of each rank in each."""
    keys, first = [store.key(part, line) for part in ("limit_line", "newer_line")], ("LIMIT", 0, 1, "WITHSCORES")
    fronts = (("ZRANGE", key, rank * RANK, "+inf", "BYSCORE", *first) for key in keys for rank in Priority)
    return [*(("ZCARD", key) for key in keys), *fronts]


def _lane_of(line: str) -> tuple[str, Priority]:
    """Where the steps of a window or a group go. The line of a batch's own cap names no queue."""
    match line.split(":", 3):
        case ["window" | "group", rank, _, queue]:
            return queue, Priority.BATCH if int(rank) == Priority.BATCH else Priority.NEW
    return "", Priority.BATCH


def _caps_of(store: Store, lines: list[str]) -> tuple[dict[str, list[str]], dict[str, int]]:
    """The caps that each line's steps need, and the room in each of those."""
    stored = store.commands(("HGET", store.key("limit", line), field("needs")) for line in lines)
    needs = {line: list(json.loads(text or "[]")) for line, text in zip(lines, stored, strict=True)}
    caps = sorted({cap for found in needs.values() for cap in found})
    measures = field("cap", "steps"), field("reserved", "steps")
    figures = store.commands(("HMGET", store.key("limit", cap), *measures) for cap in caps)
    room = {cap: max(int(most) - int(used or 0), 0) for cap, (most, used) in zip(caps, figures, strict=True) if most}
    return needs, room


@dataclass(frozen=True)
class Archiving:
    agents: set[str]
    """Those whose runs are archived."""
    unarchived: int
    oldest_seconds: float


def archiving(store: Store) -> Archiving:
    due, now = store.key("unarchived"), fleet.now(store)
    agents, count, first = store.commands(
        [("SMEMBERS", store.key("archiving")), ("ZCARD", due), ("ZRANGE", due, 0, 0, "WITHSCORES")]
    )
    return Archiving({name.decode() for name in agents}, count, max(now - float(first[1]), 0) / 1000 if first else 0)


def runs_by_status(store: Store) -> dict[Status, int]:
    counts = store.commands(("ZCARD", store.key("index", index("status", status))) for status in Status)
    return dict(zip(Status, counts, strict=True))


def counters(store: Store) -> dict[str, dict[str, float]]:
    """What the scripts have counted, by agent and then by name. An agent that has not run yet has no counts."""
    found: dict[str, dict[str, float]] = {listing.name: {} for listing in catalogue.read_all(store)}
    for counter, amount in store.command("HGETALL", store.key("counters")).items():
        name, _, agent = counter.decode().partition(" ")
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
