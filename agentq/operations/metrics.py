"""Prometheus metrics. They are read from Redis, so one scrape covers the fleet and no count dies with a worker.

Labels hold only names that come from code: agents and queues. Never a run, a tenant or anything that a model wrote.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from agentq.store import figures, fleet, long_steps
from agentq.store.schema import STEP_SECONDS, Status
from agentq.store.store import Store

Counts = Mapping[str, Mapping[str, float]]

_STEP_BOUNDS = (*STEP_SECONDS, math.inf)
_LONG_STEP_SECONDS = 60
_TOTALS = (
    ("retries", "step_retries", "Steps that were put back to be tried again."),
    ("takeovers", "step_takeovers", "Steps taken over from a worker whose lease ran out."),
    ("archive:copied", "archive_copies", "Copies of runs that the archive has committed."),
    ("archive:failed", "archive_failures", "Tries to copy a run that failed, and will be made again."),
    ("model_calls", "model_calls", "Model calls that gave a reply."),
    ("unpriced_calls", "unpriced_model_calls", "Model calls left out of the cost, because their price is not known."),
    ("usd", "cost_usd", "What model calls have cost, in US dollars."),
)


@dataclass(frozen=True)
class _Reading:
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def render(store: Store) -> bytes:
    """The namespace's metrics in Prometheus's text format. Raises `Unavailable` if Redis is."""
    counts = figures.counters(store)
    return generate_latest(_Reading([*_present(store), *_totals(counts), _step_times(counts)]))


def _present(store: Store) -> Iterator[Metric]:
    load, workers = figures.load(store), fleet.workers(store)
    # One that drains takes from no queue, and its supervisor no longer counts it.
    occupied = long_steps.workers(store, _LONG_STEP_SECONDS) & {each.name for each in workers if each.queues}
    archive = figures.archiving(store)
    for name, meaning, value in (
        ("backlog", "All that needs a worker now, running steps included. Scale workers on it.", load.backlog),
        ("steps_running", "Steps that workers hold under a lease.", load.running),
        ("timers_due", "Sleeps, back-offs and deadlines that are due and wait for a worker's sweep.", load.due_timers),
        ("entry_queue_depth", "Submissions from Celery clients that no worker has accepted yet.", load.entries),
        ("batch_items_waiting", "Batch items that are not in a queue yet.", load.batch_items),
        ("malformed_messages", "Messages that were set aside because they could not be read.", load.malformed),
        ("archive_pending", "Ended runs that stay in Redis until the archive has their copy.", archive.unarchived),
        ("archive_oldest_seconds", "How long the oldest of them has waited.", archive.oldest_seconds),
        ("workers", "Live workers.", len(workers)),
        ("workers_in_long_steps", "Workers with a step over a minute old. Scale in no further.", len(occupied)),
        ("worker_slots", "Steps that the live workers can run at once.", sum(each.concurrency for each in workers)),
    ):
        yield GaugeMetricFamily(f"agentq_{name}", meaning, value)

    runs = GaugeMetricFamily("agentq_runs", "Runs that are stored, by status.", labels=["status"])
    for status, count in figures.runs_by_status(store).items():
        runs.add_metric([status.value], count)

    by_lane = ["queue", "priority"]
    depth = GaugeMetricFamily("agentq_queue_depth", "Steps that wait for a worker.", labels=by_lane)
    age = GaugeMetricFamily("agentq_queue_oldest_seconds", "How long the oldest of them has waited.", labels=by_lane)
    for lane in load.lanes:
        labels = [lane.queue, lane.priority.name.lower()]
        depth.add_metric(labels, lane.depth)
        age.add_metric(labels, lane.oldest_seconds)

    takers = GaugeMetricFamily("agentq_queue_workers", "Live workers that take from a queue.", labels=["queue"])
    for queue in dict.fromkeys(lane.queue for lane in load.lanes):
        takers.add_metric([queue], sum(queue in worker.queues.split() for worker in workers))
    yield from (runs, depth, age, takers)


def _totals(counts: Counts) -> Iterator[Metric]:
    ended = CounterMetricFamily("agentq_runs_ended", "Runs that have ended.", labels=["agent", "status"])
    tokens = CounterMetricFamily("agentq_tokens", "Tokens. Input includes the cached ones.", labels=["agent", "type"])
    tries = CounterMetricFamily("agentq_webhook_tries", "Tries to deliver a webhook.", labels=["agent", "outcome"])
    for agent, counted in counts.items():
        for outcome in ("delivered", "failed", "gone", "given_up"):
            tries.add_metric([agent, outcome], counted.get(f"webhooks:{outcome}", 0))
        for status in Status:
            if status.ended:
                ended.add_metric([agent, status.value], counted.get(f"ended_{status}", 0))
        for kind in ("input", "output", "cache_read", "cache_write"):
            tokens.add_metric([agent, kind], counted.get(f"{kind}_tokens", 0))
    yield from (ended, tokens, tries)

    for counter, name, meaning in _TOTALS:
        total = CounterMetricFamily(f"agentq_{name}", meaning, labels=["agent"])
        for agent, counted in counts.items():
            total.add_metric([agent], counted.get(counter, 0))
        yield total


def _step_times(counts: Counts) -> Metric:
    times = HistogramMetricFamily("agentq_step_seconds", "From a step's claim to its result.", labels=["agent", "kind"])
    for agent, counted in counts.items():
        for kind in ("node", "tool"):
            prefix = f"steps:{kind}:"
            seen = {float(name.removeprefix(prefix)): n for name, n in counted.items() if name.startswith(prefix)}
            buckets = [
                (
                    "+Inf" if bound == math.inf else str(float(bound)),
                    sum(count for upper, count in seen.items() if upper <= bound),
                )
                for bound in _STEP_BOUNDS
            ]
            times.add_metric([agent, kind], buckets, counted.get(f"step_seconds:{kind}", 0))
    return times
