"""A submit as `multipart/form-data`: the JSON in a part named `job`, and any number of parts named `files`."""

import io
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.types import Message

from agentq.client.files import AT_ONCE
from agentq.core import allowance
from agentq.errors import InvalidInput, TooLarge
from agentq.files.blobs import BLOCK
from agentq.server import routing
from agentq.server.memory import CHUNK, Spool
from agentq.server.routing import BODY_BYTES
from agentq.server.services import services_of

_MOST_FILES = 1000
_HEADER_BYTES = 4096
_COPIES = 3
_HOW = """Send the JSON as `job` and each file as `files`: curl -F 'job={"agent": ...}' -F files=@invoice.pdf"""

_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}, "description": "Named by their filenames."}
_JOB = {"type": "string", "contentMediaType": "application/json", "description": "The body that is sent without files."}
_FORM = {"type": "object", "properties": {"job": _JOB, "files": _FILES}, "required": ["job"]}
TAKES_FILES: dict[str, Any] = {"requestBody": {"content": {"multipart/form-data": {"schema": _FORM}}}}
"""The `openapi_extra` of a route that takes such a form."""


@dataclass
class _Part:
    start: int
    size: int = 0
    headers: bytearray = field(default_factory=bytearray)


class _Slice(io.RawIOBase):
    def __init__(self, spool: Spool, part: _Part) -> None:
        self._spool, self._at, self._end = spool, part.start, part.start + part.size

    def read(self, size: int = -1) -> bytes:
        data = self._spool.read_at(self._at, self._end - self._at if size < 0 else min(size, self._end - self._at))
        self._at += len(data)
        return data


class _Form:
    """Takes a body as it arrives. All of its parts share one temporary file."""

    def __init__(self, boundary: bytes, spool: Spool) -> None:
        self.spool = spool
        self.job: _Part | None = None
        self.files: dict[str, _Part] = {}
        self.is_whole = False
        self._part = _Part(0)
        self._parser = MultipartParser(
            boundary,
            {
                "on_part_begin": self._begin,
                "on_header_field": self._header,
                "on_header_value": self._header,
                "on_header_end": lambda: self._header(b"\n", 0, 1),
                "on_headers_finished": self._name,
                "on_part_data": self._data,
                "on_end": lambda: setattr(self, "is_whole", True),
            },
        )

    def write(self, data: bytes) -> None:
        self._parser.write(data)

    def _begin(self) -> None:
        self._part = _Part(self.spool.size)

    def _header(self, data: bytes, start: int, end: int) -> None:
        self._part.headers += data[start:end]
        if len(self._part.headers) > _HEADER_BYTES:
            raise TooLarge(f"A part's headers are over the limit of {_HEADER_BYTES:,} bytes.", "body")

    def _name(self) -> None:
        wanted, lines = b"content-disposition", bytes(self._part.headers).split(b"\n")
        _, options = parse_options_header(next((x[len(wanted) :] for x in lines if x.lower().startswith(wanted)), b""))
        self._part.headers.clear()
        if options.get(b"name") == b"job" and self.job is None:
            self.job = self._part
        elif options.get(b"name") != b"files" or b"filename" not in options:
            raise InvalidInput(f"The form has a part that is neither its one job nor a file. {_HOW}", "body")
        elif (name := options[b"filename"].decode(errors="surrogateescape")) in self.files:
            raise InvalidInput(
                f"Two files are named {name!r:.200}. Give one another: files=@PATH;filename=NAME", "files"
            )
        elif len(self.files) == _MOST_FILES:
            raise TooLarge(f"A request takes up to {_MOST_FILES:,} files. Use the Python client for more.", "files")
        else:
            self.files[name] = self._part

    def _data(self, data: bytes, start: int, end: int) -> None:
        self.spool.write(data[start:end])
        self._part.size += end - start
        if self._part is self.job and self._part.size > BODY_BYTES:
            raise TooLarge(f"job is over the limit of {BODY_BYTES:,} bytes. Send large data as files.", "body")


def accepting(handle: routing.Handler) -> routing.Handler:
    """Passes a form's job on as a JSON body, and keeps its files for `Uploaded`."""

    async def with_form(request: Request) -> Response:
        kind, options = parse_options_header(request.headers.get("content-type"))
        if kind.lower() != b"multipart/form-data":
            return await handle(request)
        with services_of(request).memory.spool() as spool:
            try:
                form = _Form(options.get(b"boundary", b""), spool)
                await routing.receive(request, form.write)
            except FormParserError as error:
                raise InvalidInput(f"The body is not a valid form: {str(error)[:200]}.", "body") from None
            if not form.is_whole or form.job is None:
                raise InvalidInput(f"The form is cut short, or has no job. {_HOW}", "body")
            job = _Slice(spool, form.job)

            async def receive() -> Message:
                return {"type": "http.request", "body": (chunk := job.read(CHUNK)), "more_body": bool(chunk)}

            headers = [(name, value) for name, value in request.scope["headers"] if name != b"content-type"]
            scope = {**request.scope, "headers": [*headers, (b"content-type", b"application/json")], "form": form}
            return await handle(Request(scope, receive))

    return with_form


async def _uploaded(request: Request) -> dict[str, Any]:
    form: _Form | None = request.scope.get("form")
    if form is None:
        return {}
    allowance.charge(_COPIES * sum(sorted(min(part.size, BLOCK) for part in form.files.values())[-AT_ONCE:]))
    return {"files": {name: _Slice(form.spool, part) for name, part in form.files.items()}}


Uploaded = Annotated[dict[str, Any], Depends(_uploaded)]
"""The keyword `files` of a submit, if the request was a form."""
