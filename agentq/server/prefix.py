"""Serves under the path that a reverse proxy has taken off, and names in `X-Forwarded-Prefix`."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Anything more could make a link to another site.
_PREFIX = re.compile(r"(/[\w~-][\w.~-]*)+", re.ASCII)


class Prefixed:
    """Routes give their redirects as if they were at `/`. Pages read `root_path` for their links."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = Headers(scope=scope).get("x-forwarded-prefix", "") if scope["type"] == "http" else ""
        if not _PREFIX.fullmatch(prefix := given.rstrip("/")):
            return await self._app(scope, receive, send)

        async def send_prefixed(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if headers.get("location", "").startswith("/"):
                    headers["Location"] = prefix + headers["location"]
            await send(message)

        scope["root_path"], scope["path"] = prefix, prefix + scope["path"]
        return await self._app(scope, receive, send_prefixed)
