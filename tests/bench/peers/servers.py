"""Installs the peers under .tools/, and starts a fresh server for each of their passes."""

import glob
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from agentq.core import network
from agentq.local import processes
from tests.bench.loop import figures_of
from tests.support.fleet import ROOT
from tests.support.waiting import until

TOOLS = ROOT / ".tools"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
RUNS = "100"


def engines():
    python = TOOLS / "peers/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", TOOLS / "peers"], check=True)
    subprocess.run(
        [python, "-m", "pip", "install", "-q", "-r", Path(__file__).with_name("requirements.txt")], check=True
    )

    def on(server, module, *options):
        def one_pass():
            with server() as environment:
                return figures_of([python, "-m", f"tests.bench.peers.{module}", RUNS, *options], **environment)

        return one_pass

    return {
        "Temporal": on(temporal, "on_temporal"),
        "DBOS, queued": on(postgres, "on_dbos", "queued"),
        "DBOS, one process": on(postgres, "on_dbos"),
        "LangGraph, one process": on(postgres, "on_langgraph"),
    }


def program(name, package):
    installed = TOOLS / package / "bin" / name
    if found := shutil.which(name) or next(iter(glob.glob(f"/usr/lib/postgresql/*/bin/{name}")), None):
        return found
    if not installed.exists():
        conda = shutil.which("micromamba") or shutil.which("conda") or sys.exit(f"Install {package}, or micromamba.")
        subprocess.run([conda, "create", "-q", "-y", "-p", TOOLS / package, "-c", "conda-forge", package], check=True)
    return str(installed)


@contextmanager
def running(command, is_up, **options):
    process = processes.start(command, **QUIET, **options)
    try:
        until(is_up, f"{command[0]} being up")
        yield
    finally:
        processes.stop(process)


@contextmanager
def temporal():
    port = network.free_port()
    command = [program("temporal", "temporalio-cli"), "server", "start-dev", "--headless", "--ip", "127.0.0.1"]
    check = [command[0], "operator", "namespace", "describe", "-n", "default", "--address", f"127.0.0.1:{port}"]
    with running([*command, "--port", str(port)], lambda: subprocess.run(check, **QUIET).returncode == 0):
        yield {"BENCH_TEMPORAL": f"127.0.0.1:{port}"}


@contextmanager
def postgres():
    port = str(network.free_port())
    with tempfile.TemporaryDirectory() as folder:
        # PostgreSQL refuses to run as root.
        account = {"cwd": folder} | ({"user": "nobody"} if os.geteuid() == 0 else {})
        if "user" in account:
            shutil.chown(folder, "nobody")
        initialise = [program("initdb", "postgresql"), "-D", folder, "-U", "bench", "-A", "trust"]
        subprocess.run(initialise, check=True, **QUIET, **account)
        tools = Path(initialise[0]).resolve().parent
        command = [str(tools / "postgres"), "-D", folder, "-p", port, "-k", folder, "-c", "synchronous_commit=off"]
        check = [tools / "pg_isready", "-h", "127.0.0.1", "-p", port]
        with running(command, lambda: subprocess.run(check, **QUIET).returncode == 0, **account):
            yield {"BENCH_POSTGRES": f"postgresql://bench@127.0.0.1:{port}"}
