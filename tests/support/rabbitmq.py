import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import pytest

from agentq.core.network import free_port
from agentq.local import processes
from tests.support.waiting import until


@contextmanager
def serving(folder):
    """Gives the URL of a RabbitMQ on loopback. Without the program, the test is skipped."""
    if not (program := shutil.which("rabbitmq-server")):
        pytest.skip("rabbitmq-server is not on PATH")
    port = free_port()
    (folder / "rabbitmq.conf").write_text(f"listeners.tcp.1 = 127.0.0.1:{port}\n")
    (folder / "plugins").write_text("[].")
    environment = os.environ | {
        "HOME": str(folder),
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(free_port()),
        "RABBITMQ_NODENAME": "agentq-test@localhost",
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}",
        "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder / "log"),
    }

    def accepts():
        assert server.poll() is None, (folder / "output").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True
        return False

    with ExitStack() as stack:
        output = stack.enter_context((folder / "output").open("w"))
        # Erlang would otherwise start its port mapper as a daemon, which outlives the test.
        for command in (["epmd"], [program]):
            server = processes.start(command, env=environment, cwd=folder, stdout=output, stderr=subprocess.STDOUT)
            stack.callback(processes.stop, server, grace=0)
        until(accepts, "RabbitMQ being up")
        yield f"amqp://guest:guest@127.0.0.1:{port}//"
