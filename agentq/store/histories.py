"""Reads a conversation: a chain of entries that are never changed, each naming the one before it."""

from agentq.llm.messages import Message
from agentq.store.store import Store


def view(store: Store, space: str, head: str | None) -> list[Message]:
    """What the model sees: the messages since the history was last replaced."""
    return _read(store, space, head, whole=False)


def transcript(store: Store, space: str, head: str | None) -> list[Message]:
    """Every message, those that were compressed away included. One that a rewrite kept appears once."""
    first_seen: dict[str | None, Message] = {}
    for message in _read(store, space, head, whole=True):
        first_seen.setdefault(message.id, message)
    return list(first_seen.values())


def thread_head(store: Store, space: str) -> tuple[bool, str | None]:
    """Whether the thread exists, and its head as its last ended run left it."""
    last_run, head = store.command("HMGET", store.key("thread", space), "last_run", "head")
    return last_run is not None, head and head.decode()


def _read(store: Store, space: str, head: str | None, whole: bool) -> list[Message]:
    if head is None:
        return []
    entries = store.transition("read_history", space=space, head=head, whole=whole)
    documents = store.unpack(space, list(entries))
    return [Message.model_validate(message) for messages in reversed(documents) for message in messages]
