"""A node's view of the conversation, and its changes to it."""

from collections.abc import Callable, Iterable

from agentq.core.codec import digest
from agentq.llm.messages import Message, ToolCall
from agentq.store.records import HistoryEntry


class History:
    """Changes gather here until they are sealed into an entry.

    An entry's id is a digest of its content and its place, so a node that is entered again makes the same entries.
    """

    def __init__(self, head: str | None, load: Callable[[str | None], list[Message]], new_id: Callable[[], str]):
        self.head = head
        self._load = load
        self._new_id = new_id
        self._sealed: list[Message] | None = None
        self._open: list[Message] = []
        self._replaces = False
        self.changes = 0

    @property
    def messages(self) -> list[Message]:
        return [*self._earlier(), *self._open]

    @property
    def sealed(self) -> list[Message]:
        """The messages up to `head`."""
        return self._earlier()

    def append(self, messages: Iterable[Message]) -> None:
        self.changes += 1
        for message in messages:
            if not isinstance(message, Message):
                raise TypeError(f"The history takes messages, not {type(message).__name__}. Use Message.user(...).")
            self._open.append(message if message.id else self._named(message))

    def replace(self, messages: Iterable[Message]) -> None:
        given, present = list(messages), self.messages
        if given[: len(present)] == present:
            self.append(given[len(present) :])
        else:
            self._sealed, self._open, self._replaces = [], [], True
            self.append(given)

    def copy(self) -> "History":
        twin = History(self.head, self._load, self._new_id)
        twin._sealed, twin._open, twin._replaces = list(self._earlier()), list(self._open), self._replaces
        return twin

    def move_to(self, head: str | None) -> None:
        self.head, self._sealed, self._open, self._replaces = head, None, [], False

    def seal(self) -> HistoryEntry | None:
        if not self._open and not self._replaces:
            return None
        if self._sealed is not None:
            self._sealed += self._open
        documents = [message.model_dump(mode="json", exclude_none=True) for message in self._open]
        entry = HistoryEntry(digest(self.head, self._replaces, documents, size=8), self.head, self._replaces, documents)
        self.head, self._open, self._replaces = entry.id, [], False
        return entry

    def _named(self, message: Message) -> Message:
        """Gives it an id, and one to each call that a node wrote by hand, for its result to refer to."""
        parts = [
            part.model_copy(update={"id": f"call_{digest(self.head, len(self._open), index, part, size=8)}"})
            if isinstance(part, ToolCall) and not part.id
            else part
            for index, part in enumerate(message.parts)
        ]
        return message.model_copy(update={"id": self._new_id(), "parts": parts})

    def _earlier(self) -> list[Message]:
        if self._sealed is None:
            self._sealed = self._load(self.head)
        return self._sealed
