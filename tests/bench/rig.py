"""A fresh Redis with AOF, and workers at default settings."""

import io
import os
import tempfile
import threading
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from agentq.celery.broker import Broker
from agentq.local.redis_server import RedisServer
from tests.support.fleet import Fleet

APP = "tests.bench.agents"

for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "AGENTQ_", "CELERY_"))]:
    del os.environ[name]
os.environ |= {"ANTHROPIC_API_KEY": "not-a-real-key", "ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}


@contextmanager
def redis_server():
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder), durable=True) as server:
        yield server


@contextmanager
def fleet(workers, *options, environment=None):
    with redis_server() as server:
        made = Fleet(server.url, server.folder, fresh=True)
        del made.environment["AGENTQ_LEASE_SECONDS"]
        try:
            made.start(APP, *options, count=workers, environment=environment)
            yield made
        finally:
            with redirect_stdout(io.StringIO()):
                made.__exit__()


@contextmanager
def cpu_of(fleet):
    """Gives a dict that is then filled with the milliseconds of CPU that the workers and Redis took in the block."""

    def so_far():
        redis = fleet.store.redis.info("cpu")
        return {
            "worker": sum(cpu_millis(worker.pid) for worker in fleet.workers),
            "redis": (redis["used_cpu_user"] + redis["used_cpu_sys"]) * 1000,
        }

    used, before = {}, so_far()
    yield used
    used |= {name: millis - before[name] for name, millis in so_far().items()}


def cpu_millis(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) * 1000 / os.sysconf("SC_CLK_TCK")


def run_all(client, count, job, agent="loop"):
    return [run.result(600) for run in [client.submit(agent, job) for _ in range(count)]]


@contextmanager
def task_events(fleet):
    """Gathers Celery's task events, as Flower does, into a list."""
    broker, heard, ready = Broker(fleet.store.settings), [], threading.Event()
    with broker.connection_for_read() as connection:
        receiver = broker.events.Receiver(connection, handlers={"*": heard.append})
        receiver.on_consume_ready = lambda *unused, **more: ready.set()
        thread = threading.Thread(target=receiver.run)
        thread.start()
        ready.wait()
        try:
            yield heard
        finally:
            receiver.should_stop = True
            thread.join()
