"""A real server on a loopback port, in this process or in one of its own."""

import json
import socket
import sys
import threading
from contextlib import contextmanager, suppress

import httpx2
import uvicorn

from agentq.core import network
from agentq.local import processes
from agentq.server.main import configure
from agentq.settings import Settings
from tests.support import forks
from tests.support.waiting import PATIENCE, until

TOKEN = "a-token-for-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def settings_of(client, **changes):
    return Settings(**dict(client._core.settings) | changes)


@contextmanager
def serving(settings):
    """Gives an HTTP client that sends no token of its own accord."""
    server = uvicorn.Server(configure(settings))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            until(lambda: server.started, "the server's start")
            with httpx2.Client(base_url=url, timeout=PATIENCE, verify=False) as http:
                yield http
        finally:
            server.should_exit = True
            thread.join(PATIENCE)


@contextmanager
def listening(command, port, folder, environment, fresh=False):
    """Runs a command until the block ends, once it accepts connections on its port."""
    log = folder / f"{port}.log"
    process = forks.launch(command, environment, folder, log, fresh)

    def accepts():
        assert process.poll() is None, log.read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True
        return False

    try:
        until(accepts, "its port being open")
        yield process
    finally:
        processes.stop(process, grace=0)
        print(log.read_text()[-4000:])


@contextmanager
def server_process(fleet, **environment):
    port = network.free_port()
    command = [sys.executable, "-m", "agentq", "serve", "--port", str(port)]
    variables = fleet.environment | {"AGENTQ_API_TOKEN": TOKEN} | environment
    with listening(command, port, fleet.folder, variables, fleet.fresh) as process:
        yield f"http://127.0.0.1:{port}", process


def messages(lines):
    """Server-sent events as dicts of their fields, with the data decoded."""
    fields = {}
    for line in lines:
        if line and not line.startswith(":"):
            name, _, value = line.partition(": ")
            fields[name] = json.loads(value) if name == "data" else value
        elif not line and fields:
            yield fields
            fields = {}
