"""The real Flower, started both ways, watches one worker."""

import json
import re
import sys
from ast import literal_eval
from collections import Counter
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from celery import Celery

from agentq import Client, ConfigError, RunFailed
from agentq.core.network import free_port
from agentq.local.redis_server import RedisServer
from agentq.operations import flower as flower_command
from tests.operations.programs import AGENTQ, DESK, basic, fetch, running
from tests.support.fleet import ROOT, Fleet
from tests.support.waiting import until

LOGIN = "operator:letmein"


class Flower:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def page(self, path):
        status, text = fetch(self.url + path, basic(LOGIN))
        assert status == 200, text
        return text

    def get(self, path):
        return json.loads(self.page(path))

    def tasks(self, run, count):
        """What a search for the run's id finds, once that many tasks have ended."""

        def ended():
            found = self.get(f"/api/tasks?search={run.id}").values()
            return sum(task["state"] in ("SUCCESS", "FAILURE") for task in found) >= count and list(found)

        return sorted(until(ended, f"{count} ended tasks"), key=lambda task: task["received"])

    def lengths(self):
        return {queue["name"]: queue["messages"] for queue in self.get("/api/queues/length")["active_queues"]}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flower")
    with ExitStack() as stack:
        redis = stack.enter_context(RedisServer(folder))
        fleet = stack.enter_context(Fleet(redis.url, folder, lease_seconds=30))
        environment = fleet.environment | {"FLOWER_BASIC_AUTH": LOGIN}
        own, plain = free_port(), free_port()
        celery = [sys.executable, "-m", "celery", "-A", DESK, "flower", "--address=127.0.0.1", f"--port={plain}"]
        commands = {
            "agentq": (own, [AGENTQ, "flower", "--port", str(own)]),
            "celery": (plain, [*celery, f"--conf={ROOT}/config/flowerconfig.py"]),
        }
        flowers, programs = {}, {}
        for name, (port, command) in commands.items():
            flowers[name] = Flower(port)
            programs[name] = stack.enter_context(running(command, folder / f"{name}.log", environment))
        for name, flower in flowers.items():
            programs[name].until(lambda flower=flower: fetch(f"{flower.url}/healthcheck")[0] == 200, "Flower being up")
        fleet.start(DESK, "-c", "1")
        for flower in flowers.values():
            until(lambda flower=flower: "w1@test" in flower.page("/workers?json=1"), "Flower hearing the worker")
        lengths_at_first = flowers["agentq"].lengths()

        fanned_out = fleet.client.submit("support", "private-a private-b bad-private")
        failed = fleet.client.submit("support", "crash private-c")
        with closing(Celery(broker=redis.url, set_as_current=False)) as sender:
            kwargs = {"agent": "support", "input": "private-d"}
            sent = sender.send_task("agentq.run", kwargs=kwargs, queue=fleet.namespace)
        assert fanned_out.result(90) == "found private-a, found private-b, failed"
        with pytest.raises(RunFailed):
            failed.result(90)
        until(lambda: len(fleet.client.runs(status="succeeded").runs) == 2, "the Celery client's run ending")
        yield SimpleNamespace(**locals())


@pytest.fixture(params=["agentq", "celery"])
def flower(scene, request):
    return scene.flowers[request.param]


def test_a_search_for_a_run_finds_all_its_tasks_by_name_with_their_summaries(scene, flower):
    tokens = scene.fanned_out.info().usage
    assert Counter((task["name"], task["result"]) for task in flower.tasks(scene.fanned_out, 10)) == {
        ("support.dispatch", "'-> triage'"): 1,
        ("support.triage", f"'done, {tokens.input_tokens + tokens.output_tokens} tokens'"): 1,
        ("support.dispatch", "'-> look_up'"): 1,
        ("support.look_up", "'suspended for 3 tool step(s)'"): 1,
        ("tool.search", "'15 characters'"): 2,
        ("tool.search", None): 1,
        ("support.dispatch", "'nothing due'"): 1,
        ("support.look_up", "'done'"): 1,
        ("support.dispatch", "'-> finish'"): 1,
    }


