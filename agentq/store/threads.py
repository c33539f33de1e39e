"""Lists threads, reads their histories in pages, and adds messages to them."""

import secrets
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, dropwhile
from typing import NamedTuple

from agentq.archive.rows import GroupCopy
from agentq.core.codec import Json, digest
from agentq.errors import Conflict, InvalidInput, Unavailable
from agentq.llm.messages import Message
from agentq.store import archived_lists, catalogue, copying, histories, indexes, restoring, scripts
from agentq.store.records import millis
from agentq.store.schema import RunRecord, field, index
from agentq.store.store import Store
from agentq.store.texts import Packer

_READS = 500
# A page is read in whole entries, so a long import is stored as many.
_ENTRY_MESSAGES = 10


class _Entry(NamedTuple):
    id: str
    replaces: bool
    messages: list[Json]


def page(
    store: Store, tenant: str | None, limit: int, before: str | None
) -> tuple[list[scripts.ListedThread], str | None]:
    """The last used threads of a tenant, or of all, and the cursor of the next page."""
    live, following = _live_page(store, tenant, limit, before)
    if not store.has_archive:
        return live, following
    stored = archived_lists.groups(store, "thread", tenant, limit + 1, before, _unless_used_since)
    merged = {thread.place: thread for thread in [*map(_listed, stored), *live]}
    return archived_lists.cut(merged, limit, following is not None)


def _unless_used_since(store: Store, copies: list[GroupCopy]) -> list[GroupCopy]:
    """A thread that has been used since its copy has moved up in Redis's list."""
    key = store.key("index", index("threads"))
    places = store.commands(("ZSCORE", key, copy.id) for copy in copies)
    named = ((copy, place) for copy, place in zip(copies, places, strict=True) if field("name") in copy.fields)
    return [copy for copy, place in named if place in (None, copy.position)]


def _listed(copy: GroupCopy) -> scripts.ListedThread:
    fields = {name: copy.fields.get(field(name)) or None for name in ("name", "tenant", "updated", "last_run")}
    agent = copy.fields.get(field("holder")) or copy.fields.get(field("agent"))
    return scripts.ListedThread.model_validate(fields | {"space": copy.id, "place": copy.position, "agent": agent})


def _live_page(
    store: Store, tenant: str | None, limit: int, before: str | None
) -> tuple[list[scripts.ListedThread], str | None]:
    listed: list[scripts.ListedThread] = []
    while True:
        wanted = min(limit - len(listed), _READS)
        if found := scripts.list_threads(store, index=_indexes(tenant)[-1], limit=wanted, before=before):
            listed, before = listed + found.threads, found.next
            if before is None or len(listed) == limit:
                return listed, before


def history(
    store: Store, tenant: str | None, name: str, limit: int | None, before: str | None, live: bool
) -> list[Message]:
    """The last `limit` messages before the one whose id is `before`, the oldest first."""
    space = indexes.thread_space(tenant, name)
    thread = histories.thread_state(store, space, name, live or before is not None)
    unsent = [message for opening in store.unpack(space, thread.openings) for message in opening]
    places = {}
    if limit is None and before is None:
        messages = histories.transcript(store, space, thread.head) + list(map(Message.model_validate, unsent))
    else:
        # Messages have no index. A reader asks next for what lies before its page, so each page leaves its place.
        start = before and store.command("HGET", store.key("history", space), field("place", digest(before)))
        found = _backwards(store, space, start.decode() if start else thread.head, limit)
        if not start:
            found = chain((("", message) for message in reversed(unsent)), found)
        if before is not None:
            found = dropwhile(lambda item: item[1].get("id") != before, found)
            if next(found, None) is None:
                raise InvalidInput(f"The thread has no message with the id {before[:100]!r}.", "before")
        messages = []
        for entry, message in found:
            messages.append(Message.model_validate(message))
            if len(messages) == limit:
                places = {digest(message.get("id")): entry} if entry else {}
                break
        messages.reverse()
    if places or not thread.listed:
        with suppress(Unavailable):  # Reading works while Redis takes no writes.
            scripts.note_thread(store, space=space, about=_about(tenant, name), places=places)
    return messages


