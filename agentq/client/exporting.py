"""The `record` of an export: what a run asked of the world and what it got, which is all that a replay needs."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from agentq.client import model_calls, steps
from agentq.client.model_calls import ModelCall
from agentq.client.steps import Step
from agentq.core.codec import Json, Stored, with_notes
from agentq.llm.messages import Message
from agentq.llm.model import ModelRequest
from agentq.store import event_log, histories, requests, runs, trail
from agentq.store.event_log import Entry
from agentq.store.schema import Private, Question, RunRecord, field
from agentq.store.store import Store

_NOTES = set(Stored.__annotations__)


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Start(_Part):
    input: Json
    """A `Stored`."""
    history: list[Message]
    """What its thread, or the run that it was forked from, had left."""
    cursor: Json = None
    """Where a fork began."""


class Call(ModelCall):
    slot: int | None
    """Its context call's place in the step. A request that was sent again has the same."""
    changes: dict[str, Json] | None
    """Its request's fields that differ from those of the last request. `messages` follow the first `kept` of that."""
    kept: int


class Remembered(_Part):
    step: str
    node: str
    slot: int
    asked: str
    value: Json


class Answer(_Part):
    step: str
    node: str
    question: Question
    answer: Json


class Recording(_Part):
    start: Start
    parent_step: str | None
    max_steps: int
    steps: list[Step]
    model_calls: list[Call]
    remembered: list[Remembered]
    answers: list[Answer]

    @classmethod
    def of(cls, store: Store, run: RunRecord) -> Self:
        unfinished = runs.steps(store, run.id)
        entries = list(event_log.entries(store, run, {*steps.TYPES, *trail.TYPES, Private.REMEMBERED}))
        return cls(
            start=_start(store, run, entries),
            parent_step=run.parent_step,
            max_steps=run.max_steps,
            steps=steps.of(store, run, entries, unfinished),
            model_calls=list(_calls(model_calls.of(store, run, trail.model_calls(entries)))),
            remembered=[Remembered(**shown(kept)) for kept in _records(store, run, entries, Private.REMEMBERED)],
            answers=[_answer(kept) for kept in _records(store, run, entries, Private.ANSWER)],
        )

    def requests(self) -> Iterator[ModelRequest | None]:
        """That of each model call."""
        fields: dict[str, Any] = {"messages": []}
        for call in self.model_calls:
            if call.changes is not None:
                messages = [*fields["messages"][: call.kept], *map(Message.model_validate, call.changes["messages"])]
                fields = fields | call.changes | {"messages": messages}
            yield None if call.changes is None else requests.adapter().validate_python(fields)


def _start(store: Store, run: RunRecord, entries: Sequence[Entry]) -> Start:
    first = next((entry.step for entry in entries if entry.type == "node_started"), None)
    cursor = first and runs.document(store, run, field("checkpoint", first))
    return Start(
        input=shown(with_notes(runs.document(store, run, "input"), runs.document(store, run, "input_notes"))),
        history=histories.view(store, run.space, cursor["scope"].get("head")) if cursor else [],
        cursor=shown(cursor) if run.forked_from else None,
    )


def _calls(calls: Sequence[ModelCall]) -> Iterator[Call]:
    earlier, last, messages = None, dict[str, Any](), list[Message]()
    for call in calls:
        if not (stored := call._stored):
            yield Call(**dict(call), slot=None, changes=None, kept=0)
            continue
        # To put each request together whole would take a time that grows with the square of the calls.
        if request := stored.after(earlier) if earlier else None:
            kept, added = len(messages), request.messages
        else:
            request = stored.rebuild()
            kept = requests.shared(request.messages, messages)
            added = request.messages[kept:]
        changes = {name: value for name, value in vars(request).items() if name not in last or value != last[name]}
        earlier, last, messages[kept:] = stored, vars(request), added
        yield Call(**dict(call), slot=stored.sent.slot, changes=changes | {"messages": list(added)}, kept=kept)


def _records(store: Store, run: RunRecord, entries: Sequence[Entry], type: Private) -> Iterator[dict[str, Json]]:
    wanted = [entry for entry in entries if entry.type == type and entry.record]
    for entry, record in zip(wanted, store.unpack(run.space, [entry.record or "" for entry in wanted]), strict=True):
        yield {"step": entry.step, "node": entry.node} | entry.data | record


def _answer(kept: dict[str, Json]) -> Answer:
    if (answer := kept["answer"]) and _reveals(answer.get("notes"), answer.get("value")):
        del answer["notes"]
    return Answer(**kept)


def shown(document: Json) -> Json:
    """The document without the notes of any `Stored` whose notes have what its plain JSON hides, such as a secret."""
    if isinstance(document, list):
        return list(map(shown, document))
    if not isinstance(document, dict):
        return document
    if "json" in document and document.keys() <= _NOTES:
        notes = {name: note for name, note in document.items() if name != "json"}
        return {"json": shown(document["json"])} | ({} if _reveals(notes, document["json"]) else notes)
    return {name: shown(item) for name, item in document.items()}


def _reveals(notes: Json, plain: Json) -> bool:
    public = {name for item in _objects(plain) for name in item} | {"root"}
    for item in _objects(notes):
        fields = [*item.get("parts", ()), *(at[1:] for at in item.get("at", ()) if str(at).startswith("."))]
        if "secret" in item or not public.issuperset(fields):
            return True
    return False


def _objects(document: Json) -> Iterator[dict[str, Json]]:
    if isinstance(document, dict):
        yield document
    for item in document.values() if isinstance(document, dict) else document if isinstance(document, list) else ():
        yield from _objects(item)
