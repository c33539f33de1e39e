"""Lets the pages of `allowed_origins` call the API. The viewer stays closed to them, and no cookie is ever shared."""

from collections.abc import Sequence

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send


class Origins:
    """It goes outside the guard, since a preflight has no key and a page must be able to read a refusal."""

    def __init__(self, app: ASGIApp, allowed: Sequence[str]) -> None:
        self._app = app
        self._shared = CORSMiddleware(
            app,
            allow_origins=allowed,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=["Location", "Retry-After"],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_api = scope.get("path", "").removeprefix(scope.get("root_path", "")).startswith("/v1/")
        await (self._shared if is_api else self._app)(scope, receive, send)
