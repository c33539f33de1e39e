import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from urllib.request import urlopen

import pytest
from typer.main import get_command

from agentq import Agent, App
from agentq.cli.exits import Code
from agentq.cli.program import program
from agentq.core.network import free_port
from agentq.settings import DEV_ARCHIVE_FILE, DEV_URL_FILE
from agentq.store import fleet as presence
from tests.apps.shop import shop
from tests.cli.commands import Command
from tests.support.fleet import ROOT
from tests.support.waiting import until

CLERK = """
from agentq import Agent, App, Context, Graph
from agentq.testing import ScriptedModel

graph = Graph("clerk", input=str, output=str)

@graph.node
def ask(ctx: Context, text: str) -> str:
    return ctx.ask(text)

graph.start.to(ask).to(graph.finish)
app = App(Agent("clerk", strategy=graph, model=ScriptedModel()))
"""


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "agentq", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)

    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"celery", "kombu", "redis", "pydantic", "anthropic", "rich", "fastapi"}


def test_the_docs_name_every_command_option_and_exit_code():
    page = (ROOT / "docs/reference/cli.md").read_text()

    def names(command, path):
        yield from (f"`{path}" for _ in path[:1])
        yield from (option.opts[0] for option in command.params if option.opts[0].startswith("--"))
        for name, inner in getattr(command, "commands", {}).items():
            yield from names(inner, f"{path} {name}".strip())

    wanted = [*names(get_command(program), ""), *(f"| {code} |" for code in Code)]
    assert [name for name in wanted if name not in page] == []


