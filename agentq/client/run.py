"""A handle on one run. It holds only the id, so keeping thousands costs nothing."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import Any, Generic, TypeVar, cast

from pydantic_core import to_jsonable_python

from agentq.client import forking, inspection, submission
from agentq.client.core import Core
from agentq.client.following import Feed, threaded
from agentq.client.reply_text import ReplyText
from agentq.client.views import Pending, RunInfo, moment
from agentq.core import payloads
from agentq.core.budget import Budget, measures
from agentq.core.codec import Json, notes, value_type, with_notes
from agentq.core.secrets import Given, checked
from agentq.errors import Conflict, RunCancelled, RunFailed, encodable
from agentq.events import Event
from agentq.llm.messages import Message
from agentq.store import event_log, histories, indexes, runs
from agentq.store.schema import AskKind, RunRecord, Status

T = TypeVar("T")

_HOW = {"approval": "approve or deny it", "question": "answer it", "interrupt": "resume the run"}


class Run(Generic[T]):
    """What `Client.submit` and `Client.get` give. Each method reads Redis, and raises `NotFound` once the run expires.

    run = client.submit("extract", text, output=Invoice)
    invoice = run.result(timeout=60)
    """

    def __init__(self, core: Core, id: str, output: Any = Any) -> None:
        self.id = id
        self._core = core
        self._store = core.store
        self._output = output

    def __repr__(self) -> str:
        return f"<Run {self.id}>"

    def status(self) -> Status:
        """Its status at this moment."""
        return self._record().status

    def info(self) -> RunInfo:
        """Its status, times, usage and error, and what it waits for."""
        return inspection.info(self._store, self._record())

    def result(self, timeout: float | None = None) -> T:
        """Waits for the output, through Redis outages too. It is of the handle's `output` type, or else plain JSON.

        Raises:
            RunFailed: The run failed. The error's `code` says how.
            RunCancelled: The run was cancelled.
            TimeoutError: It did not end within `timeout` seconds. The run goes on.
        """
        (output,) = self._ending(timeout)
        return output

    def events(self, after: str | None = None, *, follow: bool = True, timeout: float | None = None) -> Iterator[Event]:
        """The events after a cursor, or all of them. It goes on until the run ends, unless `follow` is False."""
        return iter(self._events(after, follow, timeout))

    def text(self, timeout: float | None = None) -> Iterator[str]:
        """The model's whole text so far, each time that it changes. Text from a discarded attempt drops out of it."""
        text = ReplyText()
        return (str(text) for event in self.events(timeout=timeout) if text.add(event))

    def history(self) -> list[Message]:
        """The full transcript, with its thread's earlier turns and whatever was compressed away."""
        run = self._record()
        return histories.transcript(self._store, run.space, run.head)

    def pending(self) -> list[Pending]:
        """What it, or a child run, waits for a person to do."""
        return [
            Pending(
                item.id,
                item.kind,
                item.name,
                item.arguments,
                item.answer_schema,
                moment(step.due) if step.due else None,
                item.note,
            )
            for step, item in runs.questions(self._store, self._record())
        ]

    def approve(self, id: str, arguments: dict[str, Any] | None = None) -> None:
        """Lets a tool call run, with other arguments if any are given."""
        top = self._top()
        schema = self._schema(top, id, "approval")
        edited = None if arguments is None else payloads.checked(arguments, schema, "arguments")
        self._answer(top, id, {"approved": True, "arguments": edited})

    def deny(self, id: str, reason: str = "") -> None:
        """The call does not run, and the model is given the reason."""
        self._schema(top := self._top(), id, "approval")
        self._answer(top, id, {"approved": False, "reason": payloads.checked(reason, {"type": "string"}, "reason")})

    def answer(self, id: str, value: Any) -> None:
        """Answers the pending question with this id.

        Raises:
            InvalidInput: The value does not fit the question's `schema`.
            Conflict: The question got another answer, or is no longer pending.
        """
        top = self._top()
        sent = payloads.sent(value, self._schema(top, id, "question"), "value")
        self._answer(top, id, {"value": sent["json"]} | ({"notes": notes(sent)} if notes(sent) else {}))

    def resume(self, id: str | None = None) -> None:
        """Goes on past one interrupt, or past all that are pending."""
        ids = [item.id for item in self.pending() if item.kind == "interrupt"] if id is None else [id]
        top = self._top()
        for interrupt in ids:
            self._schema(top, interrupt, "interrupt")
            self._answer(top, interrupt, {"resumed": True})

    def cancel(self) -> Status:
        """Ends it and its child runs. Gives its status, which is not `cancelled` if it had ended already."""
        return runs.cancel(self._store, self.id, "The run was cancelled.")

    def retry(self, *, max_steps: int | None = None, secrets: Given | None = None) -> None:
        """Takes a failed run up again at the step that failed. Its secrets went when it ended, so give them again."""
        runs.retry(self._store, self.id, submission.Options.of({"max_steps": max_steps}).max_steps, checked(secrets))

    def top_up(self, budget: Budget) -> None:
        """Adds to its budget, its batch's or a child run's. Where there are several, to those that are spent."""
        runs.top_up(self._store, inspection.budgets(self._store, self._record()), measures(budget))

    def fork(self, step: str, *, input: Any = ..., secrets: Given | None = None) -> Run[T]:
        """A new run that begins at one of this run's steps, with all that came before it and maybe another input.

        It has none of this run's secrets, so give it its own.
        """
        return Run(self._core, forking.fork(self._store, self._record(), step, input, checked(secrets)), self._output)

    def export(self) -> dict[str, Any]:
        """All that is stored of it and its child runs, as plain JSON."""
        return self._export(with_history=True)

    def delete(self) -> None:
        """Removes an ended run and its child runs. What it said in a thread stays with the thread."""
        runs.delete(self._store, self.id)

    def _record(self) -> RunRecord:
        return runs.load(self._store, self.id)

    def _top(self) -> RunRecord:
        return runs.top(self._store, self._record())

    def _export(self, with_history: bool) -> dict[str, Any]:
        run = self._record()
        documents = {name: runs.document(self._store, run, name) for name in ("input", "output")}
        parts: dict[str, Any] = {"history": self.history()} if with_history else {}
        parts |= {"events": list(self.events(follow=False)), "pending": self.pending()}
        children = runs.load_many(self._store, runs.ids(self._store, indexes.names(parent=self.id)))
        exported: dict[str, Any] = to_jsonable_python(self.info().model_dump() | documents | parts)
        return exported | {"children": [Run(self._core, child.id).export() for child in children]}

    def _value(self, run: RunRecord) -> T:
        if run.error and run.status is Status.FAILED:
            raise RunFailed(run.error.message, run.error.code)
        if run.error:
            raise RunCancelled(run.error.message)
        output: T = runs.document(self._store, run, "output")
        if self._output is Any:
            return output
        stored = with_notes(output, runs.document(self._store, run, "output_notes"))
        return cast(T, value_type(self._output).load(stored, strict=False))

    def _ending(self, timeout: float | None) -> Feed[T]:
        def read() -> tuple[list[T], bool]:
            run = self._record()
            return ([self._value(run)], True) if run.status.ended else ([], False)

        return Feed(self._core, self._store.key("has_ended", self.id), read, timeout, f"The run {self.id} did not end")

    def _events(self, after: str | None, follow: bool, timeout: float | None) -> Feed[Event]:
        def read() -> tuple[list[Event], bool]:
            nonlocal after
            run = self._record()  # Read first, so that an ended run's last events are all there.
            events = event_log.read(self._store, run.id, run.space, after)
            if not events and run.status.ended:
                runs.check_has_events(self._store, run)
            after = events[-1].cursor if events else after
            return events, len(events) < event_log.PAGE and (run.status.ended or not follow)

        channel = self._store.key("has_events", self.id)
        return Feed(self._core, channel, read, timeout, f"The run {self.id} did not end", patient=follow)

    def _schema(self, top: RunRecord, id: str, kind: AskKind) -> dict[str, Any] | None:
        asked = runs.question(self._store, top, encodable(id))
        if asked and asked.kind != kind:
            raise Conflict(f"{id!r} is of the kind {asked.kind!r}: {_HOW[asked.kind]}.")
        return asked.answer_schema if asked else None

    def _answer(self, top: RunRecord, id: str, value: Json) -> None:
        runs.answer(self._store, top.id, encodable(id), value)


