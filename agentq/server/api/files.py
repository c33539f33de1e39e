"""A run's files, as a list and as downloads."""

import asyncio
import re
from typing import Any, BinaryIO
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from starlette.types import Receive, Scope, Send

from agentq.client.run import AsyncRun
from agentq.files.handles import FileInfo
from agentq.server.api.route import Route
from agentq.server.memory import MIB, SMALL, Spool
from agentq.server.permissions import needs
from agentq.server.services import NamedRun, services_of

router = APIRouter(route_class=Route, tags=["files"])

_PIECE = MIB
_BYTES = "application/octet-stream"


@router.get("/runs/{run_id}/files")
@needs("read")
async def list_files(run: NamedRun, prefix: str = "") -> list[FileInfo]:
    """What it was given and what its tree has written so far, in the order of their names."""
    return await run.files.details(prefix)


@router.get("/runs/{run_id}/files/{name:path}", response_class=Response, responses={200: {"content": {_BYTES: {}}}})
@needs("read")
async def get_file(run: NamedRun, name: str) -> Response:
    """The file's bytes, always as an attachment of no particular type."""
    return await download(run, name)


async def download(run: AsyncRun[Any], name: str) -> Response:
    return _Download(name, await run.files.open(name))


class _Download(Response):
    """Users and models choose what a file holds, so no browser is told that it is a page, a script or an image."""

    def __init__(self, name: str, file: BinaryIO) -> None:
        base, self._file, self._size = name.rpartition("/")[2], file, file.seek(0, 2)
        file.seek(0)
        plain = re.sub(r"[^A-Za-z0-9 ._-]", "_", base)
        disposition = f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(base, safe='')}"
        super().__init__(media_type=_BYTES, headers={"Content-Disposition": disposition})
        self.headers["Content-Length"] = str(self._size)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        memory, gone = services_of(Request(scope)).memory, asyncio.ensure_future(_disconnect(receive))
        try:
            for start in range(0, max(self._size, 1), _PIECE):
                # Through a spool, so that a slow client holds none of the server's memory.
                with memory.spool() as spool:
                    await memory.run(lambda: self._fetch(spool), SMALL)
                    if not start:  # Only now, so that bytes which are missing are still told as an error.
                        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
                    for chunk in spool.chunks():
                        await send({"type": "http.response.body", "body": chunk, "more_body": True})
                        await asyncio.sleep(0)  # A send to a client that has left does not wait, and does not say so.
                        if gone.done():
                            return
            await send({"type": "http.response.body"})
        finally:
            gone.cancel()
            self._file.close()

    async def _fetch(self, spool: Spool) -> None:
        spool.write(await asyncio.to_thread(self._file.read, _PIECE))


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
