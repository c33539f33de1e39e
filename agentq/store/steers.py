"""Reads the steers of a run: those that wait in its thread's line, and those that have joined it."""

from dataclasses import dataclass

from agentq.core import limits
from agentq.core.codec import Json, Stored, with_notes
from agentq.store import event_log, runs
from agentq.store.schema import RunRecord, StepRecord, field
from agentq.store.store import Store


@dataclass(frozen=True)
class Steer:
    run: RunRecord
    input: Stored
    secrets: str | None
    """Encrypted."""


def waiting_for(store: Store, run: RunRecord) -> list[Steer]:
    """Those that may join this run, in order: each is for an agent that has had it."""
    line = store.command("LRANGE", store.key("thread_line", run.space), 1, limits.STEERS)
    agents = {run.agent, run.submitted_to, *run.handed_by}
    behind = runs.load_live(store, [id.decode() for id in line])
    due = [other for other in behind if other.steer and other.agent in agents and not other.paused]
    found = []
    for steer in due[: limits.STEERS - len(run.steers)]:
        fields = store.command("HMGET", store.key("run", steer.id), *map(field, ("input", "input_notes", "secrets")))
        input, notes, secrets = (value and value.decode() for value in fields)
        if input:  # It may have been cancelled and deleted meanwhile.
            found.append(Steer(steer, with_notes(*store.unpack(run.space, [input, notes or "null"])), secrets))
    return found


def taken_by(store: Store, run: RunRecord, step: StepRecord) -> list[Json]:
    """The messages that have joined the run at this step."""
    joined = event_log.entries(store, run, ["steered"]) if run.steers else ()
    return [message for entry in joined if entry.step == step.id for message in entry.data["messages"]]
