"""`agentq demo`: the surveying agent on a private Redis and two worker processes."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from agentq.cli import exits, following, terminal
from agentq.cli.exits import Code, Stop
from agentq.cli.view import View
from agentq.cli.workers import Workers
from agentq.client.client import Client
from agentq.client.run import Run
from agentq.demo import script
from agentq.demo.plan import GATE_FILE, PLAN_FILE, Plan
from agentq.llm.model import ModelRequest
from agentq.local.redis_server import RedisServer
from agentq.settings import Settings, load_provider_variables
from agentq.testing import MessagesServer, ScriptedModel

_WORKERS = ("worker-1", "worker-2")
_LEASE_SECONDS = 3
_PAUSE_SECONDS = 0.5


def give(root: Path, kill_worker: bool, model: str | None) -> None:
    exits.unwind_on_signals()
    pause = _PAUSE_SECONDS if sys.stderr.isatty() and model is None else 0
    _introduce(root, model, pause)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="agentq-demo-")))
        (folder / PLAN_FILE).write_text(Plan(root=root, model=model or "scripted", pause=pause).model_dump_json())
        if kill_worker:
            (folder / GATE_FILE).touch()
        redis = stack.enter_context(RedisServer(folder / "redis"))
        environment = _for_claude() if model else _for_script(stack, pause)
        environment |= {"AGENTQ_REDIS_URL": redis.url, "AGENTQ_LEASE_SECONDS": str(_LEASE_SECONDS)}
        client = stack.enter_context(Client(redis.url, namespace="agentq"))
        log = stack.enter_context((folder / "workers.log").open("w+", errors="replace"))
        options: dict[str, Any] = {"env": environment, "cwd": folder, "stdout": log, "stderr": subprocess.STDOUT}
        # Few slots, so that a fan-out has to spread over both workers.
        arguments = ["--app=agentq.demo.app", "--concurrency=4"]
        workers = stack.enter_context(Workers(arguments, client._core.store, grace=0, **options))
        with View(sys.stderr) as view:
            try:
                workers.start(_WORKERS)
            except Stop as error:
                log.seek(0)
                raise Stop(f"{error} The workers said:\n{log.read()[-2000:]}", Code.FAILED) from None
            run = client.submit("survey", f"Survey the source tree {root.name!r}.")
            _follow(run, view, workers, folder / GATE_FILE, 2 * pause)
        report = run.result()
        if kill_worker:
            terminal.note(_recovery(run, workers))
    terminal.note(f"\nThe report, from {model or 'the scripted model'}:\n")
    terminal.show(report)


def _introduce(root: Path, model: str | None, pause: float) -> None:
    terminal.note(f"Surveying {root}\non a private Redis and two Celery worker processes, with read-only tools.")
    if model:
        terminal.note(f"The model is {model}, called with your key. It is sent what the tools read.\n")
        return
    terminal.note(
        "The model is scripted, not Claude: the SDK talks to a server on loopback, and\n"
        "nothing leaves this machine. The report is computed from real tool results."
    )
    terminal.note(f"Each call is slowed by {pause:g} s so that you can follow.\n" if pause else "")


def _for_claude() -> dict[str, str]:
    load_provider_variables()
    prices = to_json(Settings().prices).decode()
    return _inherited(("AGENTQ_", "CELERY_", "OTEL_")) | {"AGENTQ_PRICES": prices}


def _for_script(stack: ExitStack, pause: float) -> dict[str, str]:
    def answer(request: ModelRequest) -> object:
        time.sleep(pause)
        return script.answer(request)

    server = stack.enter_context(MessagesServer(ScriptedModel(default=answer), delta_seconds=pause / 10))
    own = {"no_proxy": "*", "AGENTQ_PRICES": '{"scripted": {"input": 0, "output": 0}}'}  # Nobody bills a script.
    return _inherited(("AGENTQ_", "CELERY_", "OTEL_", "ANTHROPIC_")) | server.environment | own


def _inherited(but: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.upper().startswith(but)}


def _follow(run: Run[str], view: View, workers: Workers, gate: Path, delay: float) -> None:
    victim: tuple[str, float] | None = None
    for event in following.events(run, None):
        if event:
            view.add(event)
        if event and event.type == "tool_started" and event.tool == "read_file" and gate.exists() and not victim:
            victim = event.worker.partition("@")[0], time.monotonic() + delay
        # Only after the events so far, so that the calls which that worker finished show as finished.
        if victim and event is None and time.monotonic() >= victim[1]:
            workers.kill(victim[0])
            gate.unlink()
            view.mark_killed(victim[0])
            view.say(f"Killed {victim[0]} with SIGKILL. Its leases run out within {_LEASE_SECONDS} s.", "bold red")
            victim = None
        if all(process.poll() is not None for process in workers.running.values()):
            raise Stop("The workers have stopped, so the run cannot go on.", Code.FAILED)
    view.conclude(run.info())


def _recovery(run: Run[str], workers: Workers) -> str:
    """Counted from the run's events."""
    if len(workers.running) == len(_WORKERS):
        return "No worker was killed, since the model read no file."
    finished: set[str] = set()
    taken_over = repeated = 0
    for event in run.events(follow=False):
        taken_over += event.type == "step_retried" and event.code == "worker_lost"
        repeated += event.type in ("node_started", "tool_started") and event.step in finished
        if event.type in ("node_finished", "tool_finished"):
            finished.add(event.step)
    (survivor,) = workers.running
    return f"{survivor} took over {terminal.counted(taken_over, 'step')}. Finished steps run again: {repeated}."
