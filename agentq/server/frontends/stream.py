"""Follows a turn until its run ends or needs a person, and has a protocol put it into words."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

from agentq.client.event_reader import EventReader
from agentq.client.run import Run
from agentq.client.views import Pending
from agentq.core.codec import Json
from agentq.server.api.following import Source, message
from agentq.server.frontends.items import Call, Item, Said, named
from agentq.server.frontends.turn import Turn
from agentq.server.problems import Problem
from agentq.store import runs
from agentq.store.schema import RunRecord, Status

GATHERING_SECONDS = 2.0
"""How long a request for a person waits for the steps beside it, which may end or ask too."""
_GATHERING_LOOKS = 0.05

Chunks = Iterator[object]
Asks = Sequence[tuple[str, Pending, Call]]
"""Each with its id for the page, and the call that shows it."""


class ChatProtocol(ABC):
    """One response. It remembers what its page has been told."""

    headers: ClassVar[dict[str, str]] = {}
    size = 0
    """About how many bytes it keeps of the request."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn

    @abstractmethod
    def begin(self) -> Chunks: ...

    @abstractmethod
    def show(self, changed: Sequence[Item]) -> Chunks: ...

    @abstractmethod
    def ask(self, asks: Asks) -> Chunks:
        """The last words of a response whose run waits for a person."""

    @abstractmethod
    def end(self, run: RunRecord, output: Json) -> Chunks: ...

    @abstractmethod
    def fail(self, text: str, code: str) -> Chunks: ...


class TurnStream(Source):
    def __init__(self, run: Run[Json], protocol: ChatProtocol, deltas: bool) -> None:
        """Without `deltas`, a reply is shown only once it can no longer be discarded."""
        self._deltas = deltas
        self._run, self._store, self._protocol, self._turn = run, run._store, protocol, protocol.turn
        self._reader = EventReader(self._store, run.id, None, children=True)
        self.channel, self.more_channels = self._reader.channel, self._reader.more_channels
        self.headers = protocol.headers
        self._opening = encoded(protocol.begin())
        self._asked_at: float | None = None

    def read(self, count: int) -> list[bytes]:
        run, found = self._reader.read(count)
        for event in found:  # The turn keeps them, should a later read raise.
            self._turn.add(event)
        chunks = self._news(run) if self._reader.caught_up else []
        self.caught_up = self._reader.caught_up
        self.remembered = self._turn.size + self._protocol.size
        opening, self._opening = self._opening, []
        return opening + chunks

    def problem(self, problem: Problem) -> bytes:
        return b"".join(self._opening + encoded(self._protocol.fail(problem.detail, f"http_{problem.status}")))

    def _news(self, run: RunRecord) -> list[bytes]:
        last: Chunks | None = None
        if run.status.ended:
            output = runs.document(self._store, run, "output") if run.status is Status.SUCCEEDED else None
            self._turn.end(output)
            last = self._protocol.end(run, output)
        elif asks := self._asks(run):
            last = self._protocol.ask(asks)
        self.done = last is not None
        changed = self._turn.take_changes()
        shown = [item for item in changed if self._deltas or not isinstance(item, Said) or item.is_kept]
        return encoded(self._protocol.show(shown)) + encoded(last or iter(()))

    def _asks(self, run: RunRecord) -> Asks:
        """What to put to a person now. Both protocols end the response for that, so it waits for a quiet moment."""
        self.look_again = None
        if not self._turn.asks or self._turn.is_writing:
            self._asked_at = None
            return []
        self._asked_at = self._asked_at or time.monotonic()
        self.look_again = _GATHERING_LOOKS  # No event says that the other steps have come to rest.
        steps = runs.open_steps(self._store, runs.acting(self._store, run))
        is_busy = any(step.state in ("queued", "running") for _, step in steps)
        if is_busy and time.monotonic() < self._asked_at + GATHERING_SECONDS:
            return []
        pending = self._run.pending()
        # What came in between these reads is shown first.
        _, found = self._reader.read(1)
        for event in found:
            self._turn.add(event)
        if self._turn.is_writing or (found and not is_busy):
            return []
        if not pending:  # It went with a child run or a branch that was cancelled.
            self.look_again = None
        asks = [(named(run.id, item.id), item, call) for item in pending if (call := self._turn.asks.get(item.id))]
        for _, item, call in asks:
            if call.is_stand_in:
                answer = {"schema": item.schema} if item.kind == "question" else {}
                call.arguments = call.arguments | item.arguments | answer
        return asks


def encoded(chunks: Chunks) -> list[bytes]:
    return [message(None, chunk) for chunk in chunks]
