"""A model request as the record keeps it: by reference to the history, so that a long run stores no message twice."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache

from pydantic import TypeAdapter

from agentq.core import limits, masking
from agentq.core.codec import Json, digest
from agentq.llm.conversation import sequel, well_formed
from agentq.llm.messages import Message
from agentq.llm.model import ModelRequest
from agentq.store.histories import Chains
from agentq.store.records import HistoryEntry, Repeated
from agentq.store.schema import SentRequest
from agentq.store.store import Store

# To send so few entries again costs less than to ask about them.
_FEW = 8
_SETUP = [field.name for field in fields(ModelRequest) if field.name not in ("messages", "system")]


@dataclass(frozen=True)
class CallSite:
    """Where in its step a model is being called, and the conversation that is stored up to there."""

    slot: int
    head: str | None
    messages: Sequence[Message]
    """`well_formed` of the history at `head`."""


def describe(request: ModelRequest, site: CallSite) -> tuple[dict[str, Json], list[HistoryEntry]]:
    """The fields of a `SentRequest`, and the entries of its own chain. Raises `ValueError` if it cannot be stored."""
    record: dict[str, Json] = {
        "slot": site.slot,
        "system": Repeated(request.system),
        "setup": Repeated({name: getattr(request, name) for name in _SETUP}),
    }
    if site.head:
        record["head"] = site.head
    if (sent := request.messages) is site.messages:
        return record, []
    first = shared(sent, site.messages)
    last = shared(sent[first:][::-1], site.messages[first:][::-1])
    if first < max(len(sent), len(site.messages)):
        record["first"], record["last"] = first, last
    if chain := _chain(sent[first : len(sent) - last]):
        record["between"] = chain[-1].id
    return record, chain


def shared(these: Sequence[object], those: Sequence[object]) -> int:
    """How many items the two begin with alike."""
    pairs = enumerate(zip(these, those, strict=False))
    return next((at for at, (this, that) in pairs if this is not that and this != that), min(len(these), len(those)))


def _chain(messages: Sequence[Message]) -> list[HistoryEntry]:
    """An entry for each, so that the next request, which likely begins with the same ones, adds only its own."""
    chain: list[HistoryEntry] = []
    for message in messages:
        previous, document = chain[-1].id if chain else None, message.model_dump(mode="json", exclude_none=True)
        limits.check_stored(len(masking.encode([document])), limits.VALUE_BYTES, "A message")
        chain.append(HistoryEntry(digest("sent", previous, document, size=8), previous, False, [document]))
    return chain


def without_stored(store: Store, space: str, chain: Sequence[HistoryEntry]) -> Sequence[HistoryEntry]:
    if len(chain) <= _FEW:
        return chain
    stored = store.commands(("HEXISTS", store.key("history", space), entry.id) for entry in chain)
    return [entry for entry, is_stored in zip(chain, stored, strict=True) if not is_stored]


@dataclass(frozen=True)
class StoredRequest:
    sent: SentRequest
    chains: Chains
    """They have loaded its `head` and `between`."""

    def rebuild(self) -> ModelRequest:
        sent, messages = self.sent, well_formed(self.chains.view(self.sent.head))
        if sent.first is not None:
            messages[sent.first : len(messages) - sent.last] = self.chains.view(sent.between)
        return self._with(messages)

    def after(self, earlier: "StoredRequest") -> ModelRequest | None:
        """The request with only the messages that it adds to an earlier one. None unless it goes on from its reply."""
        if self.sent.first is not None or earlier.sent.first is not None:
            return None
        added = self.chains.since(earlier.sent.head, self.sent.head)
        return self._with(messages) if added and (messages := sequel(added)) else None

    def _with(self, messages: list[Message]) -> ModelRequest:
        return adapter().validate_python(self.sent.setup | {"system": self.sent.system, "messages": messages})


@cache
def adapter() -> TypeAdapter[ModelRequest]:
    return TypeAdapter(ModelRequest)
