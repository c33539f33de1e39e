"""Conversations. A thread's name is any text, so it goes in the query: a path would lose `..` or a slash."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from pydantic import Field

from agentq.client.thread import AsyncThread
from agentq.client.views import ThreadPage
from agentq.llm.messages import Message
from agentq.server.api.route import Route
from agentq.server.api.shapes import Control
from agentq.server.permissions import needs
from agentq.server.services import Given

router = APIRouter(prefix="/threads", route_class=Route, tags=["threads"])


async def _thread(given: Given, thread: str, tenant: str | None = None) -> AsyncThread:
    return given.client.thread(thread, tenant=tenant)


NamedThread = Annotated[AsyncThread, Depends(_thread)]


class NewMessages(Control):
    messages: list[str | dict[str, Any]] = Field(
        description="Each is a user's text, a `role` with text as its `content`, or a message as the history gives it."
    )


@router.get("")
@needs("read")
async def list_threads(
    given: Given,
    tenant: str | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    after: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
) -> ThreadPage:
    """A tenant's threads, or everyone's, the last used first."""
    return await given.client.threads(tenant=tenant, limit=limit, after=after)


@router.get("/history")
@needs("read")
async def thread_history(
    named: NamedThread,
    limit: Annotated[int | None, Query(ge=1, le=1000, description="Only the last so many messages.")] = None,
    before: Annotated[str | None, Query(description="Only those before the message with this id.")] = None,
    live: Annotated[bool, Query(description="Whether to include the turn in progress.")] = False,
) -> list[Message]:
    """Its transcript, or a page of it, the oldest message first."""
    return await named.history(limit=limit, before=before, live=live)


@router.post("/history", status_code=201)
@needs("submit")
async def append_to_thread(named: NamedThread, body: NewMessages) -> list[Message]:
    """Adds messages without a run, all or none, and gives them with their ids. Its runs must all have ended."""
    return await named.append(body.messages, by=body.by)


@router.get("/export")
@needs("read")
async def export_thread(named: NamedThread) -> dict[str, Any]:
    return await named.export()


@router.delete("", status_code=204)
@needs("admin")
async def delete_thread(named: NamedThread, by: str | None = None) -> None:
    """Removes the conversation and its runs, which must all have ended."""
    await named.delete(by=by)
