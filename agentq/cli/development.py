"""`agentq dev`: a private Redis that keeps its data, with workers and Flower."""

import fcntl
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from agentq.archive import extra
from agentq.cli import exits, loading, terminal
from agentq.cli.exits import Code, Stop
from agentq.cli.workers import Workers
from agentq.client.core import Core
from agentq.core import network
from agentq.errors import to_install
from agentq.local import processes
from agentq.local.redis_server import RedisServer
from agentq.operations import flower
from agentq.settings import DEV_ARCHIVE_FILE, DEV_URL_FILE, Settings

_FOLDER = DEV_URL_FILE.parent
_LAST_URL_FILE = _FOLDER / "redis" / "last.url"
_LOOPBACK = "127.0.0.1"
# A step that needs longer is taken over at the next start.
_DRAIN_SECONDS = 5


def flower_port(wanted: int | None) -> int:
    problem = network.why_not_listen(_LOOPBACK, wanted or 5555)
    if problem and wanted:
        raise Stop(f"Flower cannot listen on port {wanted}: {problem}. Choose another --flower-port.")
    return network.free_port() if problem else wanted or 5555


def keep_up(target: str | None, count: int, concurrency: int | None, port: int | None) -> None:
    exits.unwind_on_signals()
    # Ctrl-C and SIGTERM are this command's normal end.
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        stack.enter_context(_only_one())
        redis = stack.enter_context(_redis())
        stack.enter_context(_published(redis.url))
        if Settings().redis_url != redis.url:
            terminal.note(
                "agentq: redis_url is set in the environment, .env or agentq.toml, so other commands will use that "
                f"Redis and not this one. Unset it, or give them --redis-url $(cat {DEV_URL_FILE})."
            )
        os.environ["AGENTQ_REDIS_URL"] = redis.url
        if extra.is_installed():  # Every command in this folder finds the file, as it does the Redis.
            DEV_ARCHIVE_FILE.touch(mode=0o600)
        app = loading.load(target) if target else None
        settings = _private(app.settings if app else Settings(), redis.url)
        arguments = [f"--app={target}", *([f"--concurrency={concurrency}"] if concurrency else [])]
        store = stack.enter_context(closing(Core(settings))).store
        environment = {"AGENTQ_DRAIN_SECONDS": str(_DRAIN_SECONDS)} | os.environ
        workers = stack.enter_context(Workers(arguments, store, _DRAIN_SECONDS + 5, env=environment))
        monitor = stack.enter_context(_flower(port)) if port else None
        workers.start([f"dev-{number}" for number in range(1, count + 1)] if app else [])
        hosted = ", ".join(app.runtime.agents) if app else ""
        facts = [
            ("Redis", f"{_LOOPBACK}:{redis.port}, with its data in {_FOLDER} and its URL in {DEV_URL_FILE}"),
            ("Archive", store.archive.address if store.has_archive else f"none. {to_install('archive')}"),
            ("Workers", f"{count}, hosting {hosted}" if app else "none: name a module to start some"),
            *([("Flower", _flower_address(monitor, port))] if monitor and port else []),
        ]
        terminal.show_table(facts)
        hint = f"In another terminal here: agentq submit {next(iter(app.agents))} INPUT --wait\n" if app else ""
        terminal.show(f"Ready. {hint}Ctrl-C stops it.")
        try:
            _supervise(redis, workers)
        except (KeyboardInterrupt, SystemExit):
            with suppress(OSError):  # The terminal may be gone.
                terminal.note("Stopping.")


def _private(settings: Settings, url: str) -> Settings:
    if settings.redis_url != url:
        raise Stop(
            "The app sets redis_url in its code, so its workers would not use the private Redis. "
            "Set AGENTQ_REDIS_URL where you deploy it instead."
        )
    if settings.namespace != Settings().namespace:
        terminal.note(f"agentq: The app sets its namespace. Give other commands --namespace {settings.namespace}.")
    os.environ["AGENTQ_NAMESPACE"] = settings.namespace
    return settings


def _supervise(redis: RedisServer, workers: Workers) -> NoReturn:
    while redis.process and redis.process.poll() is None:
        for name, process in list(workers.running.items()):
            if process.poll() is not None:
                terminal.note(f"{name} ended with code {process.returncode}. Starting it again.")
                workers.kill(name)
                workers.start([name])
        time.sleep(0.25)
    raise Stop(f"The private Redis stopped. {redis.folder / 'redis.log'} says why.", Code.UNAVAILABLE)


@contextmanager
def _only_one() -> Iterator[None]:
    """Two servers would corrupt one data folder."""
    _FOLDER.mkdir(mode=0o700, exist_ok=True)
    (_FOLDER / ".gitignore").write_text("*\n")
    with (_FOLDER / "dev.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Stop("`agentq dev` already runs in this folder. Use that one, or stop it.", Code.CONFLICT) from None
        yield


@contextmanager
def _redis() -> Iterator[RedisServer]:
    """At its last address if that is free, so that a server or a client in another terminal outlasts a restart."""
    redis = RedisServer(_FOLDER / "redis", durable=True)
    with suppress(OSError, ValueError):
        last = urlsplit(_LAST_URL_FILE.read_text().strip())
        if last.port and last.password and not network.why_not_listen(_LOOPBACK, last.port):
            redis.port, redis.password = last.port, last.password
    with redis:
        _write_privately(_LAST_URL_FILE, redis.url)
        yield redis


@contextmanager
def _published(url: str) -> Iterator[None]:
    try:
        _write_privately(DEV_URL_FILE, url)
        yield
    finally:
        DEV_URL_FILE.unlink(missing_ok=True)


def _write_privately(path: Path, url: str) -> None:
    path.unlink(missing_ok=True)
    path.touch(mode=0o600)
    path.write_text(f"{url}\n")


@contextmanager
def _flower(port: int) -> Iterator["subprocess.Popen[bytes]"]:
    with (_FOLDER / "flower.log").open("w") as log:
        process = processes.start(flower.command(_LOOPBACK, port), stdout=log, stderr=subprocess.STDOUT)
    try:
        yield process
    finally:
        processes.stop(process, grace=0)


def _flower_address(process: "subprocess.Popen[bytes]", port: int) -> str:
    give_up = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < give_up:
        with suppress(OSError), socket.create_connection((_LOOPBACK, port), timeout=1):
            return f"http://{_LOOPBACK}:{port}"
        time.sleep(0.05)
    return f"did not start: {_FOLDER / 'flower.log'} says why"
