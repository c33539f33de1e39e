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

# Never an app: each worker imports its own, with its own settings.
PRELOADED = (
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
    "agentq.app",
    "agentq.nodes",
    "agentq.strategies",
    "agentq.testing.script",
    "anthropic.resources.messages",
    "httpcore2",
    "genai_prices.data",
    "jsonschema",
)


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


def become(module, arguments, environment, folder, log):
    """Does what `python -m` would, and leaves the interpreter to end in its usual way."""
    with open(log, "w") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.path[0], sys.argv[1:] = os.getcwd(), arguments
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def main():
    gc.disable()
    for name in PRELOADED:
        import_module(name)
    # A collection in a fork would otherwise touch, and so copy, every page.
    gc.freeze()
    gc.enable()
    line = serve(Connection(int(sys.argv[1])))
    request = line.recv()
    if child := os.fork():
        watch(child, line)
    os.setsid()
    with line:
        line.send(os.getpid())
    become(*request)


if __name__ == "__main__":
    main()
