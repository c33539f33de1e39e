"""A model call that goes through a Message Batch. Its node waits, and is entered again when the outcome is there.

A refused request may be sent again in another form, so a call can take several rounds. Each entry replays the outcomes
of the earlier ones, and so comes to the same next request. `courier` does the rest.
"""

from __future__ import annotations

import time
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from agentq.core import masking
from agentq.core.codec import Json, digest
from agentq.core.signals import Signal
from agentq.engine import files, pricing, spans
from agentq.engine.attempt import Attempt
from agentq.engine.model_calls import billing, recording
from agentq.errors import ModelError, RunFailed
from agentq.llm import keys
from agentq.llm.claude.options import CONFIDENTIAL
from agentq.llm.endpoints import Endpoint
from agentq.llm.messages import Reply
from agentq.llm.model import ModelRequest, check_stop_reason
from agentq.llm.providers import Claude
from agentq.llm.tokens import TYPICAL
from agentq.store import message_batches
from agentq.store.message_batches import NewCall
from agentq.store.schema import Batched, BatchedCall, MessageBatch

if TYPE_CHECKING:
    from agentq.llm.claude.wire import Exchange


@dataclass(eq=False)
class AwaitBatch(Signal):
    """Enter this step again when its call has an outcome."""

    batched: Batched
    new: NewCall | None

    def commit(self, attempt: Attempt) -> None:
        attempt.commit(lambda progress: message_batches.wait(attempt.committer, progress, self.batched, self.new))


def group_of(agent: str, model: Claude) -> str:
    """Calls can share a batch if the same workers host them, and all that is not in their bodies is the same."""
    options = model._options
    return digest(agent, model.account, options.headers, [options.fields.get(name) for name in CONFIDENTIAL], size=12)


