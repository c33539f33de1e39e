"""Who may ask what. Every request passes here first, so a new route is closed until it is listed as open."""

import hmac
import time
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agentq.core import limits
from agentq.core.network import is_loopback
from agentq.errors import TooLarge
from agentq.server.memory import Busy, Quota
from agentq.settings import Settings

COOKIE = "agentq_viewer"
SESSION_SECONDS = 12 * 3600
# Room for the largest input with its letters escaped as \uXXXX, or for a batch.
BODY_BYTES = 4 * limits.INPUT_BYTES
UPLOAD_BYTES = 256 * 1024 * 1024

_STRANGERS_BODY_BYTES = 64 * 1024
_PROBES = ("/healthz", "/readyz", "/metrics")
_OPEN = ("/healthz", "/readyz", "/openapi.json", "/login", "/logout")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def token_of(settings: Settings) -> str:
    """Empty if there is none. A secret that was read from a file often ends in a newline."""
    return settings.api_token.get_secret_value().strip() if settings.api_token else ""


def is_viewer(request: Request) -> bool:
    path: str = request.scope["path"]
    return path in ("/", "/login", "/logout") or path.startswith(("/runs", "/batches"))


def same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode(errors="replace"))


def session(token: str, ends: int) -> str:
    """A cookie that opens the viewer. Every replica accepts it, and a new token voids it."""
    return f"{ends}.{hmac.new(token.encode(), f'agentq viewer {ends}'.encode(), 'sha256').hexdigest()}"


class Guard:
    def __init__(
        self, app: ASGIApp, token: str, requests: Quota, explain: Callable[[Request, Exception], Awaitable[Response]]
    ) -> None:
        self._app = app
        self._token = token
        self._requests = requests
        self._explain = explain

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["Cache-Control"] = "no-cache" if scope["path"].startswith("/static/") else "no-store"
            await send(message)

        request = Request(scope)
        with self._requests.share() as use:
            try:
                self._admit(request)
                receive = _limited(request, receive, _most_bytes(request))
                use(0 if scope["path"] in _PROBES else 1)  # A server that is full must not be taken for dead.
            except (HTTPException, TooLarge, Busy) as refusal:
                return await (await self._explain(request, refusal))(scope, receive, send_with_headers)
            return await self._app(scope, receive, send_with_headers)

    def _admit(self, request: Request) -> None:
        # Any web page can point a name of its own at 127.0.0.1, and the browser then lets it read the answers.
        if not self._token and not is_loopback(_host(request)):
            raise HTTPException(
                403, "Without a token this server answers only to localhost. Set AGENTQ_API_TOKEN to use another name."
            )
        if self._has_token(request):
            return
        if request.method not in ("GET", "HEAD") and _may_be_forged(request):
            raise HTTPException(403, "This request did not come from this server's own pages, so it was refused.")
        if _is_open(request) or _is_callback(request):
            return
        if self._token and not (is_viewer(request) and self._has_session(request)):
            raise HTTPException(401, "Send the server's AGENTQ_API_TOKEN as `Authorization: Bearer <token>`.")

    def _has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        given = given.encode("latin-1").decode(errors="replace").strip()
        return bool(self._token) and scheme.lower() == "bearer" and same(given, self._token)

    def _has_session(self, request: Request) -> bool:
        cookie = request.cookies.get(COOKIE, "")
        ends = cookie.partition(".")[0][:12]
        return ends.isdecimal() and int(ends) > time.time() and same(cookie, session(self._token, int(ends)))


def _is_open(request: Request) -> bool:
    path: str = request.scope["path"]
    return path in _OPEN or path.startswith("/static/")


def _most_bytes(request: Request) -> int:
    if _is_open(request):
        return _STRANGERS_BODY_BYTES
    is_form = request.headers.get("content-type", "").partition(";")[0].strip().lower() == "multipart/form-data"
    return UPLOAD_BYTES if is_form and request.scope["path"] in ("/v1/runs", "/v1/batches") else BODY_BYTES


def _is_callback(request: Request) -> bool:
    """Its route checks the token in its path, before it reads the body."""
    return request.method == "POST" and request.scope["path"].rpartition("/")[0] == "/v1/callbacks"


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
