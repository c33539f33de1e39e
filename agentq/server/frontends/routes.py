"""The routes of chat front ends. The page names the thread, and each response follows one turn of it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from ag_ui.core import ResumeEntry, RunAgentInput, UserMessage
from fastapi import APIRouter, Body, Depends, Path, Query, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from agentq.client.run import Run
from agentq.errors import Conflict, InvalidInput, NotFound
from agentq.server.api.following import RESPONSES, respond
from agentq.server.api.route import Route
from agentq.server.frontends import ag_ui, ai_sdk, items
from agentq.server.frontends.ag_ui import AgUi
from agentq.server.frontends.ai_sdk import AiSdk, ChatRequest
from agentq.server.frontends.conversation import NO_REWRITING, PAGE, Conversation
from agentq.server.frontends.stream import ChatProtocol, TurnStream, encoded
from agentq.server.frontends.turn import Turn
from agentq.server.permissions import needs
from agentq.server.services import Given, Services
from agentq.store.submitting import Busy

router = APIRouter(prefix="/agents/{name}", route_class=Route, tags=["front ends"])

Model = TypeVar("Model", bound=BaseModel)
IfBusy = Annotated[Busy, Query(description="What a new message does while another turn is in progress.")]
Deltas = Annotated[bool, Query(description="False holds each reply until it is whole, so none is taken back.")]
ProtocolName = Literal["ag-ui", "ai-sdk"]
ThreadName = Annotated[str, Path(description="The chat's id, which is the thread's name.")]
# The protocols' own documents describe these. Their types would take names in ours that are in use.
Document = Annotated[dict[str, Any], Body()]


class ChatPage(BaseModel):
    messages: list[dict[str, Any]]
    """In the protocol's own form, the oldest first."""
    before: str | None
    """Pass it as `before` for the earlier messages. It is null at the thread's beginning."""


@dataclass(frozen=True)
class _Chats:
    given: Services
    agent: str
    tenant: str | None

    def open(self, thread: str) -> Conversation:
        return Conversation(self.given.client._sync, self.agent, thread, self.tenant)

    def open_to_send(self, thread: str) -> Conversation:
        """As with any submit, naming another tenant is refused, where a read would find nothing."""
        self.given.caller.own(self.tenant)
        return self.open(thread)

    async def follow(self, begin: Callable[[], tuple[Run[Any], ChatProtocol] | Response], deltas: bool) -> Response:
        def stream() -> TurnStream | Response:
            begun = begin()
            return begun if isinstance(begun, Response) else TurnStream(*begun, deltas)

        found = await asyncio.to_thread(stream)
        return found if isinstance(found, Response) else respond(self.given, found)


async def _chats(given: Given, name: str, tenant: str | None = None) -> _Chats:
    return _Chats(given, name, tenant)


Chats = Annotated[_Chats, Depends(_chats)]


@router.post("/ag-ui", response_class=Response, responses=RESPONSES)
@needs("submit", "approve")
async def ag_ui_run(chats: Chats, body: Document, if_busy: IfBusy = "queue", deltas: Deltas = True) -> Response:
    """Takes AG-UI's `RunAgentInput`. With no new message and no `resume`, it picks the thread up where it stands."""
    request = _checked(RunAgentInput, body)
    chat, last = chats.open_to_send(request.thread_id), next(reversed(request.messages), None)

    def begin() -> tuple[Run[Any], ChatProtocol] | Response:
        run = _resumed(chat, request.resume) if request.resume else None
        # A steer that has joined a run is a user's message too, under an id of that run's.
        if isinstance(last, UserMessage) and not items.is_stored(last.id) and not chat.find(last.id):
            run = chat.send(last.id, ag_ui.prompt(last), if_busy)
        return (run, AgUi(Turn(run.id), request)) if run else _attached(chat, request)

    return await chats.follow(begin, deltas)


