"""A PostgreSQL server on loopback, which a test may kill, freeze and start again."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from agentq.core.network import free_port
from tests.support.programs import needs
from tests.support.waiting import until

PASSWORD = "archive-password"
# Debian keeps the server's programs off PATH.
_DEBIAN = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")), reverse=True)


class Postgres:
    def __init__(self):
        self.programs = Path(needs("initdb", *_DEBIAN)).resolve().parent
        self.port = free_port()
        self._numbers = itertools.count(1)
        # It refuses to run as root, and another user cannot enter pytest's folders.
        self._user = {"user": "nobody", "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}
        self._process = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="agentq-postgres-"))
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, "nobody")
        options = ["--no-sync", "-U", "agentq", "-A", "password", "--pwfile=password", "-E", "UTF8", "--locale=C"]
        command = [self.programs / "initdb", *options, "data"]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **self._user)
        self.start()
        return self

    def __exit__(self, *unused):
        self.kill()
        shutil.rmtree(self.folder)

    def url(self, database="postgres"):
        return f"postgresql://agentq:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """Gives its URL."""
        name = f"archive{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        # A kill of its processes loses nothing that the kernel has, so it need not wait for the disk.
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]
        with (self.folder / "log").open("a") as log:
            command = [self.programs / "postgres", *options, "-c", "dynamic_shared_memory_type=mmap"]
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **self._user)
        until(self._answers, "PostgreSQL being up")

    def kill(self):
        if self._process.poll() is None:
            children = self._signal(signal.SIGSTOP)[1:]
            self._signal(signal.SIGKILL)
            self._process.wait()
            until(lambda: not any(map(_is_alive, children)), "PostgreSQL's end")

    def freeze(self):
        self._signal(signal.SIGSTOP)

    def thaw(self):
        self._signal(signal.SIGCONT)

    def _signal(self, number):
        server = psutil.Process(self._process.pid)
        family = [server, *server.children()]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return family

    def _answers(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True
        return False


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
