"""A handle on a conversation that several runs share."""

from typing import Any

from pydantic_core import to_jsonable_python

from agentq.client import checks, erasing, imports
from agentq.client.core import Core
from agentq.client.following import threaded
from agentq.client.run import Run
from agentq.client.views import ThreadPage, ThreadSummary, moment
from agentq.errors import InvalidInput, encodable
from agentq.llm.messages import Message
from agentq.store import indexes, removals, runs, threads


class Thread:
    """A conversation that several runs share. `client.thread(name)` gives one.

    It is kept for `thread_retention_seconds` after its last run has ended, and in an archive until it is deleted.
    """

    def __init__(self, core: Core, name: str, tenant: str | None) -> None:
        self.name = name
        self.tenant = tenant
        self._core = core

    def history(self, *, limit: int | None = None, before: str | None = None, live: bool = False) -> list[Message]:
        """Its transcript, or a page of it, the oldest message first.

            page = thread.history(limit=50, live=True)
            earlier = thread.history(limit=50, before=page[0].id)

        Args:
            limit: Gives only the last so many messages, at most 1,000. A shorter page has reached the beginning.
            before: Gives only the messages before the one with this id.
            live: Includes what the turn in progress has said so far, and the messages that wait for their turn.

        Raises:
            NotFound: The thread is unknown, or has expired.
            InvalidInput: It has no message with the id `before`.
        """
        if limit is not None:
            checks.page(limit)
        if not isinstance(before, str | None):
            raise InvalidInput("before takes a message's id, such as page[0].id.", "before")
        return threads.history(self._core.store, self.tenant, self.name, limit, before and encodable(before), live)

    def append(self, messages: imports.Messages, *, by: str | None = None) -> list[Message]:
        """Adds messages without a run, all or none, and begins the thread if it is new. Gives them with their ids.

        Each is a `Message`, a user's text, or a dict such as `{"role": "assistant", "content": "Hello."}`. `by`
        becomes the `appended_by` of each.

        Raises:
            Conflict: A run of the thread has not ended, or an earlier call appended a message with one of these ids.
            InvalidInput: One is not a message, or together they are over 10,000 or 8 MiB.
        """
        checked = imports.checked(messages, self._core.caller.by(by))
        return threads.append(self._core.store, self.tenant, self.name, checked)

    def export(self) -> dict[str, Any]:
        """Its history and the runs that are still kept, as plain JSON."""
        history, store = to_jsonable_python(self.history()), self._core.store
        kept = runs.load_many(store, runs.ids(store, indexes.names(tenant=self.tenant, thread=self.name)))
        turns = [Run(self._core, run.id)._export(as_turn=True) for run in kept]
        return {"thread": self.name, "tenant": self.tenant, "history": history, "runs": turns}

    def delete(self, *, by: str | None = None) -> None:
        """Removes the conversation and its runs, and raises `Conflict` if one of those has not ended.

        `agentq removals` lists what was deleted with a `by`.
        """
        by = self._core.caller.by(by)
        erasing.delete_thread(self._core.store, self.tenant, self.name)
        removals.note(self._core.store, by, "deleted a thread", self.tenant, self.name)


class AsyncThread:
    """`Thread` for asyncio."""

    def __init__(self, thread: Thread) -> None:
        self.name = thread.name
        self.tenant = thread.tenant
        self._sync = thread

    history = threaded(Thread.history)
    append = threaded(Thread.append)
    export = threaded(Thread.export)
    delete = threaded(Thread.delete)


def listed(core: Core, tenant: str | None, limit: int, after: str | None) -> ThreadPage:
    checks.page(limit, after)
    found, following = threads.page(core.store, tenant, limit, after)
    summaries = [
        ThreadSummary(**dict(thread), updated_at=moment(thread.updated) if thread.updated else None) for thread in found
    ]
    return ThreadPage(threads=summaries, next=following)
