import re
from contextlib import closing

import pytest
from celery import Celery

from agentq import Agent, ChatModel, Claude, Fallback
from agentq.core.network import free_port
from agentq.local.redis_server import RedisServer
from agentq.operations import doctor
from agentq.settings import MODEL_KEYS, Settings
from agentq.store import figures
from agentq.store import fleet as fleet_store
from agentq.store.schema import Priority
from agentq.testing import ScriptedModel
from tests.operations.offline import publish, start_by_hand
from tests.operations.programs import DESK
from tests.support.waiting import until


def problems(settings):
    """Each as its level and its words, by name."""
    findings = [finding for finding in doctor.examine(settings) if finding.level != "ok"]
    assert all(finding.fix for finding in findings)
    return {
        name: " ".join(f"{each.level}: {each.detail} {each.fix}" for each in findings if each.name == name)
        for name in {finding.name for finding in findings}
    }


def problems_of_redis(folder, *options, durable=True):
    with RedisServer(folder, durable=durable, options=options) as server:
        found = problems(Settings(redis_url=server.url))
    found.pop("workers", None)
    return found


def test_a_managed_redis_that_forbids_config_is_still_examined(tmp_path):
    forbidden = ["--rename-command", "CONFIG", ""]
    assert problems_of_redis(tmp_path / "sound", *forbidden) == {}

    found = problems_of_redis(tmp_path / "cache", *forbidden, "--maxmemory-policy", "allkeys-lru", durable=False)

    assert found.keys() == {"persistence", "eviction"}
    assert found["persistence"].startswith("warning") and "appendonly yes" in found["persistence"]
    assert found["eviction"].startswith("error") and "maxmemory-policy noeviction" in found["eviction"]


def test_what_a_redis_does_not_tell_is_not_called_sound(tmp_path):
    with RedisServer(tmp_path, options=["--user", "limited", "on", ">word", "~*", "+@all", "-@dangerous"]) as server:
        found = problems(Settings(redis_url=f"redis://limited:word@127.0.0.1:{server.port}"))

    untold = {name for name, words in found.items() if words.startswith("warning: This Redis does not tell")}
    assert untold == {"version", "persistence", "eviction", "memory", "failover"}


@pytest.mark.parametrize(
    ("options", "name", "words"),
    [
        (["--maxmemory", "1"], "memory", "error: .*Raise maxmemory"),
        (["--maxmemory-policy", "volatile-lru"], "eviction", "warning: With volatile-lru"),
        (["--rename-command", "EVAL", ""], "redis", "error: .*refuses agentq's scripts"),
        (["--replicaof", "127.0.0.1", "1"], "redis", "error: .*replica"),
    ],
)
def test_a_redis_that_would_lose_or_refuse_work_is_named(tmp_path, options, name, words):
    assert re.match(words, problems_of_redis(tmp_path, *options)[name])


@pytest.mark.parametrize("info", [{"redis_version": "6.2.14"}, {"redis_version": "8.0.0", "cluster_enabled": 1}])
def test_an_old_redis_or_a_cluster_is_an_error(info):
    assert doctor._version(info).level == "error"


def test_a_wrong_password_is_told_from_an_absent_redis_and_is_not_shown(redis_url):
    refused = problems(Settings(redis_url=f"redis://:not-the-word@{redis_url.rpartition('@')[2]}"))
    absent = problems(Settings(redis_url=f"redis://127.0.0.1:{free_port()}"))

    assert refused.keys() == absent.keys() == {"redis"}
    assert "Check the user and the password" in refused["redis"] and "not-the-word" not in refused["redis"]
    assert "Start it" in absent["redis"] and absent["redis"].count("agentq dev") == 1


