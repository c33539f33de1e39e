"""Tests of crashes and drains rely on a fork behaving as any other process does."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from agentq.local import processes
from tests.support import forks
from tests.support.waiting import PATIENCE, until


@pytest.fixture
def fork(tmp_path):
    started = []

    def start(source, *arguments, **variables):
        (tmp_path / "program.py").write_text(f"import atexit, os, sys, threading, time\n{source}")
        (log := tmp_path / "log").touch()
        command = [sys.executable, "-m", "program", *arguments]
        started.append(forks.start(command, variables, tmp_path, [os.devnull, log, log]))
        return started[-1]

    yield start
    processes.stop_all(started, grace=0)


def test_a_fork_has_its_own_arguments_variables_folder_and_session(fork, tmp_path):
    process = fork("print(sys.argv[1:], os.environ['TEST_WORD'], os.getcwd(), os.getsid(0))", "-a", TEST_WORD="b")

    assert process.wait(PATIENCE) == 0
    assert (tmp_path / "log").read_text() == f"['-a'] b {tmp_path} {process.pid}\n"


def test_a_fork_of_a_program_given_as_text_keeps_its_streams_apart(tmp_path, monkeypatch):
    monkeypatch.delenv("TEST_FRESH_WORKERS", raising=False)
    program = "import sys; print(sys.argv, __name__); print('aside', file=sys.stderr); sys.exit(sys.argv[1] == 'fail')"

    assert forks.output_of([sys.executable, "-c", program, "a"], {}, tmp_path) == "['-c', 'a'] __main__\n"
    with pytest.raises(AssertionError, match="aside"):
        forks.output_of([sys.executable, "-c", program, "fail"], {}, tmp_path)


def test_a_fork_waits_for_its_threads_and_runs_its_exit_handlers(fork, tmp_path):
    process = fork("atexit.register(print, 'handler'); threading.Timer(0.1, print, ['thread']).start(); sys.exit(3)")

    assert process.wait(PATIENCE) == 3
    assert (tmp_path / "log").read_text().split() == ["thread", "handler"]


def test_a_fork_tells_which_signal_ended_it(fork):
    process = fork("time.sleep(600)")
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.01)

    process.terminate()

    assert process.wait(PATIENCE) == process.poll() == -signal.SIGTERM


def test_a_fork_ends_when_its_tests_are_killed(tmp_path):
    (tmp_path / "program.py").write_text("import time; time.sleep(600)")
    source = (
        "import os, sys; from tests.support import forks\n"
        "print(forks.start([sys.executable, '-m', 'program'], {}, '.', [os.devnull] * 3).pid, flush=True)\n"
        "os.kill(os.getpid(), 9)"
    )

    done = subprocess.run([sys.executable, "-c", source], cwd=tmp_path, stdout=subprocess.PIPE, timeout=PATIENCE)

    until(lambda: is_gone(int(done.stdout)), "the fork's end")


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
@pytest.mark.parametrize("options", [{"fresh": True}, {"environment": {"PYTHONHASHSEED": "1"}}])
def test_a_worker_is_a_new_interpreter_on_request_or_if_a_fork_would_miss_one_of_its_variables(fleet, options):
    worker = fleet.launch("tests.apps.shop", **options)

    until(lambda: Path(f"/proc/{worker.pid}/cmdline").read_text().startswith(f"{sys.executable}\0-m\0celery\0"))
