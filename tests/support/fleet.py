import itertools
import signal
import sys
import uuid

from agentq import Client
from agentq.local import processes
from agentq.store import fleet
from tests.support import forks
from tests.support.isolation import ROOT
from tests.support.ledger import Ledger
from tests.support.waiting import until


class Worker:
    def __init__(self, name, process, log):
        self.name, self.process, self.log, self.pid = name, process, log, process.pid

    def kill(self):
        processes.stop(self.process, grace=0)

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    @property
    def alive(self):
        return self.process.poll() is None


class Fleet:
    """Worker processes and a client, in a namespace of their own. Keywords are settings.

    A worker is forked from a process that has imported the libraries, which saves most of its start. With `fresh`, here
    or for one worker, it is a new interpreter, as a user's is. A test needs that if its claim is about imports or hash
    seeds. `TEST_FRESH_WORKERS=1` makes them all fresh.
    """

    def __init__(self, redis_url, folder, *, fresh=False, **settings):
        self.folder = folder
        self.fresh = fresh
        self.namespace = f"t{uuid.uuid4().hex[:8]}"
        self.ledger = Ledger(folder)
        self.workers = []
        self.client = Client(redis_url, namespace=self.namespace)
        self.store = self.client._core.store
        self.environment = {
            "AGENTQ_REDIS_URL": redis_url,
            "AGENTQ_NAMESPACE": self.namespace,
            "TEST_LEDGER": str(folder),
            "PYTHONPATH": str(ROOT),
            "C_FORCE_ROOT": "1",
        }
        self.configure(**{"lease_seconds": 2} | settings)
        self._numbers = itertools.count(1)

    def __enter__(self):
        return self

    def __exit__(self, *unused):
        for worker in self.workers:
            worker.kill()
            print(f"--- {worker.name}\n{worker.log.read_text()[-6000:]}")
        self.client.close()

    def configure(self, **settings):
        """For the workers started from now on."""
        self.environment |= {f"AGENTQ_{name.upper()}": str(value) for name, value in settings.items()}

    def start(self, module, *options, count=1, environment=None, fresh=False):
        """Starts workers on a module such as `tests.apps.shop`, and waits until they are up."""
        started = [self.launch(module, *options, environment=environment, fresh=fresh) for _ in range(count)]
        for worker in started:
            until(lambda worker=worker: self._is_up(worker), f"{worker.name} being up")
        return started

    def launch(self, module, *options, environment=None, fresh=False):
        name = f"w{next(self._numbers)}@test"
        log = self.folder / f"{name}.log"
        command = [sys.executable, "-m", "celery", "-q", "-A", module, "worker", "-n", name, *options]
        process = forks.launch(command, self.environment | (environment or {}), self.folder, log, fresh or self.fresh)
        self.workers.append(Worker(name, process, log))
        return self.workers[-1]

    def worker_with(self, pid):
        return next(worker for worker in self.workers if worker.pid == pid)

    def _is_up(self, worker):
        assert worker.alive, worker.log.read_text()
        return any(presence.name == worker.name for presence in fleet.workers(self.store))
