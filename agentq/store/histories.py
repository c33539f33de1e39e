"""Reads a conversation: a chain of entries that are never changed, each naming the one before it."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from cachetools import LRUCache

from agentq.core import limits
from agentq.errors import AgentqError, Conflict, NotFound
from agentq.llm.messages import Message
from agentq.store import calling, restoring, scripts, shelf, texts
from agentq.store.records import HistoryEntry
from agentq.store.store import Evicted, NewerFormat, Store

# To send so few entries again costs less than to ask about them.
_FEW = 8
_FIRST_PAGE = 16
_LARGEST_PAGE = 2000
_CACHE_BYTES = 32 * 1024 * 1024


def _size(entries: dict[str, str]) -> int:
    return sum(map(len, entries.values()))


_cache: LRUCache[str, dict[str, str]] = LRUCache(_CACHE_BYTES, getsizeof=_size)
_cache_lock = threading.Lock()


def view(store: Store, space: str, head: str | None) -> list[Message]:
    """What the model sees: the messages since the history was last replaced."""
    return _read(store, space, head, whole=False)


def cached_view(store: Store, space: str, head: str | None) -> list[Message]:
    """`view` for a worker, which needs one at every step. It keeps a long one, and reads only the newest entries."""
    key, entries = store.key("history", space), dict[str, str]()
    with _cache_lock:
        kept = _cache.get(key, {})
    while head:
        if entries and head in kept:  # The first page is always read, so that an eviction is noticed.
            entries[head] = kept[head]
            head = _previous_in_view(kept[head])
        else:
            most = min(_FIRST_PAGE + 3 * len(entries), _LARGEST_PAGE) if kept else None
            found, head = page(store, space, head, whole=False, most=most)
            entries |= found
    if len(entries) > _FIRST_PAGE and _size(entries) <= _CACHE_BYTES:
        with _cache_lock:
            _cache[key] = entries
    newest_first = shelf.unpack(store, space, [entry.split(" ", 2)[2] for entry in entries.values()])
    return [Message.model_validate(item) for messages in reversed(newest_first) for item in messages]


def transcript(store: Store, space: str, head: str | None) -> list[Message]:
    """Every message, those that were compressed away included. One that a rewrite kept appears once."""
    first_seen: dict[str | None, Message] = {}
    for message in _read(store, space, head, whole=True):
        first_seen.setdefault(message.id, message)
    return list(first_seen.values())


class Chains:
    """Many views of one conversation, which share the entries that they have in common."""

    def __init__(self, store: Store, space: str, heads: Iterable[str | None]) -> None:
        """Give the newest heads first, since their chains hold most of the rest. One that is gone is passed over."""
        self._entries: dict[str, tuple[str | None, list[Message]]] = {}
        for head in heads:
            if head not in self._entries:
                with suppress(Evicted):
                    self._entries |= self._load(store, space, head)

    def has(self, head: str | None) -> bool:
        return head is None or head in self._entries

    def view(self, head: str | None) -> list[Message]:
        return self.since(None, head) or []

    def since(self, earlier: str | None, head: str | None) -> list[Message] | None:
        """What the view at `head` adds to that at `earlier`. None if it does not begin with that."""
        newest_first = []
        while head and head != earlier:
            head, messages = self._entries[head]
            newest_first.append(messages)
        return [message for messages in reversed(newest_first) for message in messages] if head == earlier else None

    def _load(self, store: Store, space: str, head: str | None) -> dict[str, tuple[str | None, list[Message]]]:
        loaded = {}
        for page in _pages(store, space, head, whole=False):
            new = {id: entry for id, entry in page.items() if id not in self._entries}
            documents = store.unpack(space, [entry.split(" ", 2)[2] for entry in new.values()])
            for (id, entry), messages in zip(new.items(), documents, strict=True):
                loaded[id] = _previous_in_view(entry), list(map(Message.model_validate, messages))
            if len(new) < len(page):
                break
        return loaded


def of_thread(store: Store, space: str, name: str) -> list[Message]:
    """The transcript as the thread's last ended run left it."""
    return transcript(store, space, thread_state(store, space, name).head)


def thread_state(store: Store, space: str, name: str, live: bool = False) -> scripts.ThreadState:
    """Raises unless the thread can be read."""
    restoring.thread(store, space)
    thread = scripts.read_thread(store, space=space, live=live)
    if thread.state == "newer":
        raise NewerFormat(thread.format)
    if thread.state == "evicted":
        raise evicted_thread(store, space, name)
    if thread.state == "unknown":
        raise NotFound(f"No thread is named {name!r}. It may have expired, or belong to another tenant.")
    return thread


def without_stored(store: Store, space: str, entries: Sequence[HistoryEntry]) -> Sequence[HistoryEntry]:
    """Leaves out those of a replay's entries, oldest first, that an earlier attempt is known to have stored.

    An entry is never stored before the one that it names, so one that is there vouches for its whole chain.
    """
    if len(entries) <= _FEW:
        return entries
    # The newest holds what was added since the last recorded call.
    if not store.command("HEXISTS", store.key("history", space), stored := entries[-2].id):
        return entries
    previous = {entry.id: entry.previous for entry in entries}
    while stored in previous:
        stored = previous.pop(stored) or ""
    return [entry for entry in entries if entry.id in previous]


def evicted_thread(store: Store, space: str, name: str | None) -> AgentqError:
    if not store.has_archive and restoring.is_archived_thread(store, space):
        return restoring.unreachable(f"The thread {name!r}")
    return Evicted(f"The history of the thread {name!r}", "Delete the thread to begin it again.")


def full_thread(name: str | None) -> Conflict:
    return Conflict(
        f"The thread {name!r} has stored more than the limit of {limits.THREAD_BYTES >> 20:,} MB. "
        "Go on in a new thread, or delete this one to begin it again."
    )


def copy(store: Store, space: str, head: str | None, to_run: str) -> None:
    """Stages the history up to `head` for a run that is about to be submitted. If none is, the copy expires."""
    copied: set[str] = set()
    for page in _pages(store, space, head, whole=True):
        names = {name for entry in page.values() for name in texts.marks(entry)} - copied
        copied |= names
        calling.stage(store, run_id=to_run, is_fork=True, history=page, texts=shelf.fetch(store, space, list(names)))


def _read(store: Store, space: str, head: str | None, whole: bool) -> list[Message]:
    newest_first = [
        messages
        for page in _pages(store, space, head, whole)
        for messages in store.unpack(space, [entry.split(" ", 2)[2] for entry in page.values()])
    ]
    return [Message.model_validate(item) for messages in reversed(newest_first) for item in messages]


def _previous_in_view(entry: str) -> str | None:
    previous, mode, _ = entry.split(" ", 2)
    return None if previous == "-" or mode == "=" else previous


def _pages(store: Store, space: str, head: str | None, whole: bool) -> Iterator[dict[str, str]]:
    """The stored entries by id, the newest first."""
    while head:
        entries, head = page(store, space, head, whole)
        yield entries


def page(
    store: Store, space: str, head: str, whole: bool, most: int | None = None
) -> tuple[dict[str, str], str | None]:
    """Some stored entries by id, the newest first, and the id of the one before them."""
    if (found := scripts.read_history(store, space=space, head=head, whole=whole, most=most)) is None:
        raise Evicted("A part of this conversation")
    ids = [head, *(entry.partition(" ")[0] for entry in found.entries)]
    return dict(zip(ids, found.entries, strict=False)), found.next
