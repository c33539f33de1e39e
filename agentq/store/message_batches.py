"""Model calls that wait for a Message Batch, and the batches that gather them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from agentq.core.chunks import chunks
from agentq.core.codec import Json
from agentq.errors import NotFound, Unavailable
from agentq.store import restoring, runs, scripts, steps
from agentq.store.records import Progress, millis
from agentq.store.schema import Batched, BatchedCall, Bill, MessageBatch, RunRecord, field
from agentq.store.steps import Committer
from agentq.store.store import Store
from agentq.store.texts import Packer

_DAY = 86_400_000
_PAGE = 100


@dataclass(frozen=True)
class NewCall:
    id: str
    call: BatchedCall
    body: bytes
    batch: MessageBatch
    """The one to begin, unless its group has one that is still gathering."""


@dataclass(frozen=True)
class Result:
    id: str
    outcome: Json = None
    """With None, the call was not made, and its step asks again."""
    bill: Bill | None = None


# What a step does.


def wait(committer: Committer, progress: Progress, batched: Batched, new: NewCall | None) -> bool:
    """With no `new` call, it waits again for the last of `batched`."""
    store = committer.store
    commit, pack = committer.pack(progress)
    joining = None
    if new:
        # It stays out of the script, which would hold Redis while it parsed a large one.
        store.command("SET", store.key("batched_request", new.id), new.body, "PX", _DAY)
        joining = scripts.Joining(
            call=new.call.model_dump_json(exclude_defaults=True),
            bytes=len(new.body),
            group=new.batch.group,
            batch=new.batch.model_dump_json(exclude_defaults=True),
            window=millis(store.settings.message_batch_seconds),
        )
    return scripts.await_message_batch(store, commit=commit, texts=pack.texts, batched=batched.for_lua(), new=joining)


def outcomes(store: Store, run: RunRecord, batched: Batched) -> tuple[list[Json], bool]:
    """Those that have come, in order, and whether the last call is still on its way."""
    names = (field("batched", id) for id in batched.calls)
    is_pending, stored = store.commands(
        [
            ("HEXISTS", store.key("batched_calls", batched.batch), batched.calls[-1]),
            ("HMGET", store.key("run", run.id), *names),
        ]
    )
    return store.unpack(run.space, [document.decode() for document in stored if document]), bool(is_pending)


def reject(committer: Committer, progress: Progress, turn: int) -> bool:
    commit, pack = committer.pack(progress)
    return scripts.reject_batched(committer.store, commit=commit, texts=pack.texts, turn=turn)


# What a courier does.


def calls(store: Store, batch: str) -> Iterator[scripts.ListedCall]:
    cursor, seen = "0", set[str]()
    while True:
        page = scripts.read_batched_calls(store, batch_id=batch, cursor=cursor)
        yield from (listed for listed in page.calls if listed.id not in seen)  # A scan may repeat itself.
        seen.update(listed.id for listed in page.calls)
        if (cursor := page.next) == "0":
            return


def find_calls(store: Store, batch: str, ids: Sequence[str]) -> dict[str, BatchedCall]:
    """Those that have not yet had their result."""
    found = store.command("HMGET", store.key("batched_calls", batch), *ids)
    return {id: BatchedCall.model_validate_json(call) for id, call in zip(ids, found, strict=True) if call}


def bodies(store: Store, ids: Sequence[str]) -> list[tuple[str, bytes]]:
    """Leaves out any that Redis no longer has."""
    pages = chunks(ids, _PAGE)
    found = (
        body for page in pages for body in store.commands(("GET", store.key("batched_request", id)) for id in page)
    )
    return [(id, body) for id, body in zip(ids, found, strict=True) if body]


def note_sent(store: Store, provider_id: str, ids: Sequence[str], now: int) -> None:
    key = store.key("batches_sent")
    store.commands([("ZADD", key, now, provider_id), ("PEXPIRE", key, _DAY)])
    if old := store.command("ZRANGEBYSCORE", key, "-inf", now - _DAY, "LIMIT", 0, _PAGE):
        store.command("ZREM", key, *old)
    for page in chunks(ids, _PAGE):
        store.command("UNLINK", *(store.key("batched_request", id) for id in page))


def unaccounted_for(store: Store, provider_ids: Sequence[str]) -> list[str]:
    """Those that are not known to be another of this fleet's batches."""
    sent = store.command("ZMSCORE", store.key("batches_sent"), *provider_ids) if provider_ids else []
    return [id for id, when in zip(provider_ids, sent, strict=True) if when is None]


def deliver(store: Store, batch: str, results: Sequence[Result]) -> None:
    """Only the first result of a call counts."""
    for page in chunks(results, _PAGE):
        packed, texts = [], dict[str, str]()
        for result in page:
            item, pack = scripts.BatchedResult(id=result.id, texts=[]), Packer()
            if result.outcome is not None:
                item["outcome"] = pack(result.outcome)
            if result.bill:
                item["bill"] = steps.packed_bill(result.bill, pack)
            item["texts"] = list(pack.texts)
            packed.append(item)
            texts |= pack.texts
        if store.has_archive:
            _restore_runs(store, batch, [item["id"] for item in packed])
        scripts.deliver_batched(store, batch_id=batch, results=packed, texts=texts)


def _restore_runs(store: Store, batch: str, calls: Sequence[str]) -> None:
    """A run that ended while it waited may have left Redis by now. The others' results do not wait for the archive."""
    stored = store.command("HMGET", store.key("batched_calls", batch), *calls)
    with suppress(Unavailable, NotFound):
        for run in runs.load_many(store, [BatchedCall.model_validate_json(call).run for call in stored if call]):
            top = runs.top(store, run) if run.archived else run
            if top.archived and top.batch:
                restoring.batch(store, top.batch)


def read(store: Store, batch: str) -> MessageBatch | None:
    found = store.command("HGET", store.key("message_batch", batch), field("record"))
    return MessageBatch.model_validate_json(found) if found else None


def of_agents(store: Store, agents: Sequence[str]) -> Mapping[str, list[MessageBatch]]:
    """Some of each agent's unfinished batches."""
    listed = store.commands(("ZRANGE", store.key("message_batches", agent), 0, _PAGE - 1) for agent in agents)
    return {
        agent: [batch for id in ids if (batch := read(store, id.decode()))]
        for agent, ids in zip(agents, listed, strict=True)
        if ids
    }
