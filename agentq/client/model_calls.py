"""A run's model calls, each with its request rebuilt from the history."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from pydantic import BaseModel, ConfigDict, PrivateAttr

from agentq.client.views import moment
from agentq.core.codec import Json
from agentq.llm.messages import Reply, Usage
from agentq.llm.model import ModelRequest
from agentq.store import trail
from agentq.store.histories import Chains
from agentq.store.outcomes import RunError
from agentq.store.requests import StoredRequest
from agentq.store.schema import RunRecord, SentRequest
from agentq.store.store import Store
from agentq.store.trail import CallRecord


class ModelCall(BaseModel):
    """One request that was sent to a model, and what came of it. `run.model_calls()` gives them.

    ```python
    for call in run.model_calls():
        print(call.request.system, call.request.messages[-1].text, call.reply and call.reply.text)
    ```
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    number: int
    """Its place among the run's calls, from 1."""
    step: str
    node: str
    attempt: int
    model: str
    provider: str | None
    started_at: datetime
    ended_at: datetime | None
    usage: Usage
    """What it was billed for. A call that was cut off is billed as far as it got."""
    cost_usd: float | None
    """None if the model's price is not known, or version 0.1 made the call."""
    reply: Reply | None
    """As the model gave it, before any hook, even if it was then rejected."""
    error: RunError | None
    """Why it gave no reply, or none that could be used. The code is `cut_off` if its attempt or its run ended first."""

    _stored: StoredRequest | None = PrivateAttr(None)

    @cached_property
    def request(self) -> ModelRequest | None:
        """As it was sent, after every hook, with the run's secrets masked. None if version 0.1 made the call."""
        return self._stored.rebuild() if self._stored else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ModelCall) and self.model_dump() == other.model_dump()

    def __hash__(self) -> int:
        return hash((self.number, self.started_at))


def read(store: Store, run: RunRecord) -> list[ModelCall]:
    return of(store, run, trail.read_model_calls(store, run))


def of(store: Store, run: RunRecord, records: Sequence[CallRecord]) -> list[ModelCall]:
    """All is read now. Each request is put together when it is first used, since together they grow as a square."""
    documents = store.unpack(run.space, [kept or "null" for call in records for kept in (call.request, call.reply)])
    sent = [document and SentRequest.model_validate(document) for document in documents[::2]]
    heads = (head for request in reversed(sent) if request for head in (request.head, request.between))
    chains = Chains(store, run.space, heads)
    calls = [_view(record, reply) for record, reply in zip(records, documents[1::2], strict=True)]
    for call, request in zip(calls, sent, strict=True):
        if request and chains.has(request.head) and chains.has(request.between):
            call._stored = StoredRequest(request, chains)
    return calls


def _view(call: CallRecord, reply: Json) -> ModelCall:
    return ModelCall(
        number=call.number,
        step=call.step,
        node=call.node,
        attempt=call.attempt,
        model=call.model,
        provider=call.provider,
        started_at=moment(call.started),
        ended_at=moment(call.ended) if call.ended else None,
        usage=call.usage,
        cost_usd=call.usd if call.billed else 0,
        reply=reply and Reply(message=reply["message"], stop_reason=call.stop_reason or "", usage=call.usage),
        error=RunError(code=call.error_code, message=call.error or "", node=call.node) if call.error_code else None,
    )
