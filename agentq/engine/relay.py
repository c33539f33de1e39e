"""Sends the text of all the replies that a process is streaming, a few times a second, in one round trip."""

import threading
import time
from collections.abc import Sequence
from typing import Protocol

from agentq.core.chunks import chunks
from agentq.store import streaming
from agentq.store.scripts import Appended
from agentq.store.store import Store
from agentq.store.streaming import Piece

PERIOD = 0.15
"""How often a reader gets more text. Each piece costs some of Redis's time, and about 50 bytes beside its text."""
UNREAD_PERIOD = 0.4
"""How long text gathers while nobody reads it. Rounded up to a period, it is within the half second of a renewal."""
# So many pieces keep Redis for a few milliseconds.
_PAGE = 100


class Source(Protocol):
    def take_piece(self) -> Piece | None:
        """After giving a piece, it makes no other commit until `settle` is called."""

    def settle(self, piece: Piece, committed: bool) -> None:
        """A piece that may not have been committed is the source's to send again."""


class Relay:
    """Its thread lives only while there is text to send."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._due: set[Source] = set()
        self._running = False

    def add(self, source: Source) -> None:
        """Asks it for a piece within `PERIOD`."""
        with self._lock:
            if not self._running:
                threading.Thread(target=self._run, name="agentq-relay", daemon=True).start()
                self._running = True
            self._due.add(source)

    def _run(self) -> None:
        began = sent_at = time.monotonic()
        unread: set[Source] = set()
        while True:
            time.sleep(max(began + PERIOD - time.monotonic(), 0))
            began = time.monotonic()
            with self._lock:
                if not self._due:
                    self._running = False
                    return
                if self._due <= unread and began < sent_at + UNREAD_PERIOD:
                    continue
                due, self._due = list(self._due), set()
            sent_at, unread = began, set()
            for page in chunks(due, _PAGE):
                if not self._send(page):
                    unread.update(page)

    def _send(self, sources: Sequence[Source]) -> bool:
        """Gives whether any of them may have a reader."""
        pieces = {source: piece for source in sources if (piece := source.take_piece())}
        if not pieces:
            return True
        try:
            appended = streaming.append(self._store, list(pieces.values()))
        except BaseException:
            # As each sends its piece again, the error reaches the step that caused it, and no other.
            appended = Appended(declined=[piece.token for piece in pieces.values()])
        for source, piece in pieces.items():
            source.settle(piece, committed=piece.token not in appended.declined)
        return appended.may_be_read
