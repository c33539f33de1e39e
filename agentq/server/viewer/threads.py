"""The list of threads, and the page of one."""

import time

from fastapi import APIRouter, Request, Response

from agentq.core import allowance
from agentq.server.permissions import needs
from agentq.server.routing import BoundedRoute
from agentq.server.services import Given
from agentq.server.viewer import verdicts
from agentq.server.viewer.rendering import page

router = APIRouter(route_class=BoundedRoute, include_in_schema=False)

_MESSAGES, _RUNS = 50, 10


@router.get("/threads")
@needs("read")
async def thread_list(request: Request, given: Given, tenant: str = "", after: str = "") -> Response:
    found = await given.client.threads(tenant=tenant or None, after=after or None)
    return page(request, "threads.html", found=found, filters={"tenant": tenant}, after=after)


@router.get("/threads/history")
@needs("read")
async def thread_page(request: Request, given: Given, thread: str, tenant: str = "", before: str = "") -> Response:
    named, messages = given.client.thread(thread, tenant=tenant or None), None
    with allowance.optional(given.memory.most):
        messages = await named.history(limit=_MESSAGES, before=before or None, live=True)
    return page(
        request,
        "thread.html",
        thread=thread,
        tenant=tenant,
        before=before,
        messages=messages,
        verdicts=verdicts.of(messages or ()),
        may_have_earlier=len(messages or ()) == _MESSAGES,
        turns=await given.client.runs(thread=thread, tenant=tenant or None, limit=_RUNS),
        now=time.time(),
    )