class Rounds:
    """What one model call has asked of Message Batches so far. It does nothing for a call that is made directly."""

    def __init__(self, attempt: Attempt, request: ModelRequest, slot: int, version: str) -> None:
        self._attempt = attempt
        self._request = request
        self._slot = slot
        self._version = version
        self._earlier: Batched | None = None
        self._outcomes: list[Json] = []
        self._is_pending = False
        self._replayed = 0

    def resume(self, found: Sequence[Endpoint]) -> list[Endpoint]:
        """The endpoints to try. If one has been asked already it comes first, and is not admitted again."""
        attempt, earlier = self._attempt, self._attempt.claim.step.batched
        attempt.admitted_to = None
        if not earlier or earlier.slot != self._slot or earlier.rejected not in (None, self._turn):
            return list(found)
        if earlier.asked != self._asked:
            if earlier.version != self._version:
                return list(found)
            self._earlier = earlier
            self.reject()
            raise RunFailed(
                "It was entered again for its Message Batch's reply, and asked the model something else. "
                "Put whatever varies, such as the time or a random value, inside ctx.once(...).",
                "replay_mismatch",
            )
        outcomes, is_pending = message_batches.outcomes(attempt.store, attempt.claim.run, earlier)
        asked = next((endpoint for endpoint in found if endpoint.key == earlier.endpoint), None)
        if asked is None:  # A deploy has changed the model or its key. A reply that is paid for still serves.
            if not (is_pending or (outcomes and "reply" in outcomes[-1])):
                return list(found)
            asked, outcomes = found[0], [] if is_pending else outcomes[-1:]
        self._earlier, self._outcomes, self._is_pending = earlier, outcomes, is_pending
        # One that was handed back unsent has lost its reservation.
        attempt.admitted_to = asked if outcomes or is_pending else None
        # Earlier batched ones have had their turn. The step keeps only this one's outcomes, so they would alternate.
        place = next(place for place, endpoint in enumerate(found) if endpoint is asked)
        return [asked, *(endpoint for endpoint in found[:place] if not endpoint.is_batched), *found[place + 1 :]]

    def serves(self, endpoint: Endpoint) -> bool:
        return endpoint.is_batched or endpoint is self._attempt.admitted_to

    @property
    def seconds(self) -> float:
        """Since the call was first made."""
        return max(time.time() - self._earlier.began, 0) if self._earlier else 0

    def reply(self, endpoint: Endpoint, request: ModelRequest, streams: bool) -> Reply:
        """Raises `AwaitBatch` until it is there. It was billed when it came."""
        if endpoint is not self._attempt.admitted_to:
            self._earlier, self._outcomes, self._is_pending, self._replayed = None, [], False, 0
        if self._earlier and self._is_pending:
            raise AwaitBatch(self._earlier, None)
        replayed = self._replayed
        try:
            is_reply = replayed < len(self._outcomes) and "reply" in self._outcomes[replayed]
            reply = self._replay() if is_reply else self._negotiate(endpoint, request)
            check_stop_reason(reply, request)
        except ModelError as error:
            if replayed < self._replayed == len(self._outcomes):  # An earlier round's is in the record already.
                recording.failed(self._attempt, error)
            raise
        with spans.model_span(request, endpoint) as describe_reply:
            describe_reply(reply)
        self._attempt.tokens += reply.usage.input_tokens + reply.usage.output_tokens
        if streams and reply.text:
            self._attempt.text(masking.text(reply.text), first=True)
        return reply

    def reject(self) -> None:
        """The call has ended in an error, so its outcomes must not answer a retry."""
        if self._earlier:
            self._attempt.commit(lambda progress: message_batches.reject(self._attempt.committer, progress, self._turn))

    @property
    def _turn(self) -> int:
        """It grows with each retry. An attempt that takes over from a lost worker has the same, and pays no more."""
        step = self._attempt.claim.step
        return step.attempt - step.lost - step.handovers

    @property
    def _asked(self) -> str:
        return digest(masking.value([message.text for message in self._request.messages[-1:]]), size=6)

    def _negotiate(self, endpoint: Endpoint, request: ModelRequest) -> Reply:
        from agentq.llm.claude import adapter, wire  # They load the SDK.

        model = endpoint.model
        if not isinstance(model, Claude):
            raise ModelError("The agent's model has changed while its call was in a Message Batch.", transient=True)

        def send(exchange: Exchange) -> Reply:
            if self._replayed < len(self._outcomes):
                return self._replay()
            recording.started(self._attempt, request, provider=endpoint.named_provider)
            raise self._queued(endpoint, model, exchange)

        try:
            return adapter.negotiate(wire.Exchange(files.with_files(self._attempt, request), model._options), send)
        except ModelError as error:
            keys.hide(error, model.api_key)
            raise

    def _replay(self) -> Reply:
        outcome = self._outcomes[self._replayed]
        self._replayed += 1
        if "reply" in outcome:
            return Reply.model_validate(outcome["reply"] | {"stop_detail": outcome["stop_detail"]})
        if "error" in outcome:
            raise ModelError(**outcome["error"])
        from agentq.llm.claude.refusals import Refusal

        raise Refusal(**outcome["refusal"])

    def _queued(self, endpoint: Endpoint, model: Claude, exchange: Exchange) -> AwaitBatch:
        run, step, id = self._attempt.claim.run, self._attempt.claim.step, uuid.uuid4().hex
        earlier = self._earlier
        batched = Batched(
            slot=self._slot,
            asked=self._asked,
            version=self._version,
            endpoint=endpoint.key,
            began=earlier.began if earlier else time.time(),
            calls=[*(earlier.calls[: len(self._outcomes)] if earlier else ()), id],
            wants=earlier.wants if earlier else None,
        )
        call = BatchedCall(
            run=run.id,
            created=run.created,
            step=step.id,
            node=step.node,
            attempt=step.attempt,
            model=endpoint.name,
            reading=asdict(exchange.reading),
            input_tokens=TYPICAL.of_request(exchange.request),
        )
        if self._attempt.runtime.prices.at(self._attempt.claim.prices).gaps(pricing.of_endpoint(endpoint)):
            billing.note_unpriced(self._attempt, endpoint)
        body = {name: value for name, value in exchange.marked(automatic=True).items() if name not in CONFIDENTIAL}
        return AwaitBatch(
            batched, NewCall(id, call, masking.encode(body), MessageBatch(group=group_of(run.agent, model)))
        )
