"""Reads where steps stand in the lines and lanes. `lua/lib/lines.lua` says how the lines work."""

from collections.abc import Iterable

from agentq.store.schema import PRIORITY_SEPARATOR, RunRecord, StepRecord, field
from agentq.store.store import Store


def lane_name(queue: str, priority: int) -> str:
    """That of the broker's list too."""
    return f"{queue}{PRIORITY_SEPARATOR}{priority:d}" if priority else queue


def leaders(store: Store, lines: Iterable[str]) -> dict[str, StepRecord]:
    """The step that leads each of these lines that is a group's."""
    groups = [line for line in lines if line.startswith("group:")]
    stored = store.commands(("HGET", store.key("limit", group), field("leader")) for group in groups)
    addresses = {group: address.decode().split() for group, address in zip(groups, stored, strict=True) if address}
    records = store.commands(("HGET", store.key("steps", run), step) for run, step in addresses.values())
    found = {
        group: StepRecord.model_validate_json(text) for group, text in zip(addresses, records, strict=True) if text
    }
    return {group: step for group, step in found.items() if group in step.holds}


def unclaimed_since(store: Store, steps: Iterable[tuple[RunRecord, StepRecord]]) -> dict[str, float]:
    """By queue, when the first was sent of those of these steps that no worker has taken."""
    queued = [(run, step) for run, step in steps if step.state == "queued" and not step.token]
    times = store.commands(
        ("ZSCORE", store.key("lane", lane_name(step.queue, step.priority)), f"{run.id} {step.id}")
        for run, step in queued
    )
    sent = [(float(time), step.queue) for (_, step), time in zip(queued, times, strict=True) if time]
    return {queue: time for time, queue in sorted(sent, reverse=True)}
