"""Signing in to the viewer, with an API key or the server's token, and out again."""

import asyncio
import re
import time

from fastapi import APIRouter, Request, Response

from agentq.server import credentials
from agentq.server.credentials import COOKIE, SESSION_SECONDS
from agentq.server.permissions import needs_no_key
from agentq.server.services import Given, Services
from agentq.server.viewer.forms import FormRoute, Text
from agentq.server.viewer.rendering import page, see
from agentq.store import api_keys

router = APIRouter(route_class=FormRoute, include_in_schema=False)

# A link must not be able to send someone to another site after they sign in.
_OWN_PAGE = re.compile(r"/([\w%-][\w%./~-]*)?(\?[!-~]*)?", re.ASCII)


@router.get("/login")
@needs_no_key
async def login_page(request: Request) -> Response:
    return page(request, "login.html", next="/", wrong=False)


@router.post("/login")
@needs_no_key
async def log_in(request: Request, given: Given, token: Text = "", next: Text = "/") -> Response:
    next = next if _OWN_PAGE.fullmatch(next) else "/"
    if (cookie := await _cookie(given, token.strip())) is None:
        return page(request, "login.html", 401, next=next, wrong=True)
    response = see(next)
    response.set_cookie(
        COOKIE,
        cookie,
        max_age=SESSION_SECONDS,
        path=_cookie_path(request),
        httponly=True,
        samesite="lax",
        # The browser's word, since behind a proxy this server sees only plain HTTP.
        secure=request.headers.get("origin", "").startswith("https:"),
    )
    return response


@router.post("/logout")
@needs_no_key
async def log_out(request: Request, given: Given) -> Response:
    await asyncio.to_thread(api_keys.log_out, given.store, request.cookies.get(COOKIE, ""))
    response = see("/login")
    response.delete_cookie(COOKIE, _cookie_path(request))
    return response


def _cookie_path(request: Request) -> str:
    """Behind a prefix, the other sites of the host are not sent the cookie."""
    return str(request.scope.get("root_path") or "/")


async def _cookie(given: Services, secret: str) -> str | None:
    if given.lock.is_token(secret):
        return credentials.session(given.lock.token, int(time.time()) + SESSION_SECONDS)
    if key := await asyncio.to_thread(api_keys.find, given.store, secret):
        return await asyncio.to_thread(api_keys.log_in, given.store, key, SESSION_SECONDS)
    return None if await given.lock.is_locked(given.store) else ""
