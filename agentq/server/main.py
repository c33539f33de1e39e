"""Serves the API and the viewer on one address."""

import logging
import socket

import uvicorn

from agentq.core import logs
from agentq.core.network import is_loopback
from agentq.errors import ConfigError
from agentq.server import memory
from agentq.server.application import create_app
from agentq.server.connections import Connection
from agentq.server.credentials import token_of
from agentq.settings import Settings
from agentq.store.connection import address

_GRACE_SECONDS = 10

log = logging.getLogger(__name__)


def serve(settings: Settings, host: str = "127.0.0.1", port: int = 8000) -> None:
    """Blocks until SIGINT or SIGTERM. Redis need not be up yet."""
    if not token_of(settings) and not is_loopback(host):
        raise ConfigError(
            f"Anyone who can reach {host!r} could run your agents, so it needs a token. "
            "Set AGENTQ_API_TOKEN to a long random value, or listen on 127.0.0.1."
        )
    with _listen(host, port) as listener:
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        logs.set_up(settings.redact, settings.log_json)
        log.setLevel(logging.INFO)
        memory.share_one_heap()
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        log.info("The run viewer is at %s/ and the API at %s/v1", url, url)
        log.info("Its runs are those of the namespace %r in %s", settings.namespace, address(settings))
        uvicorn.Server(configure(settings)).run([listener])


def configure(settings: Settings) -> uvicorn.Config:
    return uvicorn.Config(
        create_app(settings),
        http=Connection,
        log_config=None,
        log_level="warning",
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        raise ConfigError(f"Cannot listen on {host!r}, port {port}: {error}. Choose another host or port.") from None
    # Connections inherit it. asyncio would set it only on a socket that was made with its protocol named.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
