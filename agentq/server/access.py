"""Who may ask what. Every request passes here first, and its route gets a client that acts for its caller alone."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, Response
from fastapi.routing import iter_route_contexts
from starlette.datastructures import MutableHeaders
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agentq.client.callers import STRANGER
from agentq.core.network import is_loopback
from agentq.errors import AgentqError, TooLarge
from agentq.server import credentials, permissions, revoking
from agentq.server.credentials import KeyUse
from agentq.server.routing import BODY_BYTES
from agentq.server.services import Services
from agentq.store.api_keys import KEY_PREFIX

UPLOAD_BYTES = 256 * 1024 * 1024

_STRANGERS_BODY_BYTES = 64 * 1024
_PROBES = ("/healthz", "/readyz", "/metrics")
_NOT_PAGES = ("/v1", "/static/", "/openapi.json", *_PROBES)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def is_viewer(request: Request) -> bool:
    """Only these requests get pages for their errors, and only these does the cookie open."""
    return bool(request.scope["is_viewer"])


class Guard:
    def __init__(
        self, app: ASGIApp, routes: Sequence[BaseRoute], explain: Callable[[Request, Exception], Awaitable[Response]]
    ) -> None:
        self._app = app
        self._routes = list(iter_route_contexts(routes))
        self._explain = explain
        self._revocations = revoking.Revocations()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        path: str = scope["path"].removeprefix(scope.get("root_path", ""))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["Cache-Control"] = "no-cache" if path.startswith("/static/") else "no-store"
            await send(message)

        async def refuse(refusal: Exception) -> None:
            await (await self._explain(request, refusal))(scope, receive, send_with_headers)

        request, shared = Request(scope), scope["app"].state.services
        scope["services"], scope["is_viewer"] = shared, not path.startswith(_NOT_PAGES)
        with shared.memory.requests.share() as use:
            try:
                use(0 if path in _PROBES else 1)  # A server that is full must not be taken for dead.
                needs = permissions.of_request(self._routes, scope)
                key = await _admit(request, shared, needs)
                receive = _limited(request, receive, _most_bytes(request, path, is_open=not needs))
            except (HTTPException, AgentqError) as refusal:
                return await refuse(refusal)
            answer = partial(self._app, scope, receive)
            if key is None:
                await answer(send_with_headers)
            elif not await self._revocations.while_valid(scope["services"], key, answer, send_with_headers):
                await refuse(HTTPException(401, revoking.REFUSAL))
            return None


async def _admit(request: Request, shared: Services, needs: permissions.Needs | None) -> KeyUse | None:
    """Gives the request its caller's services, or raises. Returns its key, if it came with one."""
    # Any web page can point a name of its own at 127.0.0.1, and the browser then lets it read the answers.
    if not is_loopback(_host(request)) and not await shared.lock.is_locked(shared.store):
        raise HTTPException(
            403, "Without a token this server answers only to localhost. Set AGENTQ_API_TOKEN to use another name."
        )
    bearer = credentials.bearer(request)
    has_bearer = shared.lock.is_token(bearer) or bearer.startswith(KEY_PREFIX)
    is_invited = not is_viewer(request) and request.headers.get("origin") in shared.settings.allowed_origins
    if not (has_bearer or is_invited) and request.method not in ("GET", "HEAD") and _may_be_forged(request):
        advice = "" if is_viewer(request) else " To let another origin call the API, add it to AGENTQ_ALLOWED_ORIGINS."
        raise HTTPException(403, f"This request did not come from this server's own pages, so it was refused.{advice}")
    if needs == ():
        return None
    cookie = request.cookies.get(credentials.COOKIE, "") if is_viewer(request) else ""
    caller, key = await shared.lock.identify(shared.store, bearer, cookie)
    if caller is STRANGER and bearer.startswith(KEY_PREFIX):
        raise HTTPException(401, "This API key is not known. It may have been revoked, or be another namespace's.")
    if caller is STRANGER:
        raise HTTPException(401, "Send an API key, or the server's AGENTQ_API_TOKEN, as `Authorization: Bearer <key>`.")
    request.scope["services"] = shared.acting_for(caller)
    if needs is None:
        raise HTTPException(403, "This route has not declared the permission that it needs, so it is closed.")
    caller.need(*needs)
    return key


def _most_bytes(request: Request, path: str, is_open: bool) -> int:
    # A callback's route checks the token in its path, before it reads the body.
    if is_open and not path.startswith("/v1/callbacks/"):
        return _STRANGERS_BODY_BYTES
    is_form = request.headers.get("content-type", "").partition(";")[0].strip().lower() == "multipart/form-data"
    return UPLOAD_BYTES if is_form and path in ("/v1/runs", "/v1/batches") else BODY_BYTES


def _host(request: Request) -> str:
    try:
        return urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    except ValueError:
        return ""


def _may_be_forged(request: Request) -> bool:
    """Browsers say where a request comes from, in headers that no page can set."""
    if site := request.headers.get("sec-fetch-site"):
        return site != "same-origin"
    if origin := request.headers.get("origin"):
        return origin.partition("://")[2] != request.headers.get("host")
    # With neither it is a program, and programs have no business with the viewer's forms.
    return is_viewer(request)


def _limited(request: Request, receive: Receive, limit: int) -> Receive:
    """Refuses a declared length before any of the body is read, and an undeclared one as it passes the limit."""
    problem = f"The request's body is over the limit of {limit:,} bytes. Send less at once, or a reference to the data."
    if int(request.headers.get("content-length", 0)) > limit:
        raise TooLarge(problem, "body")
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limit:
            raise HTTPException(413, problem)  # FastAPI would turn any other error here into a 400.
        return message

    return counted
