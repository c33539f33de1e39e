"""The list of threads, and the page of one."""

import time
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response

from agentq.core import allowance
from agentq.server.permissions import needs
from agentq.server.routing import BoundedRoute
from agentq.server.services import Given
from agentq.server.viewer.rendering import page

router = APIRouter(route_class=BoundedRoute, include_in_schema=False)

_MESSAGES, _RUNS = 50, 10


@router.get("/threads")
@needs("read")
async def thread_list(request: Request, given: Given, tenant: str = "", after: str = "") -> Response:
    found = await given.client.threads(tenant=tenant or None, after=after or None)
    return page(request, "threads.html", found=found, tenant=tenant, after=after, query=_query)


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
        may_have_earlier=len(messages or ()) == _MESSAGES,
        turns=await given.client.runs(thread=thread, tenant=tenant or None, limit=_RUNS),
        now=time.time(),
        query=_query,
    )


def _query(**values: Any) -> str:
    return urlencode({name: value for name, value in values.items() if value})
