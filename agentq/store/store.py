"""The connection to one namespace, and the running of its Lua transitions."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any, TypeVar

from pydantic_core import from_json

from agentq.core.codec import Json
from agentq.errors import Conflict, NotFound
from agentq.settings import Settings
from agentq.store import keys, texts
from agentq.store.records import Wakeup

T = TypeVar("T")


class NewerFormat(Conflict):
    def __init__(self, found: int) -> None:
        super().__init__(
            f"This run is stored in format {found}, and this agentq knows formats up to {keys.FORMAT}. "
            "It was left as it is. Upgrade agentq here to work with it."
        )


class Store:
    """`send` gets the messages that each transition makes due, and `echo` the events of runs that ask for it."""

    def __init__(
        self,
        settings: Settings,
        send: Callable[[list[Wakeup]], None],
        echo: Callable[[list[dict[str, Any]]], None] | None = None,
        connections: int = 16,
    ) -> None:
        from agentq.store.connection import Link  # redis-py is half of a client's import time.

        self.settings = settings
        self.key = keys.Keys(settings.namespace)
        self._link = Link(settings, connections)
        self.redis = self._link.redis
        self._send = send
        self._echo = echo

    def close(self) -> None:
        self._link.close()

    def command(self, *words: Any) -> Any:
        return self._reach(lambda: self._link.command(words))

    def commands(self, commands: Iterable[Sequence[Any]]) -> list[Any]:
        """Several commands in one round trip, as one transaction."""
        listed = list(commands)
        return self._reach(lambda: self._link.transaction(listed))

    def transition(self, name: str, long_texts: Mapping[str, str] = {}, /, **arguments: Any) -> Any:
        given = json.dumps({name: value for name, value in arguments.items() if value is not None}, ensure_ascii=False)
        words = (self.key.namespace, given, *(word for pair in long_texts.items() for word in pair))
        answer = from_json(self._reach(lambda: self._link.evaluate(*_script(name), words)))
        if answer["send"]:
            self._send([Wakeup.of(item) for item in answer["send"]])
        if answer["events"] and self._echo:
            self._echo(answer["events"])
        if "newer_format" in answer:
            raise NewerFormat(answer["newer_format"])
        return answer.get("result")

    def unpack(self, space: str, documents: Sequence[str]) -> list[Json]:
        """Decodes stored documents, with one more read if they hold long texts."""
        names = list({name for document in documents for name in texts.marks(document)})
        found = self.command("HMGET", self.key("texts", space), *names) if names else []
        if None in found:
            raise NotFound("This run's conversation has expired or was deleted.")
        long_texts = {name: text.decode() for name, text in zip(names, found, strict=True)}
        return [texts.unpack(document, long_texts) for document in documents]

    def _reach(self, call: Callable[[], T]) -> T:
        return call()


@cache
def _script(name: str) -> tuple[str, str]:
    folder = files(__package__) / "lua"
    library = "".join(file.read_text() for file in sorted((folder / "lib").iterdir(), key=lambda file: file.name))
    body = (folder / f"{name}.lua").read_text()
    source = f"{keys.lua()}{library}local function transition()\n{body}end\nreturn perform(transition)\n"
    return source, sha1(source.encode(), usedforsecurity=False).hexdigest()
