"""A run's events, and its text, as server-sent events."""

import asyncio
import sys
from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header, Query, Response

from agentq.client.event_reader import EventReader
from agentq.client.reply_text import ReplyText
from agentq.client.views import RunSummary
from agentq.errors import Unavailable
from agentq.events import Event
from agentq.server.api.following import RESPONSES, Source, message, respond
from agentq.server.api.route import Route
from agentq.server.permissions import needs
from agentq.server.services import Given
from agentq.store.schema import RunRecord
from agentq.store.store import Store

router = APIRouter(prefix="/runs/{run_id}", route_class=Route, tags=["streams"])


@router.get(
    "/events",
    response_class=Response,
    responses=RESPONSES | {204: {"description": "The run has ended, and no event comes after the cursor."}},
)
@needs("read")
async def events(
    given: Given,
    run_id: str,
    last_event_id: Annotated[str | None, Header(alias="Last-Event-ID")] = None,
    after: Annotated[str | None, Query(description="A cursor. The header takes its place on a reconnect.")] = None,
    follow: Annotated[bool, Query(description="Whether to go on until the run ends.")] = True,
    children: Annotated[bool, Query(description="Whether its child runs' events come too.")] = False,
) -> Response:
    """Each message is named by its event's `type`, and its id is the event's `cursor`."""
    start = partial(EventReader, given.store, run_id, last_event_id or after or None, children)
    # This first read refuses a bad id or cursor while there is still a status to send. In an outage, a stream waits.
    try:
        if await asyncio.to_thread(_is_over, start()):
            return Response(status_code=204)  # It tells an EventSource to stop reconnecting.
    except Unavailable:
        if not follow:
            raise
    return respond(given, _Events(start(), follow))


@router.get("/text", response_class=Response, responses=RESPONSES)
@needs("read")
async def text(given: Given, run_id: str) -> Response:
    """The reply for a chat page: `replace` and `append` carry text, and `end` the run's status and error."""
    with suppress(Unavailable):
        await given.client.get(run_id)
    return respond(given, _Text(given.store, run_id))


def _is_over(reader: EventReader) -> bool:
    run, found = reader.read(1)
    while not found and not reader.caught_up:
        run, found = reader.read(1)
    return run.status.ended and not found


class _Events(Source):
    def __init__(self, reader: EventReader, follow: bool = True) -> None:
        self.channel, self.more_channels = reader.channel, reader.more_channels
        self.patient = self._follow = follow
        self._reader = reader

    def read(self, count: int) -> list[bytes]:
        return [message(event.type, event, event.cursor) for event in self._advance(count)[1]]

    def _advance(self, count: int) -> tuple[RunRecord, list[Event]]:
        run, found = self._reader.read(count)
        self.caught_up = self._reader.caught_up
        self.done = self.caught_up and (run.status.ended or not self._follow)
        return run, found


class _Text(_Events):
    def __init__(self, store: Store, run_id: str) -> None:
        super().__init__(EventReader(store, run_id, None))
        self._text = ReplyText()
        self._shown: str | None = None

    def read(self, count: int) -> list[bytes]:
        run, found = self._advance(count)
        messages = self._show() if self._shown is None else []  # A reader that reconnects starts again.
        for event in found:
            self._text.add(event)
            if event.type == "text_delta":
                self.remembered += 2 * sys.getsizeof(event.text)  # By itself, and in what was shown.
            elif event.type == "text_discarded":
                messages += self._show()
        messages += self._show()
        if self.done:
            messages.append(message("end", {"status": run.status, "error": RunSummary.of(run).error}))
        return messages

    def _show(self) -> list[bytes]:
        before, self._shown = self._shown, str(self._text)
        if before is None or not self._shown.startswith(before):
            return [message("replace", {"text": self._shown})]
        return [message("append", {"text": self._shown[len(before) :]})] if self._shown != before else []
