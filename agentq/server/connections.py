"""Bounds what a connection can keep in buffers, and hangs up on a client that has stopped reading."""

import asyncio
import socket
from dataclasses import dataclass

from starlette.types import Scope
from uvicorn.protocols.http.h11_impl import H11Protocol

STALL_SECONDS = 60.0
# The kernel's buffers count towards a container's memory, and would grow to megabytes for each connection.
_BUFFER_BYTES = 32 * 1024


@dataclass
class _Patience:
    seconds: float


class Connection(H11Protocol):
    """uvicorn waits for ever to write, and closes a connection only once all is written."""

    _hang_up: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)
        for buffer in (socket.SO_SNDBUF, socket.SO_RCVBUF):
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, buffer, _BUFFER_BYTES)
        self._patience = _Patience(STALL_SECONDS)
        self.app_state = self.app_state | {"patience": self._patience}

    def pause_writing(self) -> None:
        super().pause_writing()
        self._hang_up = self.loop.call_later(self._patience.seconds, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop_the_clock()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_the_clock()

    def _stop_the_clock(self) -> None:
        if self._hang_up:
            self._hang_up.cancel()


def be_patient(scope: Scope, seconds: float) -> None:
    """Lets this request's client read nothing for so long."""
    if patience := scope.get("state", {}).get("patience"):
        patience.seconds = seconds
