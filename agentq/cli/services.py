"""The commands that a deployment runs."""

import os
import sys
from enum import StrEnum
from typing import Annotated

from typer import Exit, Option

import agentq
from agentq.cli import options, terminal
from agentq.cli.exits import Code, Stop

_SERVER_PACKAGES = ("fastapi", "starlette", "uvicorn", "jinja2", "sse_starlette", "python_multipart", "ag_ui")


class Pool(StrEnum):
    THREADS = "threads"
    PREFORK = "prefork"


class Level(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def worker(
    module: options.Module = None,
    app: options.ModuleOption = None,
    concurrency: options.Concurrency = None,
    pool: Annotated[Pool | None, Option("--pool", "-P", help="Default: threads.")] = None,
    queues: Annotated[
        str | None, Option("--queues", "-Q", metavar="A,B", help="Take only these agents' or named queues.")
    ] = None,
    name: Annotated[str | None, Option("--name", "-n", metavar="NAME", help="Unique in the fleet.")] = None,
    log_level: Annotated[
        Level | None, Option("--log-level", "-l", case_sensitive=False, help="Default: warning.")
    ] = None,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Leave out Celery's banner.")] = False,
) -> None:
    """Run a Celery worker that hosts a module's agents."""
    from agentq.cli import loading

    loaded = loading.load(options.module_of(module, app))
    flags = {
        "concurrency": concurrency,
        "pool": pool,
        "queues": None if queues is None else _queues(loaded, queues),
        "hostname": name,
        "loglevel": log_level,
    }
    # Celery would retry a wrong address for ever. Once the worker is up, it does wait out an outage.
    with agentq.Client(**dict(loaded.settings)) as client:
        client.agents()
    loading.warn_of_missing_key(loaded)
    given = [f"--{flag}={value}" for flag, value in flags.items() if value is not None]
    sys.exit(loaded.worker_main([*(["--quiet"] if quiet or loaded.settings.log_json else []), "worker", *given]))


def serve(host: options.Host = "127.0.0.1", port: options.Port = 8000) -> None:
    """Serve the HTTP API, the run viewer and the metrics."""
    from importlib.util import find_spec

    from agentq.errors import to_install
    from agentq.settings import Settings

    if missing := [package for package in _SERVER_PACKAGES if find_spec(package) is None]:
        raise Stop(f"`agentq serve` needs the `server` extra ({missing[0]} is missing). {to_install('server')}")
    from agentq.server.main import serve

    serve(Settings(), host, port)


def flower(host: options.Host = "127.0.0.1", port: options.Port = 5555) -> None:
    """Run Flower, Celery's monitor. It needs no agent code."""
    from agentq.core import network
    from agentq.operations.flower import command

    line = command(host, port)
    if problem := network.why_not_listen(host, port):
        raise Stop(f"Flower cannot listen on {host}:{port}: {problem}. Choose another --host or --port.")
    with agentq.Client() as client:
        client.agents()
    os.execvp(line[0], line)


def doctor(json: options.Json = False) -> None:
    """Check Redis, the model's key, the workers and the queues."""
    from agentq.operations.doctor import examine
    from agentq.settings import Settings

    findings = examine(Settings())
    if json:
        terminal.show_json(findings)
    else:
        width = max(len(finding.name) for finding in findings)
        for finding in findings:
            terminal.show(f"{finding.level:7}  {finding.name:{width}}  {finding.detail}")
            if finding.fix:
                terminal.show(f"{'':{width + 11}}Fix: {finding.fix}")
    raise Exit(Code.FAILED if any(finding.level == "error" for finding in findings) else Code.OK)


def _queues(app: "agentq.App", given: str) -> str:
    """Celery would make any name a new queue, and the worker would sit idle on it."""
    from agentq.errors import choices

    known = [queue.name for queue in app.conf.task_queues]
    names = [name if name in known else app.runtime.queue(name) for name in map(str.strip, given.split(","))]
    for name in names:
        if name not in known:
            raise Stop(f"The app has no queue {name!r}. {choices(name, known)}")
    return ",".join(names)
