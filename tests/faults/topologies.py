"""A primary with replicas, Sentinels that watch it, and one address in front of it. All are on loopback."""

import select
import socket
import subprocess
import threading
from contextlib import closing, suppress

import redis

from agentq.core import network
from agentq.local import processes
from agentq.local.redis_server import RedisServer, find_server
from tests.support.programs import needs
from tests.support.waiting import until

PASSWORD = "the-redis-password"


class Node(RedisServer):
    def __init__(self, stack, folder, *options, **more):
        super().__init__(
            folder, options=["--repl-diskless-sync-delay", "0", "--masterauth", PASSWORD, *options], **more
        )
        self.password = PASSWORD
        self.start()
        stack.callback(self.kill)
        self.admin = stack.enter_context(redis.Redis.from_url(self.url))

    def replicas(self):
        states = (value for name, value in self.admin.info("replication").items() if name.startswith("slave"))
        return sum(isinstance(state, dict) and state["state"] == "online" for state in states)


def replicated(stack, folder, replicas, **options):
    """A primary, and then its replicas, once they confirm its writes."""
    primary = Node(stack, folder / "primary", **options)
    follow = ("--replicaof", "127.0.0.1", str(primary.port))
    nodes = [Node(stack, folder / f"replica{number}", *follow, **options) for number in range(replicas)]
    until(lambda: primary.admin.pipeline(False).publish("ready", "").wait(replicas, 100).execute()[1] == replicas)
    return primary, *nodes


class Sentinel:
    def __init__(self, stack, folder, primary, *lines, password=None, down_after=1000):
        self.port = network.free_port()
        watching = [f"monitor mymaster 127.0.0.1 {primary.port} 1", f"auth-pass mymaster {PASSWORD}"]
        watching.append(f"down-after-milliseconds mymaster {down_after}")
        own = [f"port {self.port}", "bind 127.0.0.1", f'requirepass "{password or ""}"']
        config = folder / f"sentinel{self.port}.conf"
        config.write_text("\n".join([*own, *(f"sentinel {line}" for line in watching), *lines]))
        self.process = processes.start(
            [find_server(), str(config), "--sentinel"], stdout=subprocess.DEVNULL, cwd=folder
        )
        stack.callback(processes.stop, self.process, 0)
        self.admin = stack.enter_context(redis.Redis("127.0.0.1", self.port, password=password, protocol=2))
        replicas = primary.replicas()
        until(lambda: self._knows(replicas), "the Sentinel knowing the replicas")

    def named(self):
        """The port of the primary."""
        return int(self.admin.sentinel_get_master_addr_by_name("mymaster", return_responses=True)[1])

    def _knows(self, replicas):
        with suppress(redis.ConnectionError):
            return (
                sum(item["master-link-status"] == "ok" for item in self.admin.sentinel_slaves("mymaster")) == replicas
            )


def sentinel_url(*ports, query=""):
    return ";".join(f"sentinel://:{PASSWORD}@127.0.0.1:{port}/0" for port in ports) + query


class Address:
    """A proxy. New connections go to `node`, and those that are open stay where they are."""

    def __init__(self, stack, node):
        self.node = node
        self._peers, self._muted = {}, set()
        self._server = stack.enter_context(closing(socket.create_server(("127.0.0.1", 0), backlog=128)))
        self.port = self._server.getsockname()[1]
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self._stopped = threading.Event()
        thread = threading.Thread(target=self._relay)
        thread.start()
        stack.callback(thread.join)
        stack.callback(self._stopped.set)

    def mute(self):
        """The connections that are open now drop every byte, and never close."""
        self._muted |= set(self._peers)

    def _relay(self):
        while not self._stopped.is_set():
            for ready in select.select([self._server, *self._peers.keys() - self._muted], [], [], 0.05)[0]:
                if ready is self._server:
                    self._accept()
                elif ready in self._peers and ready not in self._muted:
                    self._pass_on(ready)
        for end in self._peers:
            end.close()

    def _accept(self):
        near = self._server.accept()[0]
        try:
            far = socket.create_connection(("127.0.0.1", self.node.port), timeout=1)
        except OSError:
            return near.close()
        for end in (near, far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._peers |= {near: far, far: near}
        return None

    def _pass_on(self, source):
        with suppress(OSError):
            if data := source.recv(1 << 16):
                return self._peers[source].sendall(data)
        for end in (source, self._peers[source]):
            del self._peers[end]
            end.close()
        return None


def certificate(folder):
    """A certificate for 127.0.0.1 that signs itself, and its key."""
    files = folder / "cert.pem", folder / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=redis"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    command = [needs("openssl"), *request.split(), *names, "-out", files[0], "-keyout", files[1]]
    subprocess.run(command, check=True, capture_output=True)
    return files
