"""The page of one run."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from agentq.client import controls, inspection
from agentq.client.reply_text import ReplyText
from agentq.client.run import AsyncRun
from agentq.client.views import RunInfo
from agentq.core import allowance
from agentq.errors import NotFound
from agentq.events import Event
from agentq.server.api import files
from agentq.server.permissions import needs
from agentq.server.routing import BoundedRoute
from agentq.server.services import Given, NamedRun
from agentq.server.viewer import asking, budgets, picture, verdicts
from agentq.server.viewer.rendering import page
from agentq.server.viewer.spans import spans
from agentq.server.viewer.timeline import timeline
from agentq.store import catalogue, fleet, runs
from agentq.store.store import Store

router = APIRouter(route_class=BoundedRoute, include_in_schema=False)

_MOST_MESSAGES = 200
_MOST_FILES = 200


@router.get("/runs/{run_id}")
@needs("read")
async def run_page(request: Request, given: Given, run: NamedRun) -> Response:
    # The state is read first, so that a page which says that the run has ended lacks nothing.
    info = await run.info()
    pending = [] if info.status.ended else await run.pending()
    record = await asyncio.to_thread(runs.load, given.store, run.id)
    readers: dict[str, Callable[[], Awaitable[Any]]] = {
        "events": lambda: _events(run),
        "output": lambda: asyncio.to_thread(runs.document, given.store, record, "output"),
        "transcript": run.history,
        "files": run.files.details,
        "input": lambda: asyncio.to_thread(runs.document, given.store, record, "input"),
    }
    parts = {}
    for name, read in readers.items():
        with allowance.optional(given.memory.most):  # The controls must work however large the run is.
            parts[name] = await read()
    events, history = parts.get("events", []), parts.get("transcript", [])
    children = await given.client.runs(parent=run.id)

    def render() -> Response:
        return page(
            request,
            "run.html",
            run=info,
            asked=asking.items(given.store, record, pending),
            budgets=budgets.of_run(given.store, record),
            output=parts.get("output"),
            input=parts.get("input"),
            left_out=[name for name in readers if name not in parts],
            messages=history[-_MOST_MESSAGES:],
            verdicts=verdicts.of(history[-_MOST_MESSAGES:], events),
            earlier_messages=max(len(history) - _MOST_MESSAGES, 0),
            streaming=_unfinished_text(events),
            problems=[event for event in events if event.type == "problem_reported"][-20:],
            retries=sum(event.type == "step_retried" for event in events),
            controls=controls.used(events)[-50:],
            files=parts.get("files", [])[:_MOST_FILES],
            more_files=max(len(parts.get("files", [])) - _MOST_FILES, 0),
            children=children,
            waits=[wait for wait in inspection.waits(given.store, record) if wait.code != "person"],
            **_drawings(given.store, info, events),
        )

    return await asyncio.to_thread(render)


@router.get("/runs/{run_id}/export")
@needs("read")
async def download(run: NamedRun) -> Response:
    return JSONResponse(await run.export(), headers={"Content-Disposition": f'attachment; filename="{run.id}.json"'})


@router.get("/runs/{run_id}/files/{name:path}")
@needs("read")
async def download_file(run: NamedRun, name: str) -> Response:
    return await files.download(run, name)


async def _events(run: AsyncRun[Any]) -> list[Event]:
    return [event async for event in run.events(follow=False)]


def _drawings(store: Store, run: RunInfo, events: Sequence[Event]) -> dict[str, Any]:
    outline, now = None, fleet.now(store) / 1000
    with suppress(NotFound):  # A run can outlast its agent.
        outline = catalogue.read(store, run.agent).graph
    # The graph is that of the agent which has the run now.
    handed = max((at for at, event in enumerate(events) if event.type == "handed_off"), default=0)
    return {
        "now": now,
        "graph": picture.draw(outline) if outline else None,
        "trail": picture.trail(events[handed:], run.status, run.error.node if run.error else None),
        "timeline": timeline(spans(events, picture.tool_nodes(outline) if outline else (), now)),
    }


def _unfinished_text(events: Sequence[Event]) -> str:
    """What the model is writing now, or was when the run ended. It is not in the history."""
    finished = {event.step: at for at, event in enumerate(events) if event.type == "model_finished"}
    text = ReplyText()
    for at, event in enumerate(events):
        if at > finished.get(event.step, -1):
            text.add(event)
    return str(text)