class AsyncRun(Generic[T]):
    """`Run` for asyncio. A wait takes no thread."""

    def __init__(self, run: Run[T]) -> None:
        self.id = run.id
        self._sync = run

    def __repr__(self) -> str:
        return f"<AsyncRun {self.id}>"

    async def result(self, timeout: float | None = None) -> T:
        """See `Run.result`."""
        (output,) = [output async for output in self._sync._ending(timeout)]
        return output

    def events(
        self, after: str | None = None, *, follow: bool = True, timeout: float | None = None
    ) -> AsyncIterator[Event]:
        """`Run.events`, for `async for`."""
        return aiter(self._sync._events(after, follow, timeout))

    async def text(self, timeout: float | None = None) -> AsyncIterator[str]:
        """`Run.text`, for `async for`."""
        text = ReplyText()
        async for event in self.events(timeout=timeout):
            if text.add(event):
                yield str(text)

    async def fork(self, step: str, *, input: Any = ..., secrets: Given | None = None) -> AsyncRun[T]:
        """See `Run.fork`."""
        return AsyncRun(await asyncio.to_thread(self._sync.fork, step, input=input, secrets=secrets))

    status = threaded(Run.status)
    info = threaded(Run.info)
    history = threaded(Run.history)
    pending = threaded(Run.pending)
    approve = threaded(Run.approve)
    deny = threaded(Run.deny)
    answer = threaded(Run.answer)
    resume = threaded(Run.resume)
    cancel = threaded(Run.cancel)
    retry = threaded(Run.retry)
    top_up = threaded(Run.top_up)
    export = threaded(Run.export)
    delete = threaded(Run.delete)
