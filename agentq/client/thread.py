"""A handle on a conversation that several runs share."""

from typing import Any

from pydantic_core import to_jsonable_python

from agentq.client.core import Core
from agentq.client.following import threaded
from agentq.client.run import Run
from agentq.files import removal
from agentq.llm.messages import Message
from agentq.store import files, histories, indexes, runs


class Thread:
    """A conversation that several runs share. `client.thread(name)` gives one.

    It is kept for `thread_retention_seconds` after its last run has ended.
    """

    def __init__(self, core: Core, name: str, tenant: str | None) -> None:
        self.name = name
        self.tenant = tenant
        self._core = core

    def history(self) -> list[Message]:
        """The full transcript of its runs that have ended. Raises `NotFound` for an unknown or expired thread."""
        return histories.of_thread(self._core.store, indexes.thread_space(self.tenant, self.name), self.name)

    def export(self) -> dict[str, Any]:
        """Its history and the runs that are still kept, as plain JSON."""
        history, store = to_jsonable_python(self.history()), self._core.store
        kept = runs.load_many(store, runs.ids(store, indexes.names(tenant=self.tenant, thread=self.name)))
        # Each run's history is a beginning of the thread's.
        turns = [Run(self._core, run.id)._export(with_history=False) for run in kept]
        return {"thread": self.name, "tenant": self.tenant, "history": history, "runs": turns}

    def delete(self) -> None:
        """Removes the conversation and its runs, and raises `Conflict` if one of those has not ended."""
        folders = files.of_thread(self._core.store, indexes.thread_space(self.tenant, self.name))
        runs.delete_thread(self._core.store, self.tenant, self.name)
        removal.tidy(self._core.store, folders)


class AsyncThread:
    """`Thread` for asyncio."""

    def __init__(self, thread: Thread) -> None:
        self.name = thread.name
        self.tenant = thread.tenant
        self._sync = thread

    history = threaded(Thread.history)
    export = threaded(Thread.export)
    delete = threaded(Thread.delete)
