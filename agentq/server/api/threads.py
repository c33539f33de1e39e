"""Conversations. A thread's name is any text, so it goes in the query: a path would lose `..` or a slash."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends

from agentq.client.thread import AsyncThread
from agentq.llm.messages import Message
from agentq.server.api.route import Route
from agentq.server.services import Given

router = APIRouter(prefix="/threads", route_class=Route, tags=["threads"])


async def _thread(given: Given, thread: str, tenant: str | None = None) -> AsyncThread:
    return given.client.thread(thread, tenant=tenant)


NamedThread = Annotated[AsyncThread, Depends(_thread)]


@router.get("/history")
async def thread_history(named: NamedThread) -> list[Message]:
    """The transcript of its runs that have ended."""
    return await named.history()


@router.get("/export")
async def export_thread(named: NamedThread) -> dict[str, Any]:
    return await named.export()


@router.delete("", status_code=204)
async def delete_thread(named: NamedThread) -> None:
    """Removes the conversation and its runs, which must all have ended."""
    await named.delete()