def test_parent_links_lead_from_every_task_back_to_the_one_with_the_runs_id(scene, flower):
    run = scene.fanned_out
    tasks = {task["uuid"]: task for task in flower.tasks(run, 10)}

    def ancestry(task):
        return [task["name"], *(ancestry(tasks[task["parent_id"]]) if task["uuid"] != run.id else [])]

    assert {task["root_id"] for task in tasks.values()} == {run.id}
    way_to_the_tools = ["support.look_up", "support.dispatch", "support.triage", "support.dispatch"]
    lines = [ancestry(task) for task in tasks.values()]
    assert [line[1:] for line in lines if line[0] == "tool.search"] == [way_to_the_tools] * 3
    assert f'href="/task/{run.id}"' in flower.page(f"/task/{list(tasks)[1]}")


def test_a_failed_node_and_a_failed_tool_show_as_failed(scene, flower):
    tasks = flower.tasks(scene.failed, 2) + flower.tasks(scene.fanned_out, 10)

    assert [(task["name"], task["exception"]) for task in tasks if task["state"] == "FAILURE"] == [
        ("support.triage", "StepFailed('node_failed')"),
        ("tool.search", "StepFailed('error')"),
    ]


def test_the_task_list_has_a_column_for_the_summary(flower):
    assert re.search(r"<th[^>]*>\s*Result", flower.page("/tasks"))


def test_no_prompt_argument_or_redis_password_appears(scene, flower):
    tasks = flower.tasks(scene.fanned_out, 10) + flower.tasks(scene.failed, 2) + flower.tasks(scene.sent, 9)
    until(lambda: "conf" in flower.get("/api/workers?refresh=1").get("w1@test", {}), "the worker's settings")
    paths = ["/api/tasks", "/api/workers", "/broker", "/worker/w1@test", "/metrics"]
    shown = {path: flower.page(path) for path in paths + [f"/task/{task['uuid']}" for task in tasks]}
    shown |= {name: program.log.read_text() for name, program in scene.programs.items()}

    assert "agentq.run" in {task["name"] for task in tasks}
    assert f"127.0.0.1:{scene.redis.port}" in shown["/api/workers"]
    assert [path for path, text in shown.items() if "private-" in text or "-private" in text] == []
    assert [path for path, text in shown.items() if scene.redis.password in text] == []
    assert fetch(f"{flower.url}/api/tasks")[0] == fetch(f"{flower.url}/tasks")[0] == 401


def test_queue_lengths_count_started_runs_new_runs_and_batch_items(scene):
    fleet = scene.fleet
    started = fleet.client.submit("support", "gate1 second third")
    until(lambda: fleet.ledger.count("search gate1"), "the only slot being taken")
    new, batch = fleet.client.submit("support", "new"), fleet.client.submit_many("support", ["a", "b", "c", "d"])
    try:
        for flower in scene.flowers.values():
            until(lambda flower=flower: flower.lengths()[f"{fleet.namespace}.support"] == 2 + 1 + 4, "seven messages")
    finally:
        fleet.ledger.open("gate1")
    assert (started.result(90), new.result(90)) == ("found gate1, found second, found third", "found new")
    assert len(list(batch.results(90))) == 4


def test_flower_details_shows_a_tools_arguments_and_result(scene):
    fleet, flower = scene.fleet, scene.flowers["agentq"]
    namespace = f"{fleet.namespace}-detailed"
    fleet.launch(DESK, environment={"AGENTQ_NAMESPACE": namespace, "AGENTQ_FLOWER_DETAILS": "true"})
    with Client(scene.redis.url, namespace=namespace) as client:
        until(client.agents, "the second worker being up")
        run = client.submit("support", "asked-for")
        run.result(90)

    (result,) = (task["result"] for task in flower.tasks(run, 7) if task["name"] == "tool.search")
    assert literal_eval(result).endswith("{'query': 'asked-for'} -> found asked-for")


def test_before_it_knows_a_worker_flower_lists_the_queues_of_published_agents(scene):
    assert set(scene.lengths_at_first) == {scene.fleet.namespace, f"{scene.fleet.namespace}.support"}


def test_flower_is_not_opened_to_the_network_without_a_login(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match="FLOWER_BASIC_AUTH"):
        flower_command.command("0.0.0.0", 5555)

    (tmp_path / "flowerconfig.py").write_text("basic_auth = ['operator:letmein']")
    assert "--address=0.0.0.0" in flower_command.command("0.0.0.0", 5555)
