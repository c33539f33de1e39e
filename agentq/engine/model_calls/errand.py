"""Takes one Message Batch a step further: sends it, finds it again, asks after it or hands out its results.

That a batch is about to be sent is saved first. If its id then never comes, nobody sends it again until the provider's
list shows that no batch there can be this one.
"""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import islice

from agentq.core import masking
from agentq.core.codec import Json
from agentq.engine.model_calls import billing
from agentq.engine.model_calls.batched_call import group_of
from agentq.engine.runtime import Runtime
from agentq.errors import ModelError, describe, encodable
from agentq.llm.claude import batches
from agentq.llm.claude.batches import Batches, NeverSent
from agentq.llm.claude.options import Block
from agentq.llm.claude.refusals import Refusal
from agentq.llm.claude.wire import Reading
from agentq.llm.messages import Reply
from agentq.llm.prices import Itemized
from agentq.llm.providers import Claude
from agentq.store import message_batches, scripts
from agentq.store.message_batches import Result
from agentq.store.records import ReplyBill, millis
from agentq.store.schema import BatchedCall, MessageBatch

log = logging.getLogger("agentq")

_DAY = 86_400
_RESULTS_KEPT = 29 * _DAY
# How far the provider's clock may be behind Redis's.
_SKEW = 600
_MOST_SENDS = 3
# Another worker may have the right account, as during a deploy.
_MOST_MISSES = 10
_PAGE = 20