def unfinished(store: Store, tenant: str | None, name: str) -> list[str]:
    """The ids of the run whose turn it is, and of those that wait behind it."""
    line = store.key("thread_line", indexes.thread_space(tenant, name))
    return [id.decode() for id in store.command("LRANGE", line, 0, -1)]


def opening(store: Store, run: RunRecord) -> list[Message]:
    """What the run was submitted with, as a user's message. An input with a secret field has none."""
    stored = store.command("HGET", store.key("run", run.id), field("opening"))
    return list(map(Message.model_validate, store.unpack(run.space, [stored.decode()])[0])) if stored else []


def append(store: Store, tenant: str | None, name: str, messages: Sequence[Message]) -> list[Message]:
    """Gives them as they are stored, each with an id."""
    space, pack = indexes.thread_space(tenant, name), Packer()
    named = [message if message.id else message.model_copy(update={"id": _new_id()}) for message in messages]
    entries: list[Mapping[str, str]] = []
    places: dict[str, str] = {}
    for start in range(0, len(named), _ENTRY_MESSAGES):
        id, part = _new_id(), slice(start, start + _ENTRY_MESSAGES)
        documents = [message.model_dump(mode="json", exclude_none=True) for message in named[part]]
        entries.append({"id": id, "messages": pack(documents)})
        places |= {digest(message.id): id for message in messages[part] if message.id}
    # The workers' setting counts, as it does for a run.
    published = (listing.thread_retention for listing in catalogue.read_all(store))
    lasts = max(published, default=millis(store.settings.thread_retention_seconds))
    restoring.thread(store, space)
    outcome = "thread_deleting"
    while outcome == "thread_deleting":  # The call has finished that.
        outcome = scripts.append_messages(
            store,
            space=space,
            about=_about(tenant, name),
            entries=entries,
            places=places,
            lasts=lasts,
            texts=pack.texts,
        )
    if outcome == "thread_full":
        raise histories.full_thread(name)
    if outcome == "thread_evicted":
        raise histories.evicted_thread(store, space, name)
    if outcome == "thread_busy":
        raise Conflict(
            f'The thread {name!r} has a run that has not ended. Wait for it, or submit with if_busy="steer".'
        )
    if outcome == "known_id":
        raise Conflict(f"The thread {name!r} already has a message with one of these ids, so none was added.")
    if store.has_archive:
        with suppress(Unavailable):  # It then stays in Redis, until its next run's copy takes it along.
            copying.copy_group(store, "thread", space, tenant)
    return named


def _backwards(store: Store, space: str, head: str | None, expected: int | None) -> Iterator[tuple[str, Json]]:
    """Each message with its entry's id, the newest first. One that a rewrite kept comes where it first stood."""
    entries = _entries(store, space, head, expected)
    ahead: deque[_Entry] = deque()
    while entry := ahead.popleft() if ahead else next(entries, None):
        if entry.replaces:  # It was made from the messages since the rewrite before it.
            for earlier in entries:
                ahead.append(earlier)
                if earlier.replaces:
                    break
        kept = {message.get("id") for earlier in ahead for message in earlier.messages} if entry.replaces else set()
        yield from ((entry.id, message) for message in reversed(entry.messages) if message.get("id") not in kept)


def _entries(store: Store, space: str, head: str | None, expected: int | None) -> Iterator[_Entry]:
    """They are read in small pages at first, since each may hold many messages."""
    most = min(expected or _READS, _READS) // 4 + 1
    while head:
        page, head = histories.page(store, space, head, True, most)
        stored = [entry.split(" ", 2) for entry in page.values()]
        documents = store.unpack(space, [document for _, _, document in stored])
        yield from (
            _Entry(id, mode == "=", messages)
            for id, (_, mode, _), messages in zip(page, stored, documents, strict=True)
        )
        most = min(most * 2, _READS)


def _indexes(tenant: str | None) -> list[str]:
    return [index("threads"), *([] if tenant is None else [index("tenant_threads", digest(tenant, size=16))])]


def _about(tenant: str | None, name: str) -> dict[str, str]:
    return {"name": name, "indexes": " ".join(_indexes(tenant))} | ({} if tenant is None else {"tenant": tenant})


def _new_id() -> str:
    return secrets.token_hex(8)
