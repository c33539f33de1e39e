"""Finds out who is calling, from a bearer token or the viewer's cookie."""

import asyncio
import hmac
import time
from dataclasses import dataclass, field

from fastapi import Request

from agentq.client.callers import STRANGER, Caller
from agentq.errors import Unavailable
from agentq.settings import Settings
from agentq.store import api_keys
from agentq.store.api_keys import KEY_PREFIX, LOGIN_PREFIX
from agentq.store.store import Store

COOKIE = "agentq_viewer"
SESSION_SECONDS = 12 * 3600


@dataclass(frozen=True)
class KeyUse:
    """An API key as a request showed it: itself, or a login that was made with it."""

    secret: str = field(repr=False)
    is_login: bool

    def caller(self, store: Store) -> Caller | None:
        """Redis is asked every time, so that a revoked key stops at once."""
        key = (api_keys.find_login if self.is_login else api_keys.find)(store, self.secret)
        return Caller(key.name, key.role, key.tenant) if key else None


def token_of(settings: Settings) -> str:
    """Empty if there is none. A secret that was read from a file often ends in a newline."""
    return settings.api_token.get_secret_value().strip() if settings.api_token else ""


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode(errors="replace"))


def session(token: str, ends: int) -> str:
    """A cookie that opens the viewer as the token does. Every replica accepts it, and a new token voids it."""
    return f"{ends}.{hmac.new(token.encode(), f'agentq viewer {ends}'.encode(), 'sha256').hexdigest()}"


def _is_session(cookie: str, token: str) -> bool:
    ends = cookie.partition(".")[0][:12]
    return bool(token) and ends.isdecimal() and int(ends) > time.time() and _same(cookie, session(token, int(ends)))


def bearer(request: Request) -> str:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return given.encode("latin-1").decode(errors="replace").strip() if scheme.lower() == "bearer" else ""


class Lock:
    """A server with no token listens only on loopback, and is open until its namespace gets its first key."""

    def __init__(self, settings: Settings) -> None:
        self.token = token_of(settings)
        self._is_locked = True if self.token else None

    async def is_locked(self, store: Store) -> bool:
        """Once it is, it stays so, even if Redis loses the keys."""
        try:
            is_locked = self._is_locked or await asyncio.to_thread(api_keys.are_in_use, store)
        except Unavailable:
            if self._is_locked is None:
                raise
            is_locked = False  # Its last answer stands, so that a stream can wait out the outage.
        self._is_locked = self._is_locked or is_locked
        return self._is_locked

    def is_token(self, given: str) -> bool:
        return bool(self.token) and _same(given, self.token)

    async def identify(self, store: Store, bearer: str, cookie: str = "") -> tuple[Caller, KeyUse | None]:
        """Who has shown these, and with which key. It is `STRANGER` if they open nothing."""
        if self.is_token(bearer):
            return Caller(), None
        has_key = bearer.startswith(KEY_PREFIX)
        if has_key or cookie.startswith(LOGIN_PREFIX):
            key = KeyUse(bearer if has_key else cookie, is_login=not has_key)
            if caller := await asyncio.to_thread(key.caller, store):
                self._is_locked = True
                return caller, key
        if not has_key and (_is_session(cookie, self.token) or not await self.is_locked(store)):
            return Caller(), None
        return STRANGER, None
