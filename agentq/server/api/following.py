"""Server-sent events that follow a record. Each data is one line of JSON, so no text can end a message or forge one."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import aclosing, contextmanager, suppress
from functools import partial
from typing import Any

from fastapi import Response
from pydantic_core import to_json
from sse_starlette import EventSourceResponse

from agentq.core import allowance
from agentq.errors import AgentqError, Unavailable
from agentq.server import problems
from agentq.server.memory import MIB, Spool
from agentq.server.services import Services

RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"description": "Server-sent events.", "content": {"text/event-stream": {}}}
}
OUTAGE_PAUSE = 0.5

_PING_SECONDS = 15
_PAGE_MEMORY = MIB
_FIRST_COUNT, _MOST_COUNT = 16, 256
# Some clients split lines at these too.
_LINE_BREAKS = {letter.encode(): rb"\u%04x" % ord(letter) for letter in "\x85\u2028\u2029"}


def message(name: str | None, data: object, id: str | None = None) -> bytes:
    line = to_json(data)
    for letter, escaped in _LINE_BREAKS.items():
        line = line.replace(letter, escaped)
    fields = (f"id: {id}\n" if id else "") + (f"event: {name}\n" if name else "")
    return b"%sdata: %s\n\n" % (fields.encode(), line)


class Source(ABC):
    """Reads a stream's messages from the store, a page at a time."""

    channel: str
    """Where the store says that there may be more."""
    more_channels: Collection[str] = ()
    """Reading may add to them."""
    patient = True
    """Whether it waits out a Redis outage."""
    caught_up = False
    done = False
    remembered = 0
    """About how many bytes it keeps between pages."""
    look_again: float | None = None
    """The seconds after which it wants to read, even if the store has said nothing."""
    headers: Mapping[str, str] | None = None

    @abstractmethod
    def read(self, count: int) -> list[bytes]:
        """The messages for up to `count` more items. If it raises, the source stays where it was."""

    def problem(self, problem: problems.Problem) -> bytes:
        """The last message of a stream that cannot go on."""
        return _problem(problem)


def respond(given: Services, source: Source) -> Response:
    async def explained() -> AsyncIterator[bytes]:
        try:
            async with aclosing(_chunks(given, source)) as chunks:
                async for chunk in chunks:
                    yield chunk
        except AgentqError as error:  # The status line has gone out already.
            yield source.problem(problems.of(error))

    given.if_revoked.last_message = source.problem
    # The library's ping could land between two chunks of one message.
    return EventSourceResponse(explained(), headers=source.headers, ping=0)


def try_again(problem: problems.Problem) -> Response:
    """A stream that ends at once. An `EventSource` reconnects after that, where an error status stops it for good."""
    return Response(_problem(problem), media_type="text/event-stream")


@contextmanager
def watching(given: Services, channel: str) -> Iterator[asyncio.Event]:
    """Gives an event that is set at each message on the channel, and whenever one may have been missed."""
    with _watching(given) as (changed, watch):
        watch([channel])
        yield changed


@contextmanager
def _watching(given: Services) -> Iterator[tuple[asyncio.Event, Callable[[Iterable[str]], None]]]:
    changed, loop = asyncio.Event(), asyncio.get_running_loop()

    def wake() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(changed.set)

    with given.listener.watch_growing(wake) as watch:
        yield changed, watch


async def _chunks(given: Services, source: Source) -> AsyncGenerator[bytes, None]:
    pages, loop = _Pages(source), asyncio.get_running_loop()
    with _watching(given) as (changed, watch), given.memory.stream_state.share() as remember:
        ping_at = loop.time() + _PING_SECONDS
        while not source.done:
            watch([source.channel, *source.more_channels])
            changed.clear()
            with given.memory.spool() as page:
                try:
                    await given.memory.run(partial(pages.next_into, page), _PAGE_MEMORY)
                    pause = ping_at - loop.time() if source.caught_up and not source.done else 0
                    pause = min(pause, source.look_again or pause)
                except Unavailable:
                    if not source.patient:
                        raise
                    pause = OUTAGE_PAUSE
                watch(source.more_channels)
                remember(source.remembered)
                for chunk in page.chunks():
                    yield chunk
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), pause)
            if loop.time() >= ping_at:
                ping_at = loop.time() + _PING_SECONDS
                yield b": ping\n\n"


class _Pages:
    """Finds how many items make a small page. Only an item that is large by itself asks for more memory."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._count = _FIRST_COUNT

    async def next_into(self, page: Spool) -> None:
        for item in await asyncio.to_thread(self._read):
            page.write(item)

    def _read(self) -> list[bytes]:
        while self._count > 1:
            try:
                with allowance.limited(_PAGE_MEMORY):
                    return self._read_and_grow()
            except allowance.Exceeded:
                self._count //= 2
        return self._read_and_grow()

    def _read_and_grow(self) -> list[bytes]:
        messages = self._source.read(self._count)
        if not self._source.caught_up:
            self._count = min(self._count + 1 + self._count // 2, _MOST_COUNT)
        return messages


def _problem(problem: problems.Problem) -> bytes:
    return message("problem", problem.model_dump(exclude_none=True))
