"""Submits and finds runs. It needs no agent code."""

from __future__ import annotations

import copy
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar, Unpack, overload

from pydantic import BaseModel

from agentq.client import checks, committing, erasing, files, moments, submission, usage
from agentq.client.batch import Batch, item_id
from agentq.client.batch_views import BatchInfo, BatchPage
from agentq.client.callers import Caller
from agentq.client.core import Core
from agentq.client.erasing import Erased
from agentq.client.moments import Moment
from agentq.client.options import BatchOptions, Inputs, SubmitOptions
from agentq.client.run import Run
from agentq.client.thread import Thread, listed
from agentq.client.usage import UsageRow
from agentq.client.views import AgentInfo, Page, RunSummary, ThreadPage
from agentq.core import limits
from agentq.core.codec import digest
from agentq.errors import InvalidInput, choices, encodable
from agentq.settings import Settings
from agentq.store import batches, callbacks, catalogue, finding, indexes, removals, runs, submitting, waiting
from agentq.store.schema import Status

T = TypeVar("T")


class Client:
    """Submits runs and finds them, from any service that can reach Redis. It needs none of the agents' code.

    One is enough for a process, and threads may share it. `redis_url` and any other keyword are settings, which
    otherwise come from `AGENTQ_*` variables, `.env` or `agentq.toml`.

        with Client("redis://localhost:6379/0") as client:
            run = client.submit("shop", "Any A1 left?", idempotency_key="order-17")
            print(run.result(timeout=60))
    """

    def __init__(self, redis_url: str | None = None, **settings: Any) -> None:
        self._core = Core(Settings(redis_url=redis_url, **settings))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *unused: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes its connections. Its runs go on."""
        self._core.close()

    @overload
    def submit(self, agent: str, input: Any, *, output: type[T], **options: Unpack[SubmitOptions]) -> Run[T]: ...
    @overload
    def submit(self, agent: str, input: Any, *, output: Any = ..., **options: Unpack[SubmitOptions]) -> Run[Any]: ...
    def submit(self, agent: str, input: Any, *, output: Any = Any, **options: Unpack[SubmitOptions]) -> Run[Any]:
        """Starts a run of the agent with this name. When this returns the run is stored, even if no worker is up.

        `input` is checked against the agent's input type. `output` is the type that `run.result()` gives, which is
        plain JSON without it. The options are described in `SubmitOptions`.

        Raises `NotFound` for an unknown agent, `InvalidInput` with the field, `Conflict` for a used key or a busy
        thread, and `Unavailable` while Redis is away.
        """
        core, job = self._core, self._as_caller(options)
        id = submission.submit(core.store, agent, input, job, core.new_run_id(agent), by=core.caller.name)
        return Run(core, id, output)

    def submit_on_commit(
        self, agent: str, input: Any, *, using: str | None = None, output: Any = Any, **options: Unpack[SubmitOptions]
    ) -> Run[Any]:
        """`submit`, once Django's transaction on the database `using` commits. After a rollback there is no run.

        The job is checked at once, and raises what `submit` would. The handle has its `id`, to be saved in the same
        transaction, and finds the run after the commit. It takes no `idempotency_key`, which may name another run.

            with transaction.atomic():
                ticket.run_id = client.submit_on_commit("support", ticket.pk).id
                ticket.save()
        """
        job = self._as_caller(options)
        id = committing.submit(self._core.store, agent, input, job, self._core.new_run_id(agent), using)
        return Run(self._core, id, output)

    @overload
    def submit_many(
        self, agent: str, inputs: Inputs, *, output: type[T], **options: Unpack[BatchOptions]
    ) -> Batch[T]: ...
    @overload
    def submit_many(
        self, agent: str, inputs: Inputs, *, output: Any = ..., **options: Unpack[BatchOptions]
    ) -> Batch[Any]: ...
    def submit_many(
        self, agent: str, inputs: Inputs, *, output: Any = Any, **options: Unpack[BatchOptions]
    ) -> Batch[Any]:
        """One run for each input, behind all other work. Every input is checked before any is submitted.

        An item's key is its key in a mapping, or else its position. With an `idempotency_key`, the same call again
        submits only the items that are missing, and other inputs are a `Conflict`.
        """
        on_progress = options.pop("on_progress", None)
        checked = submission.Options.of(self._as_caller(options))
        listing = submission.listing_for(self._core.store, agent, checked)
        if checked.thread is not None:
            raise InvalidInput("A batch cannot have a thread, since its items run at once.", "thread")
        id = (
            digest("batch", checked.tenant, checked.idempotency_key, size=16)
            if checked.idempotency_key
            else uuid.uuid4().hex
        )
        shared, items = checked.model_copy(update={"idempotency_key": None}), []
        for key, input in _keyed(inputs):
            try:
                items.append(submission.build(listing, input, shared, run_id=item_id(id, key), batch=id, key=key))
            except InvalidInput as error:
                if not error.field.startswith("input"):
                    raise
                raise type(error)(
                    f"Item {key!r}: {error}", f"inputs.{key}{error.field.removeprefix('input')}"
                ) from None
        with files.uploaded(self._core.store, checked.files, items):
            fingerprint = digest(sorted((new.run.key, new.run.fingerprint) for new in items))
            for new in items:
                new.run.fingerprint, new.run.submitted_by = fingerprint, self._core.caller.name
            submitting.submit_all(self._core.store, items, on_progress)
        return Batch(self._core, id, output)

    @overload
    def get(self, run_id: str, *, output: type[T]) -> Run[T]: ...
    @overload
    def get(self, run_id: str, *, output: Any = ...) -> Run[Any]: ...
    def get(self, run_id: str, *, output: Any = Any) -> Run[Any]:
        """A handle on a stored run. Raises `NotFound` once it has expired. `output` is as for `submit`."""
        return Run(self._core, runs.load(self._core.store, checks.text(run_id, "run_id")).id, output)

    @overload
    def batch(self, batch_id: str, *, output: type[T]) -> Batch[T]: ...
    @overload
    def batch(self, batch_id: str, *, output: Any = ...) -> Batch[Any]: ...
    def batch(self, batch_id: str, *, output: Any = Any) -> Batch[Any]:
        """A handle on a stored batch. Raises `NotFound` once it has expired. `output` is its items' type."""
        batches.counts(self._core.store, checks.text(batch_id, "batch_id"))
        return Batch(self._core, batch_id, output)

    def batches(
        self, *, agent: str | None = None, tenant: str | None = None, limit: int = 50, after: str | None = None
    ) -> BatchPage:
        """One page of the batches of this agent and tenant, newest first, each with its counts, cost and budget.

        A page has up to `limit` batches, which is at most 1,000. Pass its `next` as `after` for the page that follows.
        """
        submission.Options.of({"tenant": tenant})
        checks.page(limit, after)
        found, following = batches.page(self._core.store, agent, self._core.caller.own(tenant), limit, after)
        return BatchPage(batches=[BatchInfo.of(batch) for batch in found], next=following)

    def thread(self, name: str, *, tenant: str | None = None) -> Thread:
        """A handle on a conversation, to read, export or delete it. `submit(thread=name)` begins and continues it."""
        submission.Options.of({"thread": name, "tenant": tenant})
        return Thread(self._core, name, self._core.caller.seen(tenant, "thread"))

    def threads(self, *, tenant: str | None = None, limit: int = 50, after: str | None = None) -> ThreadPage:
        """One page of a tenant's threads, or of everyone's, with the one that was last submitted or appended to first.

        A page has up to `limit` threads, which is at most 1,000. Pass its `next` as `after` for the page that follows.
        """
        submission.Options.of({"tenant": tenant})
        return listed(self._core, self._core.caller.own(tenant), limit, after)

    def runs(
        self,
        *,
        agent: str | None = None,
        status: Status | str | None = None,
        tenant: str | None = None,
        thread: str | None = None,
        metadata: Mapping[str, str] | None = None,
        batch: str | None = None,
        parent: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        waiting_for: str | None = None,
        limit: int = 50,
        after: str | None = None,
    ) -> Page:
        """One page of the runs that match every filter, newest first.

        A page has up to `limit` runs, which is at most 1,000. Pass its `next` as `after` for the page that follows.
        A thread belongs to a tenant, so give the two together. `parent` finds a run's child runs.

        `since` and `until` are about when a run was created, as in `usage`. `waiting_for` is `person`, `held`,
        `paused`, or the code of a `step_waiting` event, such as `budget`. With `person`, a child run's question lists
        its top run, through which it is answered.

            for summary in client.runs(waiting_for="person", tenant="acme").runs:
                print(client.get(summary.id).pending())
        """
        tenant = self._core.caller.own(tenant)
        text = submission.Options.of({"tenant": tenant, "thread": thread, "metadata": metadata})
        if status is not None and status not in list(Status):
            raise InvalidInput(f"{status!r} is not a status. {choices(status, map(str, Status))}", "status")
        waiting_for = "held" if waiting_for == "misfit" else waiting_for
        if waiting_for is not None and waiting_for not in waiting.WAITS:
            known = choices(str(waiting_for)[:40], waiting.WAITS)
            raise InvalidInput(f"Runs are not listed as waiting for {waiting_for!r:.40}. {known}", "waiting_for")
        checks.page(limit, after)
        names = indexes.names(
            agent=agent, status=status, tenant=tenant, thread=thread, metadata=text.metadata, batch=batch, parent=parent
        )
        start, end = moments.period(since, until)
        search = finding.Search([encodable(name) for name in names], tenant, start, end, waiting_for)
        records, following = finding.page(self._core.store, search, limit, after)
        return Page(runs=[RunSummary.of(record) for record in records], next=following)

    def usage(
        self,
        *,
        by: str | Sequence[str] = "tenant",
        since: Moment | None = None,
        until: Moment | None = None,
        tenant: str | None = None,
        agent: str | None = None,
    ) -> list[UsageRow]:
        """Runs, tokens and cost, summed `by` one or more of `tenant`, `agent`, `model` and `day`.

        A model call counts when it began, and a run when it was created: from `since` on, and before `until`. Each is
        a datetime with a time zone, a date in UTC, or a timedelta before now. Unfinished runs count too. Without an
        archive, it covers only the runs that Redis still has.

            for row in client.usage(by="tenant", since=date(2030, 1, 1), until=date(2030, 2, 1)):
                print(row.tenant, row.runs, row.cost_usd)
        """
        return usage.read(self._core.store, by, since, until, self._core.caller.seen(tenant, "tenant"), agent)

    def erase(self, *, tenant: str | None = None, thread: str | None = None, by: str | None = None) -> Erased:
        """Removes all of a tenant, or one thread, from Redis, the archive and `files_url`. It cannot be undone.

        Unfinished runs go too, with their usage, and so do a tenant's API keys. A thread belongs to a tenant, so give
        the two together. `agentq removals` lists what was erased with a `by`.

        Raises `Unavailable` while the archive or the files are out of reach. Calling it again finishes the work.
        """
        if tenant is None and thread is None:
            raise InvalidInput("Say what to erase: a tenant, a thread, or a thread of a tenant.", "tenant")
        submission.Options.of({"tenant": tenant, "thread": thread})
        by, tenant = self._core.caller.by(by), self._core.caller.own(tenant)
        erased = erasing.erase(self._core.store, tenant, thread)
        what = f"erased a {'tenant' if thread is None else 'thread'}: {erased}"
        removals.note(self._core.store, by, what, tenant, thread)
        return erased

    def complete(self, token: str, result: Any = None, *, error: str | None = None, by: str | None = None) -> bool:
        """Ends the tool call that handed out `token`, its `ctx.callback_token`, with a result or an error's text.

        The model gets text as it is, and anything else as JSON. Only the first outcome counts, so this is safe to
        repeat. It gives False if the call already had another. `by` becomes its step's `answered_by`.

            client.complete(token, {"frames": 240})
            client.complete(token, error="The scene has no camera.")

        Raises `NotFound` for an unknown token, `Conflict` if the call has timed out or its run was cancelled, and
        `InvalidInput` for a result that is not JSON or is over 8 MiB.
        """
        return callbacks.complete(self._core.store, token, result, error, self._core.caller.by(by))

    def agents(self) -> list[AgentInfo]:
        """Every agent that a worker has published, whether or not one is up now."""
        return [AgentInfo.model_validate(dict(listing)) for listing in catalogue.read_all(self._core.store)]

    def _acting_for(self, caller: Caller) -> Self:
        narrowed = copy.copy(self)
        narrowed._core = self._core.acting_for(caller)
        return narrowed

    def _as_caller(self, options: Mapping[str, Any]) -> dict[str, Any]:
        self._core.caller.need("submit")
        return {**options, "tenant": self._core.caller.own(options.get("tenant"))}


def _keyed(inputs: Inputs) -> list[tuple[str, Any]]:
    if isinstance(inputs, str | bytes | BaseModel) or not isinstance(inputs, Iterable):
        raise InvalidInput("A batch takes a list of inputs, or a mapping from keys to inputs.", "inputs")
    items = [(str(key), input) for key, input in (inputs.items() if isinstance(inputs, Mapping) else enumerate(inputs))]
    if not items:
        raise InvalidInput("A batch needs at least one input.", "inputs")
    for key, uses in Counter(key for key, _ in items).items():
        if uses > 1:
            raise InvalidInput(f"Two items have the key {key[:40]!r}. Keys are compared as text.", "inputs")
        if not 1 <= len(key) <= limits.KEY_LENGTH or key != key.encode(errors="replace").decode():
            raise InvalidInput(f"The key {key[:40]!r} must be text of 1 to {limits.KEY_LENGTH} characters.", "inputs")
    return items
