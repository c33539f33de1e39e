"""A worker's module whose code blocks, hangs and starts processes. Each function is the one node of an agent."""

import asyncio
import atexit
import errno
import multiprocessing
import os
import re
import resource
import subprocess
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache
from pathlib import Path

from celery import signals
from celery.worker import state

from agentq import Agent, App, Hooks
from agentq.celery import supervisor
from agentq.core.processes import marks
from agentq.testing import ScriptedModel
from tests.faults import process_facts
from tests.support.graphs import line
from tests.support.ledger import ledger

# No socket is slow here, so a stuck thread may be noticed after six leases alone.
supervisor._SOCKET_SECONDS = 0
if os.environ.get("TEST_NO_MARKS"):
    marks._put = lambda mark: None
atexit.register(ledger.note, "exit handler")

# It notes its id, ignores SIGTERM, and waits for a child that does the same.
STUBBORN = 'trap "" TERM; echo $$ >> pids; sleep 600 & echo $! >> pids; wait'


def forever(*unused):
    threading.Event().wait()


def ping(unused: str) -> int:
    return os.getpid()


async def aping(unused: str) -> int:
    return await asyncio.to_thread(os.getpid)


async def block(unused: str) -> None:
    forever()


def hang_in_an_executor(unused: str) -> None:
    with ThreadPoolExecutor(1) as pool:
        pool.submit(forever).result()


def leave_a_thread(unused: str) -> None:
    threading.Thread(target=forever, name="users-own", daemon=False).start()


def keep_the_interpreter(unused: str) -> None:
    re.match(r"(a+)+b", "a" * 99)


def wait(gate: str) -> None:
    ledger.note("waiting")
    ledger.wait_at(gate)


def start_processes(way: str) -> None:
    """Each way starts two, and waits for them."""
    match way:
        case "run":
            subprocess.run(["sh", "-c", STUBBORN])
        case "system":
            os.system(STUBBORN)
        case "multiprocessing":
            (process := multiprocessing.Process(target=os.system, args=(STUBBORN,))).start()
            process.join()
    ledger.note("came back")


async def astart_processes(way: str) -> None:
    if way == "to_thread":
        await asyncio.to_thread(start_processes, "run")
    else:
        await (await asyncio.create_subprocess_shell(STUBBORN)).wait()


def leave_daemons(unused: str) -> int:
    """They have no parent, group, session or variable of the worker's."""
    subprocess.run(["/bin/sh", "-c", f"/bin/sh -c '{STUBBORN}' &"], env={}, start_new_session=True)
    multiprocessing.Process(target=note_and_hang).start()
    return os.getpid()


def note_and_hang():
    os.setsid()
    with open("pids", "a") as file:
        print(os.getpid(), file=file)
    forever()


def limit_cpu(unused: str) -> int:
    (process := multiprocessing.Process(target=spin_within_a_limit)).start()
    process.join()
    return process.exitcode


def spin_within_a_limit():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (1, 2))
    while True:
        pass


@cache
def helpers():
    return ProcessPoolExecutor(1), subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)


def use_helpers(then: str) -> list[int]:
    pool, echo = helpers()
    echo.stdin.write(b"?")
    assert echo.stdout.read(1) == b"?"
    pids = [pool.submit(os.getpid).result(), echo.pid]
    if then:
        start_processes(then)
    return pids


def show_processes(unused: str) -> dict[str, str]:
    return process_facts.of_every_way()


async def ashow_processes(unused: str) -> str:
    process = await asyncio.create_subprocess_exec(*process_facts.COMMAND, stdout=subprocess.PIPE)
    return (await process.communicate())[0].decode().strip()


class Blocking(Hooks):
    async def on_event(self, event):
        if event.type == "node_finished":
            ledger.note("hook blocks")
            forever()


def is_due(fault):
    return Path(f"{fault}.gate").exists()


@signals.task_received.connect
def spoil_the_consumer(request, **unused):
    if is_due("consumer hangs"):
        forever()
    if is_due("consumer breaks"):
        state.maybe_shutdown = lambda: 1 / 0
    if is_due("no files"):
        state.maybe_shutdown = run_out_of_files


def run_out_of_files():
    raise OSError(errno.EMFILE, "Too many open files")


class HangsInASweep(Hooks):
    def on_event(self, event):
        if threading.current_thread().name == "agentq sweeps":
            forever()


def agent(function, name=None, hooks=(), **options):
    graph = line((function, options), output=object)
    return Agent(name or function.__name__, strategy=graph, model=ScriptedModel(), hooks=hooks)


plain = (ping, aping, leave_a_thread, keep_the_interpreter, wait, leave_daemons, show_processes, ashow_processes)
starters = (start_processes, astart_processes, use_helpers, limit_cpu)
app = App(
    *map(agent, (*plain, *starters)),
    *(agent(function, timeout=1) for function in (block, hang_in_an_executor)),
    agent(start_processes, "start_in_time", timeout=3),
    agent(ping, "blocking_hook", Blocking()),
    agent(wait, "sweep_hook", HangsInASweep()),
)
