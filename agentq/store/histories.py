"""Reads a conversation: a chain of entries that are never changed, each naming the one before it."""

from agentq.errors import NotFound
from agentq.llm.messages import Message
from agentq.store import scripts
from agentq.store.store import Evicted, Store


def view(store: Store, space: str, head: str | None) -> list[Message]:
    """What the model sees: the messages since the history was last replaced."""
    return _read(store, space, head, whole=False)


def transcript(store: Store, space: str, head: str | None) -> list[Message]:
    """Every message, those that were compressed away included. One that a rewrite kept appears once."""
    first_seen: dict[str | None, Message] = {}
    for message in _read(store, space, head, whole=True):
        first_seen.setdefault(message.id, message)
    return list(first_seen.values())


def of_thread(store: Store, space: str, name: str) -> list[Message]:
    """The transcript as the thread's last ended run left it."""
    thread = scripts.read_thread(store, space=space)
    if thread.state == "evicted":
        raise evicted_thread(name)
    if thread.state == "unknown":
        raise NotFound(f"No thread is named {name!r}. It may have expired, or belong to another tenant.")
    return transcript(store, space, thread.head)


def evicted_thread(name: str | None) -> Evicted:
    return Evicted(f"The history of the thread {name!r}", "Delete the thread to begin it again.")


def _read(store: Store, space: str, head: str | None, whole: bool) -> list[Message]:
    if head is None:
        return []
    if (entries := scripts.read_history(store, space=space, head=head, whole=whole)) is None:
        raise Evicted("A part of this conversation")
    return [Message.model_validate(item) for messages in reversed(store.unpack(space, entries)) for item in messages]
