"""Ends the open requests of a key that is revoked, or of a login that is over."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
from starlette.datastructures import Headers
from starlette.types import Message, Send

from agentq.errors import Unavailable
from agentq.server import problems
from agentq.server.api import following
from agentq.server.credentials import KeyUse
from agentq.server.services import IfRevoked, Services

REFUSAL = "This key has been revoked, or its login is over."
# A login that expires publishes nothing, and neither does a Redis user that may not.
_LOOK_SECONDS = 5


class Revocations:
    """One subscription serves all requests, and a look costs one read for each key that has any open."""

    def __init__(self) -> None:
        self._open: dict[anyio.CancelScope, KeyUse] = {}
        self._watcher: asyncio.Task[None] | None = None

    async def while_valid(
        self, services: Services, use: KeyUse, answer: Callable[[Send], Awaitable[None]], send: Send
    ) -> bool:
        """Lets `answer` send its response. Gives False if it was stopped before it had begun to."""
        response = _Response(send)
        with anyio.CancelScope() as request:
            self._open[request] = use
            if self._watcher is None or self._watcher.done():
                self._watcher = asyncio.create_task(self._watch(services))
            try:
                await answer(response.send)
            finally:
                del self._open[request]
        if request.cancelled_caught:
            await response.break_off(services.if_revoked)
        return response.has_begun or not request.cancelled_caught

    async def _watch(self, services: Services) -> None:
        def ended(uses: set[KeyUse]) -> set[KeyUse]:
            return {use for use in uses if not use.caller(services.store)}

        with following.watching(services, services.store.key("has_revoked")) as changed:
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), _LOOK_SECONDS)
                changed.clear()
                if not self._open:
                    return
                with suppress(Unavailable):  # Nothing is read for the requests either.
                    gone = await asyncio.to_thread(ended, set(self._open.values()))
                    for request in [request for request, use in self._open.items() if use in gone]:
                        request.cancel()


class _Response:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._is_stream = self.has_begun = False
        self._is_between_events = True

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.has_begun = True
            self._is_stream = Headers(raw=message["headers"]).get("content-type", "").startswith("text/event-stream")
        elif not message.get("more_body"):
            self._is_stream = False
        await self._send(message)
        if body := message.get("body"):
            self._is_between_events = body.endswith(b"\n\n")

    async def break_off(self, if_revoked: IfRevoked) -> None:
        """A stream is told why. Any other response stays unfinished, and so loses its connection."""
        if self._is_stream and if_revoked.last_message:
            why = if_revoked.last_message(problems.make(401, REFUSAL))
            await self._send({"type": "http.response.body", "body": why if self._is_between_events else b""})