@router.post("/ai-sdk", response_class=Response, responses=RESPONSES)
@needs("submit", "approve")
async def ai_sdk_chat(chats: Chats, body: Document, if_busy: IfBusy = "queue", deltas: Deltas = True) -> Response:
    """Takes what the AI SDK's `DefaultChatTransport` sends: a new message, or answers in the assistant's last one."""
    request = _checked(ChatRequest, body)
    chat, last = chats.open_to_send(request.id), request.messages[-1]
    continued = next((each for each in request.messages if each.id == request.message_id), last)

    def begin() -> tuple[Run[Any], ChatProtocol]:
        if request.trigger == "submit-message" and continued.role == "assistant":
            run = _asking(chat, continued.id)
            chat.answer(run, continued.answers())
            return run, AiSdk(Turn(run.id), continued.parts)
        if last.role != "user":
            raise InvalidInput("The last message must be the user's, or the assistant's with answers.", "messages")
        if request.trigger == "regenerate-message":
            run = chat.send_again(last.id, last.prompt(), if_busy)
        elif items.is_stored(last.id):
            raise Conflict(NO_REWRITING)
        else:
            run = chat.send(last.id, last.prompt(), if_busy)
        return run, AiSdk(Turn(run.id))

    return await chats.follow(begin, deltas)


@router.get(
    "/ai-sdk/{thread:path}/stream",
    response_class=Response,
    responses=RESPONSES | {204: {"description": "No turn is in progress."}},
)
@needs("read")
async def ai_sdk_resume(
    chats: Chats,
    thread: ThreadName,
    message: Annotated[str, Query(description="The id of the page's last message, whose turn may have ended.")] = "",
    deltas: Deltas = True,
) -> Response:
    """The turn in progress, from its beginning."""
    chat = chats.open(thread)

    def begin() -> tuple[Run[Any], ChatProtocol] | Response:
        run = (chat.find(message) if message else None) or chat.active()
        return (run, AiSdk(Turn(run.id))) if run else Response(status_code=204)

    return await chats.follow(begin, deltas)


@router.get("/{protocol}/{thread:path}/messages")
@needs("read")
async def chat_messages(
    chats: Chats,
    protocol: ProtocolName,
    thread: ThreadName,
    limit: Annotated[int, Query(ge=1, le=1000, description="About how many stored messages.")] = PAGE,
    before: Annotated[str | None, Query(description="The `before` of the page after it.")] = None,
) -> ChatPage:
    """The thread's last messages. Of a turn in progress it has only the user's, since the stream has the rest."""
    page = await asyncio.to_thread(chats.open(thread).page, limit, before)
    found = ai_sdk.messages(page) if protocol == "ai-sdk" else to_jsonable_python(ag_ui.messages(page))
    return ChatPage(messages=found, before=page.before)


@router.post("/{protocol}/{thread:path}/stop", status_code=204)
@needs("control")
async def stop_chat(chats: Chats, protocol: ProtocolName, thread: ThreadName) -> None:
    """Cancels the turn in progress, and those that wait behind it. Closing a stream stops nothing."""
    await asyncio.to_thread(chats.open(thread).stop)


def _resumed(chat: Conversation, entries: list[ResumeEntry]) -> Run[Any]:
    run = _asking(chat, entries[0].interrupt_id)
    pending = {items.named(run.id, item.id): item for item in run.pending()}
    due = (entry for entry in entries if entry.interrupt_id in pending)
    chat.answer(run, {entry.interrupt_id: ag_ui.answer(entry, pending[entry.interrupt_id]) for entry in due})
    return run


def _attached(chat: Conversation, request: RunAgentInput) -> tuple[Run[Any], ChatProtocol] | Response:
    """A page that has some of the latest turn is given the rest. Any other is given the stored thread."""
    if (run := chat.latest()) and any(items.run_of(message.id) == run.id for message in request.messages):
        return run, AgUi(Turn(run.id), request)
    page = chat.page()
    if page.active and (run := chat.find(page.active)):
        return run, AgUi(Turn(run.id), request, page)
    idle = AgUi(Turn(""), request, page)
    return Response(b"".join(encoded(idle.begin()) + encoded(idle.end(None, None))), media_type="text/event-stream")


def _asking(chat: Conversation, id: str) -> Run[Any]:
    if run := chat.find(id):
        return run
    raise NotFound(f"No run of this thread has asked {id[:100]!r}. It may have expired: load the thread again.")


def _checked(kind: type[Model], body: dict[str, Any]) -> Model:
    try:
        return kind.model_validate(body)
    except ValidationError as error:
        raise RequestValidationError([item | {"loc": ("body", *item["loc"])} for item in error.errors()]) from None