def test_agentq_worker_and_celery_worker_have_the_same_pool_queues_and_concurrency(fleet):
    chosen = ["--name=chosen@test", "--pool=prefork", "--concurrency=1", "--queues=shop"]
    with (
        Command(fleet.folder, "worker", "-A", "tests.apps.shop", "-n", "ours@test", **fleet.environment) as ours,
        Command(fleet.folder, "worker", "tests.apps.shop", *chosen, **fleet.environment) as other,
    ):
        (theirs,) = fleet.start("tests.apps.shop")
        until(lambda: len(presence.workers(fleet.store)) == 3)

        with App(shop, redis_url=fleet.environment["AGENTQ_REDIS_URL"], namespace=fleet.namespace) as app:

            def facts(name):
                inspect = app.control.inspect([name], timeout=2)
                pool, queues = until(inspect.stats)[name]["pool"], until(inspect.active_queues)[name]
                kind = pool["implementation"].partition(":")[0].rpartition(".")[2]
                return kind, pool["max-concurrency"], sorted(queue["name"] for queue in queues)

            own = f"{fleet.namespace}.shop"
            assert facts("ours@test") == facts(theirs.name) == ("thread", 32, [fleet.namespace, own])
            assert facts("chosen@test") == ("prefork", 1, [own])
            app.disconnect()
        for command in (ours, other):
            command.process.terminate()
        assert (ours.wait(), other.wait()) == (0, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has the policy.")
def test_only_a_worker_on_threads_takes_the_batch_scheduling_policy(fleet):
    (forking,) = fleet.start("tests.apps.shop", "--pool=prefork", "--concurrency=1")
    (threaded,) = fleet.start("tests.apps.shop")

    assert {os.sched_getscheduler(int(id)) for id in os.listdir(f"/proc/{threaded.pid}/task")} == {os.SCHED_BATCH}
    assert os.sched_getscheduler(forking.pid) == os.sched_getscheduler(0)


def test_a_worker_refuses_a_queue_that_its_app_does_not_have(agentq, tmp_path):
    (tmp_path / "clerk.py").write_text(CLERK)

    outcome = agentq("worker", "-A", "clerk", "--queues", "clark")

    assert (outcome.code, "Did you mean 'agentq.clerk'?" in outcome.err) == (2, True)


@pytest.mark.parametrize("words", ["runs", "status x", "submit a b", "worker clerk", "check clerk", "flower --port {}"])
def test_a_missing_redis_is_one_line_with_the_fix_and_no_password(agentq, tmp_path, words):
    (tmp_path / "clerk.py").write_text(CLERK)

    outcome = agentq(f"--redis-url=redis://:hunter22@127.0.0.1:{free_port()}", *words.format(free_port()).split())

    (line,) = outcome.err.splitlines()
    assert (outcome.code, "agentq dev" in line, "hunter22" in line) == (3, True, False)


def test_doctor_fails_only_for_an_error(agentq, host, tmp_path):
    host(Agent("chat"))
    until(lambda: agentq("doctor").code == 0)

    away = agentq(f"--redis-url=redis://127.0.0.1:{free_port()}", "doctor", "--json")

    assert away.code == 1
    assert [finding["fix"] for finding in away.json if finding["level"] == "error"]


@pytest.mark.parametrize("package", ["uvicorn", "ag_ui"])
def test_serve_names_a_missing_extra(agentq, monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)

    outcome = agentq("serve")

    assert (outcome.code, "pip install 'agentq-celery[server]'" in outcome.err) == (2, True)


@pytest.mark.parametrize("words", ["flower --port", "dev --flower-port"])
def test_a_port_in_use_is_named(agentq, words):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = agentq(*words.split(), taken.getsockname()[1])

    assert (outcome.code, "already in use" in outcome.err) == (2, True)


def test_dev_refuses_an_app_whose_workers_would_use_another_redis(agentq, tmp_path):
    elsewhere = f"redis://127.0.0.1:{free_port()}"
    (tmp_path / "agent.py").write_text(CLERK.replace("Model()))", f"Model()), redis_url={elsewhere!r})"))

    outcome = agentq("dev", "--no-flower")

    assert (outcome.code, "sets redis_url in its code" in outcome.err, DEV_URL_FILE.exists()) == (2, True, False)


def test_dev_is_found_by_other_commands_keeps_its_data_and_leaves_nothing_running(agentq, tmp_path):
    (tmp_path / "agent.py").write_text(CLERK)

    with Command(tmp_path, "dev", "--flower-port", free_port()) as first:
        first.expect("Ready.")
        assert DEV_URL_FILE.stat().st_mode & 0o777 == 0o600
        url = DEV_URL_FILE.read_text()
        with urlopen(re.search(r"http://\S+", first.out)[0], timeout=60) as page:
            assert b"Flower" in page.read()
        assert agentq("dev", "--no-flower").code == 5
        run = agentq("submit", "clerk", "Why?").out.strip()
        (item,) = until(lambda: agentq("status", run, "--json").json["pending"])
        first.process.send_signal(signal.SIGINT)
        assert first.wait() == 0
    assert first.left_nothing()
    assert not DEV_URL_FILE.exists()

    with Command(tmp_path, "dev", "-A", "agent", "--no-flower") as second:
        second.expect("Ready.")
        assert DEV_URL_FILE.read_text() == url, "a server in another terminal would have lost its Redis"
        (worker,) = (pid for pid, line in second.processes().items() if line.startswith(f"{sys.executable} -P"))
        os.kill(worker, signal.SIGKILL)
        assert agentq("answer", run, item["id"], "Because.").code == 0
        assert agentq("result", run, "--timeout", 90).out == "Because.\n"
        with closing(sqlite3.connect(DEV_ARCHIVE_FILE)) as archive:
            assert agentq("usage", "--json").json[0]["runs"] == 1
            assert until(lambda: archive.execute("SELECT run_id FROM agentq_runs").fetchall()) == [(run,)]
        second.process.terminate()
        assert second.wait() == 0
    assert second.left_nothing()
    assert not DEV_URL_FILE.exists()


def test_dev_moves_its_redis_when_the_last_port_is_taken(tmp_path):
    (tmp_path / ".agentq/redis").mkdir(parents=True)

    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}/"
        (tmp_path / ".agentq/redis/last.url").write_text(f"redis://:old@{address}0")
        with Command(tmp_path, "dev", "--no-flower") as dev:
            dev.expect("Ready.")
            assert address not in (tmp_path / DEV_URL_FILE).read_text()


@pytest.mark.parametrize("words", [["runs"], ["batch", "status", "any"]])
@pytest.mark.parametrize("flag", ["--redis-url", "--namespace"])
def test_a_global_flag_after_the_command_is_told_where_it_goes(agentq, words, flag):
    outcome = agentq(*words, flag, "x")

    assert (outcome.code, f"agentq {flag} VALUE {words[0]} ..." in outcome.err) == (2, True)