def test_the_key_is_looked_for_in_the_environment_and_in_dotenv(fleet, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert "ANTHROPIC_API_KEY is not set" in problems(fleet.store.settings)["model key"]

    (tmp_path / ".env").write_text("ANTHROPIC_API_KEY=a-dummy-key\n")
    (finding,) = (finding for finding in doctor.examine(fleet.store.settings) if finding.name == "model key")
    assert finding.level == "ok" and "a-dummy-key" not in repr(finding)


@pytest.mark.parametrize(
    ("model", "missing"),
    [
        (ChatModel("openai:gpt-5.4"), ["OPENAI_API_KEY"]),
        (Fallback(Claude(), ChatModel("google:gemini-3.1-pro-preview")), ["ANTHROPIC_API_KEY", "GOOGLE_API_KEY"]),
        (Fallback(Claude(api_key="dummy"), ChatModel("openai-chat:mine", base_url="http://127.0.0.1:9")), []),
        (lambda ctx: Claude(api_key=ctx.secrets["key"]), []),
    ],
)
def test_only_the_keys_that_the_published_agents_read_are_asked_for(fleet, monkeypatch, model, missing):
    for name in (name for names in MODEL_KEYS.values() for name in names):
        monkeypatch.delenv(name, raising=False)
    publish(fleet, Agent("a", model=model))

    assert re.findall(r"\w+_KEY", problems(fleet.store.settings).get("model key", "")) == missing


def test_doctor_and_status_name_a_queue_that_no_worker_takes_until_one_does(fleet, redis_url):
    settings, queue = fleet.store.settings, f"{fleet.namespace}.support"
    assert problems(settings)["workers"].startswith("warning")
    publish(fleet)
    runs = [start_by_hand(fleet), fleet.client.submit("support", "gate")]
    with closing(Celery(broker=redis_url, set_as_current=False)) as sender:
        sender.send_task("agentq.run", kwargs={"agent": "support", "input": "sent"}, queue=fleet.namespace)

    found = problems(settings)
    assert found["workers"].startswith("error")
    assert f"error: {fleet.namespace} holds 1," in found["queues"]

    # A live worker is not enough: it has to take from that queue.
    (worker,) = fleet.start(DESK, "-Q", fleet.namespace)
    until(lambda: f"error: {queue} holds 3," in problems(settings)["queues"], "the entry queue being emptied")
    found = problems(settings)
    assert "workers" not in found and "Start a worker that hosts support" in found["queues"]
    for run in runs:
        (reason,) = run.info().waiting_for
        assert f"no live worker takes the queue {queue}" in reason

    with closing(Celery(broker=redis_url, set_as_current=False)) as controller:
        controller.control.add_consumer(queue, destination=[worker.name])
        until(lambda: fleet.ledger.count("search gate"), "the run being taken")
    until(lambda: "queues" not in problems(settings), "the worker reporting its queue")
    assert (runs[1].info().waiting_for, runs[1].info().running) == ([], [f"tool.search on {worker.name}"])


def test_a_long_wait_and_malformed_messages_get_warnings(local):
    client = local(Agent("shop", model=ScriptedModel(default="Done.")))
    store = client._core.store
    (worker,) = until(lambda: fleet_store.workers(store))
    queue = worker.queues.split()[0]
    lanes = [figures.Lane(queue, Priority.NEW, 500, 95), figures.Lane(queue, Priority.BATCH, 9000, 4000)]

    findings = doctor._queues(store, figures.Load(lanes, 0, 0, 0, malformed=2), [worker])

    assert [(finding.level, finding.detail) for finding in findings] == [
        ("warning", f"The oldest of 500 steps in {queue} has waited 95 s."),
        ("warning", "2 malformed messages were set aside."),
    ]


def test_status_says_that_a_run_whose_time_has_come_has_no_worker(fleet):
    publish(fleet)
    due, later = (fleet.client.submit("support", "timed", start_at=seconds) for seconds in (0.05, 86400))

    until(lambda: "no live worker" in " ".join(due.info().waiting_for), "the status naming the cause")

    assert later.info().waiting_for == ["its start time"]