class Errand:
    def __init__(self, runtime: Runtime, taken: scripts.TakenBatch, token: str, batch: MessageBatch) -> None:
        self._store = runtime.store
        self._prices = runtime.prices
        self._taken = taken
        self._token = token
        self._batch = batch
        self._window = runtime.settings.message_batch_seconds
        self._mask = masking.Mask(())
        batch.began = batch.began or taken.now

    def run(self, model: Claude | None) -> float:
        """Gives the seconds until the batch is due again."""
        batch, earlier_problem = self._batch, self._batch.problem
        self._mask = masking.Mask([model.api_key] if model and model.api_key else ())
        try:
            if batch.sending is None and not self._is_sent_with(model):
                self._fail_all(
                    "The agent's model changed before its Message Batch was sent. "
                    "A model function must give the same account each time that it is asked for a run."
                )
            elif model is None:
                self._go_without_account()
            else:
                api = Batches(model._sdk_client(), model._options)
                delay = self._poll(api) if batch.id else self._find(api) if batch.sending else self._send(api)
                batch.problem, batch.misses, batch.keyless = None, 0, None
                return delay
        except Exception as error:
            if isinstance(error, ModelError) and batch.sending is None:  # Such as a missing key.
                self._give_all(self._outcome(error))
            batch.problem = self._told(str(error) if isinstance(error, Refusal) else describe(error))
            if batch.problem != earlier_problem:
                log.warning("A Message Batch of %r has met a problem. %s", self._taken.agent, batch.problem)
            batch.misses = batch.misses + 1 if isinstance(error, Refusal) and error.status == 404 else 0
            if batch.misses and not self._is_sent_with(model) and self._is_unwanted:
                self._go_without_account()  # With no secrets, the model function has given another account.
                return 0
            if batch.misses >= _MOST_MISSES or self._age > _RESULTS_KEPT:
                self._fail_all(f"The call's Message Batch is lost. {batch.problem}")
            return max(getattr(error, "retry_after", None) or 0, self._pause)
        return 0

    def save(self, delay: float) -> bool:
        """Gives False if another courier has taken the batch over."""
        taken, record = self._taken, self._batch.model_dump_json(exclude_defaults=True)
        return scripts.keep_message_batch(
            self._store, agent=taken.agent, id=taken.id, token=self._token, delay=millis(delay), record=record
        )

    def _is_still_ours(self) -> bool:
        """Saves the batch, and renews the lease."""
        return self.save(self._store.settings.lease_seconds)

    def _is_sent_with(self, model: Claude | None) -> bool:
        return model is not None and group_of(self._taken.agent, model) == self._batch.group

    @property
    def _is_unwanted(self) -> bool:
        return all(call.standing == "unwanted" for call in self._calls())

    @property
    def _age(self) -> float:
        return (self._taken.now - self._batch.began) / 1000

    @property
    def _pause(self) -> float:
        return min(max(self._age / 10, self._window / 5), self._window * 6)

    def _send(self, api: Batches) -> float:
        batch, listed = self._batch, list(self._calls())
        bodies = message_batches.bodies(self._store, [call.id for call in listed if call.standing == "awaited"])
        ids = [id for id, _ in bodies]
        batch.sending, batch.size, batch.sends = self._taken.now, len(ids), batch.sends + 1
        if not self._is_still_ours():
            return 0
        self._deliver([Result(id) for id in {call.id for call in listed}.difference(ids)])
        if not ids:
            return 0
        try:
            batch.id = api.create(bodies)
        except (Refusal, ModelError) as error:
            if not _may_have_been_taken(error):
                batch.sending, batch.sends = None, batch.sends - 1
                self._turned_away(error, ids)
            raise
        if self._is_still_ours():
            message_batches.note_sent(self._store, batch.id, ids, self._taken.now)
        elif not (latest := message_batches.read(self._store, self._taken.id)) or latest.sends != batch.sends:
            api.cancel(batch.id)  # This worker stalled for so long that another has sent the calls again.
        return self._pause

    def _turned_away(self, error: Refusal | ModelError, ids: Sequence[str]) -> None:
        if not isinstance(error, Refusal):
            return
        if error.is_transient and self._age < _DAY:  # The account's queue may be full until other batches end.
            return
        if (named := re.search(r"\brequests\.(\d+)", error.said)) and int(named[1]) < len(ids):
            self._deliver([Result(ids[int(named[1])], self._outcome(error))])
        elif error.status in (404, 405, 413, 501):
            advice = "It took no Message Batch, so leave out batch=True for this server, or send smaller requests."
            self._give_all(self._outcome(ModelError(f"{error} {advice}", "model_rejected")))
        else:
            self._give_all(self._outcome(error))

    def _find(self, api: Batches) -> float:
        """The list shows a batch's size and time, but only its results show whose calls it has."""
        batch = self._batch
        assert batch.sending is not None
        if batch.doubted is None:  # The provider may still be reading the request.
            batch.doubted = self._taken.now
            return max(3 * self._window, self._store.settings.lease_seconds)
        if batch.candidates is None:
            alike = [found.id for found in api.made_since(batch.sending / 1000 - _SKEW) if found.size == batch.size]
            batch.candidates = message_batches.unaccounted_for(self._store, alike)
        for id in list(batch.candidates):
            if (is_ours := self._has_our_calls(api, id)) is False:
                batch.candidates.remove(id)
            elif is_ours:
                batch.id = id
                return 0
        if batch.candidates:
            return self._pause
        batch.sending = batch.doubted = batch.candidates = None
        if batch.sends >= _MOST_SENDS:
            self._fail_all(f"The call's Message Batch was sent {batch.sends} times, and the API never took it.")
        return 0

    def _has_our_calls(self, api: Batches, id: str) -> bool | None:
        """None while that cannot be told."""
        try:
            if not api.status(id).has_ended:
                return None
            first = [call for call, _ in islice(api.results(id), 1)]
        except Refusal as refusal:
            if refusal.status != 404:  # Its owner may have deleted it.
                raise
            return False
        return bool(first and message_batches.find_calls(self._store, self._taken.id, first))

    def _poll(self, api: Batches) -> float:
        assert self._batch.id is not None
        status = api.status(self._batch.id)
        if not status.has_ended:
            # The API cannot cancel one call of a batch.
            if not status.is_cancelled and self._is_unwanted:
                api.cancel(status.id)
                return self._window / 5
            return self._pause
        results, count = api.results(status.id), 0
        while page := dict(islice(results, _PAGE)):
            count += len(page)
            waiting = message_batches.find_calls(self._store, self._taken.id, list(page))
            self._deliver([self._result(id, call, page[id]) for id, call in waiting.items()])
        if count < status.size and self._age < 2 * _DAY:
            raise ModelError(f"Only {count:,} of the {status.size:,} results of {status.id} came.", transient=True)
        self._fail_all(f"The Message Batch {status.id} has no result for this call.")
        return 0

    def _result(self, id: str, call: BatchedCall, result: Block) -> Result:
        read = batches.read(result, Reading(**call.reading))
        if not isinstance(read, Reply):
            return Result(id, self._outcome(read))
        bill = billing.bill_of(self._prices.at(self._taken.prices), call.model, None, read.usage)
        outcome = {"reply": read.model_dump(mode="json"), "stop_detail": read.stop_detail}
        return Result(id, outcome, ReplyBill(**dict(bill), reply=read))

    def _go_without_account(self) -> None:
        """A run's own key goes when the run ends. Only a worker that has served the batch may still remember it."""
        if not self._is_unwanted:
            raise ModelError("None of its runs gives the Claude that it was sent with, so its results cannot be read.")
        batch, now = self._batch, self._taken.now
        batch.keyless = batch.keyless or now
        if now - batch.keyless < millis(max(3 * self._window, 1)) or not self._is_still_ours():
            return
        log.warning(
            "The Message Batch %s of %r cannot be cancelled or read, since its key went with its runs.",
            batch.id,
            self._taken.agent,
        )
        self._write_off()

    def _write_off(self) -> None:
        """Its calls count as others do that are cut off."""
        prices, ids = self._prices.at(self._taken.prices), (call.id for call in list(self._calls()))
        while page := list(islice(ids, _PAGE)):
            results = []
            for id, call in message_batches.find_calls(self._store, self._taken.id, page).items():
                usage = Itemized(input_tokens=call.input_tokens, batched=True)
                results.append(Result(id, bill=billing.bill_of(prices, call.model, None, usage, model_calls=0)))
            self._deliver(results)

    def _outcome(self, error: Refusal | ModelError) -> Json:
        if isinstance(error, Refusal):
            # A call's own step must not pause the model for what the whole batch was told.
            return {"refusal": asdict(error) | {"said": self._told(error.said), "retry_after": None}}
        return {"error": {"message": self._told(error.message), "code": error.code, "transient": error.transient}}

    def _told(self, text: str) -> str:
        return encodable(self._store.settings.redact(self._mask.text(text)))[:2000]

    def _fail_all(self, reason: str) -> None:
        """Their steps back off and ask again."""
        self._give_all(self._outcome(ModelError(reason, transient=True)))

    def _give_all(self, outcome: Json) -> None:
        if self._is_still_ours():  # Their steps would otherwise ask again for what another courier may be sending.
            self._deliver([Result(call.id, outcome) for call in self._calls()])

    def _calls(self) -> Iterable[scripts.ListedCall]:
        return message_batches.calls(self._store, self._taken.id)

    def _deliver(self, results: Sequence[Result]) -> None:
        message_batches.deliver(self._store, self._taken.id, results)


def _may_have_been_taken(error: Refusal | ModelError) -> bool:
    if isinstance(error, Refusal):
        return error.status in (None, 408) or ((error.status or 0) >= 500 and error.status not in (501, 529))
    return not isinstance(error, NeverSent) and error.code != "model_auth"
