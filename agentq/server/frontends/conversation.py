"""What a page can do to its thread, whichever protocol it speaks. Of the messages it sends, only the last counts."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from agentq.client.client import Client
from agentq.client.run import Run
from agentq.client.views import Pending
from agentq.core.codec import Json, digest
from agentq.errors import Conflict, NotFound
from agentq.llm.messages import Message
from agentq.server.frontends import items
from agentq.server.frontends.attachments import Prompt
from agentq.server.frontends.items import Item
from agentq.store import runs, threads
from agentq.store.schema import RunRecord, Status
from agentq.store.submitting import Busy, KeyReused, ThreadBusy

PAGE = 50
NO_REWRITING = "A thread keeps what was said, so a message cannot be edited or answered again. Send a new message."


@dataclass(frozen=True)
class Answer:
    """A person's word on a pending item. To refuse a question or an interrupt is to cancel the run."""

    agrees: bool
    reason: str = ""
    arguments: dict[str, Json] | None = None
    value: Json = None


class Page(NamedTuple):
    items: list[Item]
    before: str | None
    """The cursor of the page before it."""
    active: str | None
    """The run in progress. The page has its user's message, and its events have the rest."""


class Conversation:
    def __init__(self, client: Client, agent: str, name: str, tenant: str | None) -> None:
        self._client, self._agent, self._store = client, agent, client._core.store
        self._thread = client.thread(name, tenant=tenant)

    def active(self) -> Run[Json] | None:
        return next((self._client.get(id) for id in self._unfinished()[:1]), None)

    def latest(self) -> Run[Json] | None:
        return self.active() or next((self._client.get(run.id) for run in self._newest()), None)

    def find(self, id: str) -> Run[Json] | None:
        """The run that a page's id names, if that is one of this thread's."""
        with suppress(NotFound):
            run = self._client.get(items.run_of(id))
            if self._is_ours(run._record()):
                return run
        return None

    def send(self, message_id: str, prompt: Prompt, if_busy: Busy) -> Run[Json]:
        """The same message again gives the same run."""
        thread, active = self._thread, self.active()
        # Its response would stay empty for as long as nobody answered.
        is_stuck = if_busy != "interrupt" and active is not None and bool(active.pending())
        try:
            return self._client.submit(
                self._agent,
                prompt,
                thread=thread.name,
                tenant=thread.tenant,
                if_busy="reject" if is_stuck else if_busy,
                idempotency_key=f"chat-{digest(thread.name, message_id, size=16)}",
            )
        except ThreadBusy:
            if is_stuck:
                raise Conflict("The agent waits for an answer. Give that, or stop it, before a new message.") from None
            raise
        except KeyReused:  # The page chose no key. It has reused a message's id.
            raise Conflict(NO_REWRITING) from None

    def send_again(self, message_id: str, prompt: Prompt, if_busy: Busy) -> Run[Json]:
        """Takes a failed turn up again, and sends a message that never arrived."""
        newest = self._newest()
        run = self.latest() if items.is_stored(message_id) else self.send(message_id, prompt, if_busy)
        if run is None:
            raise Conflict(NO_REWRITING)
        record = run._record()
        if record.status is Status.FAILED:
            self._client._core.caller.need("control")
            run.retry()
        elif record.status.ended and any(record.sequence <= other.sequence for other in newest):
            raise Conflict(NO_REWRITING)
        return run

    def answer(self, run: Run[Json], answers: Mapping[str, Answer]) -> None:
        """One that comes too late is passed over, and the page is then shown what happened instead."""
        for item in run.pending():
            if answer := answers.get(items.named(run.id, item.id)):
                with suppress(Conflict):
                    self._answer(run, item, answer)

    def stop(self) -> None:
        for id in reversed(self._unfinished()):  # Or each would begin as the one ahead of it ended.
            self._client.get(id).cancel()

    def page(self, limit: int = PAGE, before: str | None = None) -> Page:
        while True:
            active = self._unfinished()[:1] if before is None else []
            messages, is_first = self._history(limit, before)
            if before is not None or self._unfinished()[:1] == active:  # Or a turn has ended between the reads.
                break
        cursor = None if is_first else messages[0].id
        for run in runs.load_many(self._store, active):
            messages = _with_opening(messages, threads.opening(self._store, run), is_retried=bool(run.thread_bytes))
        return Page(items.of_history(messages), cursor, next(iter(active), None))

    def _history(self, limit: int, before: str | None) -> tuple[list[Message], bool]:
        """A page that parts no result from its call, and whether it is the first."""
        try:
            messages = self._thread.history(limit=limit, before=before)
        except NotFound:  # A page makes up its thread's name before anything is said.
            return [], True
        is_first = len(messages) < limit
        while not is_first and messages[0].role == "tool":
            earlier = self._thread.history(limit=1, before=messages[0].id)
            messages, is_first = earlier + messages, not earlier
        return messages, is_first

    def _answer(self, run: Run[Json], item: Pending, answer: Answer) -> None:
        if item.kind == "approval" and answer.agrees:
            run.approve(item.id, answer.arguments)
        elif item.kind == "approval":
            run.deny(item.id, answer.reason)
        elif not answer.agrees:
            self._client._core.caller.need("control")
            run.cancel()
        elif item.kind == "question":
            run.answer(item.id, answer.value)
        else:
            run.resume(item.id)

    def _unfinished(self) -> list[str]:
        return threads.unfinished(self._store, self._thread.tenant, self._thread.name)

    def _newest(self) -> list[RunRecord]:
        page = self._client.runs(thread=self._thread.name, tenant=self._thread.tenant, limit=1)
        return [run for run in runs.load_many(self._store, [run.id for run in page.runs]) if self._is_ours(run)]

    def _is_ours(self, run: RunRecord) -> bool:
        return (run.thread, run.tenant, run.parent) == (self._thread.name, self._thread.tenant, None)


def _with_opening(messages: list[Message], opening: list[Message], is_retried: bool) -> list[Message]:
    """A run that has failed once has left its messages in the thread, and its events will show them again."""
    if not (is_retried and opening):
        return messages + opening
    places = [place for place, message in enumerate(messages) if message.parts == opening[0].parts]
    return messages[: places[-1] + 1] if places else messages + opening
