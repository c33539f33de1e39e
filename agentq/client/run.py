"""A handle on one run. It holds only the id, so keeping thousands costs nothing."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import Any, Generic, TypeVar, cast

from pydantic_core import to_jsonable_python

from agentq.client import checks, erasing, forking, inspection, model_calls, steps, submission
from agentq.client.callers import Forbidden
from agentq.client.core import Core
from agentq.client.event_reader import EventReader
from agentq.client.exporting import Recording
from agentq.client.files import AsyncRunFiles
from agentq.client.following import Feed, threaded
from agentq.client.model_calls import ModelCall
from agentq.client.reply_text import ReplyText
from agentq.client.steps import Step
from agentq.client.views import Pending, RunInfo, moment
from agentq.core import limits, payloads
from agentq.core.budget import Budget
from agentq.core.codec import Json, notes, value_type, with_notes
from agentq.core.secrets import Given, checked
from agentq.errors import Conflict, RunCancelled, RunFailed
from agentq.events import Event
from agentq.files.handles import RunFiles, info_of
from agentq.files.view import View
from agentq.llm.messages import Message
from agentq.store import controls, event_log, files, histories, indexes, restarts, runs
from agentq.store.schema import AskKind, RunRecord, Status

T = TypeVar("T")

_HOW = {"approval": "approve or deny it", "question": "answer it", "interrupt": "resume the run"}


class Run(Generic[T]):
    """What `Client.submit` and `Client.get` give. Each method reads Redis, and raises `NotFound` once the run expires.

    ```python
    run = client.submit("extract", text, output=Invoice)
    invoice = run.result(timeout=60)
    ```

    Every control takes `by`, the name of whoever used it, and the run's events keep that name.
    """

    def __init__(self, core: Core, id: str, output: Any = Any) -> None:
        self.id = id
        self._core = core
        self._store = core.store
        self._output = output

    def __repr__(self) -> str:
        return f"<Run {self.id}>"

    @property
    def files(self) -> RunFiles:
        """What it was given and what its tree has written so far, as in `run.files.read("report.md")`."""
        return RunFiles(View(self._store, self._record))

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

    def events(
        self, after: str | None = None, *, follow: bool = True, timeout: float | None = None, children: bool = False
    ) -> Iterator[Event]:
        """The events after a cursor, or all of them. It goes on until the run ends, unless `follow` is False.

        With `children`, those of its child runs at every depth come too, each with its own `run_id`.
        """
        return iter(self._events(after, follow, timeout, children))

    def text(self, timeout: float | None = None) -> Iterator[str]:
        """The model's whole text so far, each time that it changes. Text from a discarded attempt drops out of it."""
        text = ReplyText()
        return (str(text) for event in self.events(timeout=timeout) if text.add(event))

    def history(self) -> list[Message]:
        """The full transcript, with its thread's earlier turns and whatever was compressed away."""
        run = self._acting()
        return histories.transcript(self._store, run.space, run.head)

    def steps(self) -> list[Step]:
        """Its node visits and tool calls so far, each with all of its attempts. A child run has its own."""
        return steps.read(self._store, self._record())

    def model_calls(self) -> list[ModelCall]:
        """Each request that it has sent to a model, with the reply and the usage. A child run has its own.

        Calls that failed are among them, and replies that were rejected and never joined the history.
        """
        return model_calls.read(self._store, self._record())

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
            for step, item in runs.questions(self._store, self._acting())
        ]

    def approve(self, id: str, arguments: dict[str, Any] | None = None, *, by: str | None = None) -> None:
        """Lets a tool call run, with other arguments if any are given."""
        top = self._top()
        schema = self._schema(top, id, "approval")
        edited = None if arguments is None else payloads.checked(arguments, schema, "arguments")
        self._answer(top, id, {"approved": True, "arguments": edited}, "approved", by)

    def deny(self, id: str, reason: str = "", *, by: str | None = None) -> None:
        """The call does not run, and the model is given the reason."""
        self._schema(top := self._top(), id, "approval")
        reason = payloads.checked(reason, {"type": "string"}, "reason")
        self._answer(top, id, {"approved": False, "reason": reason}, "denied", by)

    def answer(self, id: str, value: Any, *, by: str | None = None) -> None:
        """Answers the pending question with this id.

        Raises:
            InvalidInput: The value does not fit the question's `schema`.
            Conflict: The question got another answer, or is no longer pending.
        """
        top = self._top()
        sent = payloads.sent(value, self._schema(top, id, "question"), "value")
        self._answer(top, id, {"value": sent["json"]} | ({"notes": notes(sent)} if notes(sent) else {}), "answered", by)

    def pause(self, *, by: str | None = None) -> None:
        """Stops it and its child runs from starting steps and model calls, until `resume`.

        What is running goes on to its end, and nothing is lost. The run's deadline and time-outs still count.
        Raises `Conflict` if it has ended.
        """
        controls.pause(self._store, self._acting().id, self._core.caller.by(by))

    def resume(self, id: str | None = None, *, by: str | None = None) -> None:
        """Goes on after `pause`. If it is not paused, goes on past all pending interrupts. An `id` names just one."""
        by = self._core.caller.by(by)
        if id is None and (run := self._acting()).paused:
            self._core.caller.need("control")
            controls.resume(self._store, run.id, by)
            return
        ids = [item.id for item in self.pending() if item.kind == "interrupt"] if id is None else [id]
        top = self._top()
        for interrupt in ids:
            self._schema(top, interrupt, "interrupt")
            self._answer(top, interrupt, {"resumed": True}, "resumed", by)

    def cancel(self, *, by: str | None = None) -> Status:
        """Ends it and its child runs. Gives its status, which is not `cancelled` if it had ended already."""
        return controls.cancel(self._store, self.id, "The run was cancelled.", self._core.caller.by(by))

    def retry(self, *, max_steps: int | None = None, secrets: Given | None = None, by: str | None = None) -> None:
        """Takes a failed run up again at the step that failed. Its secrets went when it ended, so give them again."""
        max_steps = submission.Options.of({"max_steps": max_steps}).max_steps
        controls.retry(self._store, self.id, max_steps, checked(secrets), self._core.caller.by(by))

    def restart(self, *, by: str | None = None) -> list[str]:
        """Starts each held node again from its input, on the code that is deployed, and gives the nodes' paths.

        It is for a node that no longer makes the calls that it had recorded: see `info().held`. Those calls are
        forgotten, so its model calls, tools, questions and `once` functions are all made again. Earlier nodes are not.
        Raises `Conflict` if no such node is held.
        """
        return restarts.restart(self._store, self._acting(), self._core.caller.by(by))

    def top_up(self, budget: Budget, *, by: str | None = None) -> None:
        """Adds to its budget, its batch's or a child run's. Where there are several, to those that are spent."""
        run, more = self._acting(), checks.top_up(budget)
        controls.top_up(self._store, inspection.budgets(self._store, run), more, run.id, self._core.caller.by(by))

    def fork(
        self,
        step: str,
        *,
        input: Any = ...,
        model: str | None = None,
        secrets: Given | None = None,
        by: str | None = None,
    ) -> Run[T]:
        """A new run that begins at one of this run's steps, with all that came before it and maybe another input.

        `model` names another model of the same provider to go on with, as `ctx.llm.model` does. The fork has none of
        this run's secrets, so give it its own.
        """
        if not self._core.caller.may("admin") and (input is not ... or self._may_be_past_a_person()):
            raise Forbidden(
                "A fork with another input, of a fork, or of a run that a person has answered could get round an "
                "approval, so it takes an admin's key. Submit a new run instead."
            )
        step = checks.text(step, "step")
        id = forking.fork(self._store, self._record(), step, input, checked(secrets), model, self._core.caller.by(by))
        return Run(self._core, id, self._output)

    def export(self) -> dict[str, Any]:
        """All that is stored of it and its child runs, as plain JSON. `agentq.testing.replay` takes it."""
        return self._export(as_turn=False)

    def delete(self, *, by: str | None = None) -> None:
        """Removes an ended run, its child runs and its files. What it said in a thread stays with the thread.

        `agentq removals` lists what was deleted with a `by`.
        """
        by = self._core.caller.by(by)
        erasing.delete_run(self._store, self.id, by)

    def _record(self) -> RunRecord:
        return runs.load(self._store, self.id)

    def _top(self) -> RunRecord:
        return runs.top(self._store, self._acting())

    def _acting(self) -> RunRecord:
        return runs.acting(self._store, self._record())

    def _may_be_past_a_person(self) -> bool:
        top = self._top()
        return bool(top.forked_from) or any(True for _ in event_log.entries(self._store, top, {"answered"}))

    def _export(self, as_turn: bool) -> dict[str, Any]:
        """A turn in its thread's export leaves out the history and the files that it has from earlier turns."""
        run = self._record()
        documents = {name: runs.document(self._store, run, name) for name in ("input", "output")}
        parts: dict[str, Any] = {} if as_turn else {"history": self.history(), "record": Recording.of(self._store, run)}
        parts |= {"events": list(self.events(follow=False)), "pending": self.pending()}
        if not run.parent:
            folders = ([run.files] if run.files else []) if as_turn else files.visible_to(self._store, run)
            if listed := files.listing(self._store, folders, ""):
                parts["files"] = list(map(info_of, listed))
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

    def _events(self, after: str | None, follow: bool, timeout: float | None, children: bool) -> Feed[Event]:
        reader = EventReader(self._store, self.id, after, children)

        def read() -> tuple[list[Event], bool]:
            run, events = reader.read()
            while not events and not reader.caught_up:
                run, events = reader.read()
            return events, reader.caught_up and (run.status.ended or not follow)

        late = f"The run {self.id} did not end"
        return Feed(self._core, reader.channel, read, timeout, late, follow, reader.more_channels)

    def _schema(self, top: RunRecord, id: str, kind: AskKind) -> dict[str, Any] | None:
        limits.check_lookup(id, "The id")
        asked = runs.question(self._store, top, checks.text(id, "id"))
        if asked and asked.kind != kind:
            raise Conflict(f"{id!r} is of the kind {asked.kind!r}: {_HOW[asked.kind]}.")
        return asked.answer_schema if asked else None

    def _answer(self, top: RunRecord, id: str, value: Json, decision: str, by: str | None) -> None:
        self._core.caller.need("approve")  # A route that resumes or chats is open to other roles too.
        controls.answer(self._store, top.id, checks.text(id, "id"), value, decision, self._core.caller.by(by))


