"""Puts the routes, the guard and the error pages together."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.routing import BaseRoute

from agentq.client.async_client import AsyncClient
from agentq.client.callers import STRANGER
from agentq.server import probes, problems
from agentq.server.access import Guard, is_viewer
from agentq.server.api import (
    accounts,
    batches,
    callbacks,
    controls,
    files,
    following,
    record,
    runs,
    streams,
    threads,
)
from agentq.server.credentials import Lock
from agentq.server.frontends import routes as frontends
from agentq.server.memory import Memory
from agentq.server.origins import Origins
from agentq.server.prefix import Prefixed
from agentq.server.services import Services, services_of
from agentq.server.viewer import rendering
from agentq.server.viewer.routes import ROUTERS
from agentq.settings import Settings
from agentq.store.connection import address
from agentq.store.listener import Listener
from agentq.store.store import Store

# Each short call to Redis borrows one. asyncio's default on a small machine is five or six.
_THREADS = 32


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        # FastAPI lists a model only where it is sent as application/json.
        document = super().openapi()
        document["components"]["schemas"]["Problem"] = problems.Problem.model_json_schema()
        return document


def create_app(settings: Settings) -> FastAPI:
    """The ASGI application. It connects to Redis only when it is asked something."""
    memory = Memory(settings.server_memory_mb)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS, "agentq-server"))
        store = Store(settings, send=lambda wakeups: None)
        listener = Listener(store)
        async with AsyncClient(**dict(settings)) as client:
            app.state.services = Services(
                settings, client._acting_for(STRANGER), store, listener, memory, Lock(settings), STRANGER
            )
            yield
        listener.close()
        store.close()

    app = _Application(
        title="agentq",
        summary="Submit, follow and control agent runs.",
        version=version("agentq-celery"),
        lifespan=lifespan,
        # FastAPI's pages for the OpenAPI document load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.routes.extend(_routes())
    app.mount("/static", StaticFiles(packages=[("agentq.server.viewer", "static")]))
    for kind in problems.HANDLED:
        app.add_exception_handler(kind, _explain)
    app.add_middleware(Guard, routes=app.routes, explain=_explain)
    app.add_middleware(Prefixed)
    if settings.allowed_origins:
        app.add_middleware(Origins, allowed=settings.allowed_origins)
    return app


@cache
def _routes() -> list[BaseRoute]:
    """They hold no setting and are slow to build, so a process's applications share them."""
    whole = APIRouter(generate_unique_id_function=lambda route: route.name)
    # The guard checks the key. This dependency only describes it in the OpenAPI document.
    api = APIRouter(prefix="/v1", dependencies=[Depends(HTTPBearer(auto_error=False))], responses=problems.RESPONSES)
    for module in (runs, files, record, streams, controls, threads, frontends, batches, accounts):
        api.include_router(module.router)
    whole.include_router(callbacks.router, prefix="/v1", responses=problems.RESPONSES)
    for router in (api, probes.router, *ROUTERS):
        whole.include_router(router)
    return whole.routes


async def _explain(request: Request, error: Exception) -> Response:
    problem, given = problems.of(error), services_of(request)
    if given.caller is STRANGER and problem.status == 503 and address(given.settings) in problem.detail:
        problem.detail = "Redis is not available. Try again."  # Where it is, is not for anyone to know.
    if (
        problem.status in (500, 503)
        and "text/event-stream" in request.headers.get("accept", "")
        and request.method == "GET"
    ):
        return following.try_again(problem)
    is_lost = problem.status == 404 and "route" not in request.scope
    wants_page = is_viewer(request) and (not is_lost or "text/html" in request.headers.get("accept", ""))
    response = rendering.problem_page(request, problem) if wants_page else problem.response()
    response.headers.update(getattr(error, "headers", None) or {})
    return response
