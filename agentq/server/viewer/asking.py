"""What a run and its child runs ask of a person, each item with the run that asks it."""

from dataclasses import dataclass
from typing import Any

from agentq.client.views import Pending
from agentq.server.viewer import fields
from agentq.store import event_log, runs
from agentq.store.schema import Private, RunRecord
from agentq.store.store import Store


@dataclass(frozen=True)
class Item:
    pending: Pending
    asker: RunRecord
    fields: list[fields.Field]
    refused_answer: Any = None
    """For a question that is asked again, the answer to correct."""


def items(store: Store, run: RunRecord, pending: list[Pending]) -> list[Item]:
    """Leaves out what has been answered since `pending` was read."""
    steps = runs.open_steps(store, runs.acting(store, run)) if pending else ()
    askers = {step.ask: (owner, step.id) for owner, step in steps if step.ask}
    return [_item(store, item, *askers[item.id]) for item in pending if item.id in askers]


def _item(store: Store, pending: Pending, asker: RunRecord, step: str) -> Item:
    if pending.kind != "question":
        return Item(pending, asker, [])
    refused = _last_answer(store, asker, step) if "refused" in pending.arguments else None
    return Item(pending, asker, fields.of(pending.schema), refused)


def _last_answer(store: Store, run: RunRecord, step: str) -> Any:
    """The one that was last given to the node which asks at this step."""
    visit = step.rpartition(".")[0]
    answers = event_log.entries(store, run, {Private.ANSWER})
    records = [entry.record for entry in answers if entry.record and entry.step.rpartition(".")[0] == visit]
    return (store.unpack(run.space, records[-1:])[0]["answer"] or {}).get("value") if records else None
