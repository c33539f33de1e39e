"""Server-sent events. Every message's data is one line of JSON, so no text can end a message or forge one."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Response
from pydantic_core import to_json
from sse_starlette import EventSourceResponse, ServerSentEvent

from agentq.errors import AgentqError
from agentq.server import problems
from agentq.server.api.route import Route
from agentq.server.services import NamedRun

router = APIRouter(prefix="/runs/{run_id}", route_class=Route, tags=["streams"])

RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"description": "Server-sent events.", "content": {"text/event-stream": {}}}
}
# Some clients split lines at these too.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def message(name: str, data: Any, id: str | None = None) -> ServerSentEvent:
    return ServerSentEvent(to_json(data).decode().translate(_LINE_BREAKS), event=name, id=id, sep="\n")


def respond(messages: AsyncIterator[ServerSentEvent]) -> Response:
    async def explained() -> AsyncIterator[ServerSentEvent]:
        try:
            async for item in messages:
                yield item
        except AgentqError as error:  # The status line has gone out already.
            yield message("problem", problems.of(error).model_dump(exclude_none=True))

    return EventSourceResponse(explained(), sep="\n")


@router.get(
    "/events",
    response_class=Response,
    responses=RESPONSES | {204: {"description": "The run has ended, and no event comes after the cursor."}},
)
async def events(
    run: NamedRun,
    last_event_id: Annotated[str | None, Header(alias="Last-Event-ID")] = None,
    after: Annotated[str | None, Query(description="A cursor. The header takes its place on a reconnect.")] = None,
    follow: Annotated[bool, Query(description="Whether to go on until the run ends.")] = True,
) -> Response:
    """Each message is named by its event's `type`, and its id is the event's `cursor`."""
    cursor = last_event_id or after or None
    ended = (await run.status()).ended
    # This first read also refuses a bad cursor while there is still a status to send.
    if await anext(run.events(cursor, follow=False), None) is None and ended:
        return Response(status_code=204)  # It tells an EventSource to stop reconnecting.
    return respond(message(event.type, event, event.cursor) async for event in run.events(cursor, follow=follow))


@router.get("/text", response_class=Response, responses=RESPONSES)
async def text(run: NamedRun) -> Response:
    """The reply for a chat page: `replace` and `append` carry text, and `end` the run's status and error."""

    async def messages() -> AsyncIterator[ServerSentEvent]:
        shown = ""
        yield message("replace", {"text": shown})  # A reader that reconnects starts again.
        async for whole in run.text():
            grew = whole.startswith(shown)
            yield message("append", {"text": whole[len(shown) :]}) if grew else message("replace", {"text": whole})
            shown = whole
        info = await run.info()
        yield message("end", {"status": info.status, "error": info.error})

    return respond(messages())