class AsyncRun(Generic[T]):
    """`Run` for asyncio. A wait takes no thread."""

    def __init__(self, run: Run[T]) -> None:
        self.id = run.id
        self._sync = run

    def __repr__(self) -> str:
        return f"<AsyncRun {self.id}>"

    @property
    def files(self) -> AsyncRunFiles:
        """See `Run.files`."""
        return AsyncRunFiles(self._sync.files)

    async def result(self, timeout: float | None = None) -> T:
        """See `Run.result`."""
        (output,) = [output async for output in self._sync._ending(timeout)]
        return output

    def events(
        self, after: str | None = None, *, follow: bool = True, timeout: float | None = None, children: bool = False
    ) -> AsyncIterator[Event]:
        """`Run.events`, for `async for`."""
        return aiter(self._sync._events(after, follow, timeout, children))

    async def text(self, timeout: float | None = None) -> AsyncIterator[str]:
        """`Run.text`, for `async for`."""
        text = ReplyText()
        async for event in self.events(timeout=timeout):
            if text.add(event):
                yield str(text)

    async def fork(
        self,
        step: str,
        *,
        input: Any = ...,
        model: str | None = None,
        secrets: Given | None = None,
        by: str | None = None,
    ) -> AsyncRun[T]:
        """See `Run.fork`."""
        return AsyncRun(
            await asyncio.to_thread(self._sync.fork, step, input=input, model=model, secrets=secrets, by=by)
        )

    status = threaded(Run.status)
    info = threaded(Run.info)
    history = threaded(Run.history)
    steps = threaded(Run.steps)
    model_calls = threaded(Run.model_calls)
    pending = threaded(Run.pending)
    approve = threaded(Run.approve)
    deny = threaded(Run.deny)
    answer = threaded(Run.answer)
    pause = threaded(Run.pause)
    resume = threaded(Run.resume)
    cancel = threaded(Run.cancel)
    retry = threaded(Run.retry)
    restart = threaded(Run.restart)
    top_up = threaded(Run.top_up)
    export = threaded(Run.export)
    delete = threaded(Run.delete)
