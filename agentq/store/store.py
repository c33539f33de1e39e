"""The connection to one namespace, and its commands."""

import copy
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from agentq.archive import extra
from agentq.core.codec import Json
from agentq.errors import ConfigError, Conflict, NotFound, to_install
from agentq.settings import Settings
from agentq.store import schema, texts, weighing
from agentq.store.records import Echo, Wakeup

if TYPE_CHECKING:
    from agentq.archive.database import Database

T = TypeVar("T")


class NewerFormat(Conflict):
    def __init__(self, found: int) -> None:
        super().__init__(
            f"This run, thread or agent is stored in format {found}, and this agentq knows formats up to "
            f"{schema.FORMAT}. It was left as it is. Upgrade agentq here to work with it."
        )


class Evicted(NotFound):
    def __init__(self, what: str, advice: str = "") -> None:
        super().__init__(f"{schema.EVICTED % what} {advice}".strip())


class Store:
    """`send` gets the messages that each transition makes due, and `echo` the events of runs that ask for it."""

    def __init__(
        self,
        settings: Settings,
        send: Callable[[list[Wakeup]], None],
        echo: Callable[[list[Echo]], None] | None = None,
        connections: int = 16,
    ) -> None:
        from agentq.store.connection import Link  # redis-py is half of a client's import time.

        self.settings = settings
        self.key = schema.Keys(settings.namespace)
        self._link = Link(settings, connections)
        self.redis = self._link.redis
        self._send = send
        self._echo = echo
        self.has_archive = settings.archive_url is not None
        self._archive: Database | None = None
        self._opening = threading.Lock()
        self.tenant: str | None = None
        """If it has one, the runs and batches of any other are read as if they did not exist."""
        self._whole: Store | None = None

    def of_tenant(self, tenant: str | None) -> "Store":
        """On the same connections, so it is not to be closed."""
        if tenant is None:
            return self
        narrowed = copy.copy(self)
        narrowed.tenant, narrowed._whole = tenant, self
        return narrowed

    @property
    def archive(self) -> "Database":
        """Raises `ConfigError` without `archive_url`, or without the extra. It does not connect."""
        if self._whole:
            return self._whole.archive
        with self._opening:
            self._archive = self._archive or _open_archive(self.settings)
            return self._archive

    def close(self) -> None:
        self._link.close()
        if self._archive:
            self._archive.close()

    def command(self, *words: Any) -> Any:
        return self._reach(lambda: self._link.command(words))

    def commands(self, commands: Iterable[Sequence[Any]]) -> list[Any]:
        """Several commands in one round trip, as one transaction."""
        listed = list(commands)
        return self._reach(lambda: self._link.transaction(listed))

    def scan(self, command: str, key: str, count: int, match: str = "*") -> Iterator[Any]:
        """The pages of an HSCAN, SSCAN or ZSCAN. An entry may come twice."""
        cursor = None
        while cursor != 0:
            cursor, page = self.command(command, key, cursor or 0, "MATCH", match, "COUNT", count)
            yield page

    def evaluate(self, words: Sequence[str | bytes], writes: bool) -> bytes:
        """Runs a script. `scripts` has a typed call for each."""
        reply: bytes = self._reach(lambda: self._link.evaluate(words, writes))
        return reply

    def pass_on(self, wakeups: list[Wakeup], events: list[Echo]) -> None:
        if wakeups:
            self._send(wakeups)
        if events and self._echo:
            self._echo(events)

    def unpack(self, space: str, documents: Sequence[str]) -> list[Json]:
        """Decodes stored documents, with one more read if they hold long texts."""
        key = self.key("texts", space)
        weighing.before_fetching(documents, lambda names: self.commands(("HSTRLEN", key, name) for name in names))
        names = list({name for document in documents for name in texts.marks(document)})
        found = self.command("HMGET", key, *names) if names else []
        if None in found:
            raise Evicted("A part of this conversation")
        weighing.before_decoding(found)
        long_texts = {name: text.decode() for name, text in zip(names, found, strict=True)}
        return [texts.unpack(document, long_texts) for document in documents]

    def _reach(self, call: Callable[[], T]) -> T:
        return call()


def _open_archive(settings: Settings) -> "Database":
    if settings.archive_url is None:
        raise ConfigError(
            "Runs are archived in this namespace, and archive_url is not set here. Give it the same value."
        )
    if not extra.is_installed():
        raise ConfigError(f"archive_url needs the `archive` extra. {to_install('archive')}")
    from agentq.archive.database import Database

    return Database(settings, settings.archive_url)
