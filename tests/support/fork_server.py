"""Imports the libraries of a worker once, and forks a process for each request. `forks.py` is the other end."""

import gc
import os
import runpy
import signal
import sys
import threading
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path

LIBRARIES = (
    "celery.bin.celery",
    "celery.app.amqp",
    "celery.app.control",
    "celery.app.events",
    "celery.app.log",
    "celery.concurrency.prefork",
    "celery.events.state",
    "celery.worker.autoscale",
    "celery.worker.components",
    "celery.worker.consumer",
    "celery.worker.strategy",
    "anthropic.resources.messages",
    "httpcore2",
    "genai_prices.data",
    "jsonschema",
    "pytest",
)
# Never an app: each worker imports its own, with its own settings.
OWN = ("agentq.llm.claude.adapter", "agentq.nodes", "agentq.strategies", "agentq.testing.script")


def serve(requests):
    """Ends when the tests do. It returns in each forked process, with that process's line to its test."""
    with requests:
        while True:
            try:
                line = Connection(recv_handle(requests))
            except EOFError:
                sys.exit()
            if os.fork() == 0:
                return line
            line.close()
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass


def watch(child, line):
    """Only a parent learns an exit code, so this one passes it on. It leaves nothing once the test's end has closed."""

    def report():
        status = os.waitpid(child, 0)[1]
        with suppress(OSError):
            line.send(os.waitstatus_to_exitcode(status))

    (reporting := threading.Thread(target=report)).start()
    line.poll(None)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    reporting.join()
    os._exit(0)


def redirect(streams):
    for number, path in enumerate(streams):
        opened = os.open(path, os.O_NOCTTY | (os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY))
        os.dup2(opened, number)
        os.close(opened)


def become(arguments, environment, folder):
    """Does what `python -m` or `python -c` would, and leaves the interpreter to end in its usual way."""
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.path.insert(0, os.getcwd())
    option, program, *rest = arguments
    sys.argv = [option, *rest]
    if option == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        exec(program, {"__name__": "__main__"})


def preload():
    for name in LIBRARIES:
        import_module(name)
    import agentq.app

    # Tests of compatibility put an earlier version on the path.
    if Path(agentq.app.__file__).parents[1] == Path(__file__).parents[2]:
        from agentq.agent import Agent, hosted
        from agentq.engine.warm_up import build_scripts_and_validators

        for name in OWN:
            import_module(name)
        build_scripts_and_validators()
        hosted([Agent("any")])  # Checking it builds the validators of the default strategy's types.


def main():
    gc.disable()
    preload()
    # A collection in a fork would otherwise touch, and so copy, every page.
    gc.freeze()
    gc.enable()
    line = serve(Connection(int(sys.argv[1])))
    *request, streams = line.recv()
    if child := os.fork():
        watch(child, line)
    os.setsid()
    redirect(streams)
    with line:
        line.send(os.getpid())
    become(*request)


if __name__ == "__main__":
    main()
