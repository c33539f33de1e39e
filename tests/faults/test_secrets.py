"""Secrets on real workers: where they must not show, a wrong key, and a run that version 0.1 ends."""

import base64
import hashlib
import json
from contextlib import ExitStack, closing

import pytest
from celery import Celery

from agentq import Client
from agentq.core.network import free_port
from agentq.local.redis_server import RedisServer
from tests.compat.test_roll_out import old, run_old_client  # noqa: F401
from tests.operations.programs import AGENTQ, basic, fetch, running
from tests.server.serving import serving, settings_of
from tests.support import runs
from tests.support.fleet import Fleet
from tests.support.waiting import PATIENCE, events_of, until

APP = "tests.apps.confidant"
KEY, NEW_KEY = "the-first-key-" * 3, "the-second-key-" * 3
SECRET = 'Sk/xyzzy"plugh \N{SNOWMAN}\\fnord-0123456789'
# Each of its escaped forms has the first three, and the last is from the header that the agent quotes.
MARKERS = ("xyzzy", "plugh", "fnord", base64.b64encode(f"user:{SECRET}".encode()).decode()[12:28])
PROOF = hashlib.sha256(SECRET.encode()).hexdigest()[:12]


def keyed_client(fleet, key=KEY):
    return Client(**dict(settings_of(fleet.client, secrets_key=key)))


@pytest.mark.parametrize("pool", ["threads", "prefork"])
def test_a_quoted_secret_shows_nowhere(tmp_path, pool):
    hooks, port, login = [], free_port(), "operator:letmein"
    with ExitStack() as stack:
        # Its append-only file has all that was ever written, the broker's messages included.
        redis = stack.enter_context(RedisServer(tmp_path / "redis", durable=True, options=["--appendfsync", "no"]))
        receiver = stack.enter_context(runs.serving(lambda path, headers, body: hooks.append(body) or (200, {})))
        settings = {"secrets_key": KEY, "flower_details": True, "lease_seconds": 30, "webhook_hosts": receiver}
        fleet = stack.enter_context(Fleet(redis.url, tmp_path, webhook_secret="a" * 32, **settings))
        command, environment = [AGENTQ, "flower", "--port", str(port)], fleet.environment | {"FLOWER_BASIC_AUTH": login}
        flower = stack.enter_context(running(command, tmp_path / "flower.log", environment))
        (worker,) = fleet.start(APP, "-P", pool, "-c2", "-l", "debug", environment={"OTEL_TRACES_EXPORTER": "console"})
        flower.until(lambda: worker.name in fetch(f"http://127.0.0.1:{port}/workers?json=1", basic(login))[1], "Flower")
        client = stack.enter_context(keyed_client(fleet))
        http = stack.enter_context(serving(settings_of(client)))
        options = {"secrets": {"key": SECRET}, "webhook": f"http://{receiver}/"}
        good, bad = (client.submit("confidant", wish, **options) for wish in ("succeed", "fail"))
        for run in (good, bad):
            runs.release(run)
        output, error = good.result(PATIENCE), runs.failure_of(bad)
        until(lambda: len(hooks) >= 4, "the webhooks")

        def tasks():
            return fetch(f"http://127.0.0.1:{port}/api/tasks", basic(login))[1]

        until(lambda: tasks().count("webhook: ") >= 4, "Flower hearing of the last tasks")
        shown = {"flower": tasks(), "webhooks": str(hooks), "output": output, "error": error.message}
        for run in (good, bad):
            shown[f"export of {run.id}"] = json.dumps(run.export())
            for path in (f"/runs/{run.id}", f"/v1/runs/{run.id}", f"/v1/runs/{run.id}/events"):
                shown[path] = http.get(path).raise_for_status().text
        streamed = "".join(event.text for event in events_of(good, "text_delta"))
        worker.process.terminate()
        worker.process.wait(PATIENCE)
        shown["log and traces"] = worker.log.read_text()
        shown["redis"] = "".join(path.read_text(errors="replace") for path in redis.folder.rglob("*.aof"))

    assert output.startswith(f"{PROOF} | *** | ") and output.count(PROOF) == 3 and "RuntimeError: ***" in error.message
    assert streamed == "The key is ***. Sk"
    assert "A hook has ***." in shown["log and traces"] and "execute_tool chatty" in shown["log and traces"]
    assert PROOF in shown["flower"] and PROOF in shown["redis"]
    found = {place: text[max(at - 150, 0) : at + 50] for place, text in shown.items() for at in finds(text)}
    assert found == {}


def finds(text):
    return [text.find(marker) for marker in MARKERS if marker in text]


def test_a_worker_with_no_key_or_a_wrong_one_holds_the_run_until_the_key_is_added(fleet):
    with keyed_client(fleet) as client:
        (worker,) = fleet.start(APP)
        run = client.submit("child", "go", secrets={"key": SECRET})
    assert "AGENTQ_SECRETS_KEY" in runs.waits_for(run, "has no secrets_key")
    worker.kill()
    (worker,) = fleet.start(APP, environment={"AGENTQ_SECRETS_KEY": NEW_KEY})
    runs.waits_for(run, "a secrets_key that does not open")

    fleet.start(APP, environment={"AGENTQ_SECRETS_KEY": f"{NEW_KEY} {KEY}"})

    assert fleet.client.get(run.id).result(PATIENCE) == f"{PROOF} ***"


def test_a_sweep_removes_the_secrets_of_a_run_that_an_old_client_has_ended(fleet, old):  # noqa: F811
    (worker,) = fleet.start(APP)
    worker.kill()
    with keyed_client(fleet) as client:
        ended, other = (client.submit("child", "go", secrets={"key": SECRET}, start_at=3600).id for _ in range(2))

    def has_secrets(id):
        return fleet.store.command("HEXISTS", fleet.store.key("run", id), "secrets")

    run_old_client(fleet, old, "import agentq, sys; agentq.Client().get(sys.argv[1]).cancel()", ended)
    assert has_secrets(ended)
    fleet.start(APP)

    until(lambda: not has_secrets(ended), "the secrets being removed")
    assert has_secrets(other)


def test_the_celery_entry_refuses_them_and_logs_none(fleet, redis_url):
    fleet.configure(secrets_key=KEY, flower_details=True)
    (worker,) = fleet.start(APP, "-l", "debug")
    with closing(Celery(broker=redis_url, set_as_current=False)) as sender:
        kwargs = {"agent": "child", "input": "go", "secrets": {"key": SECRET}}
        sender.send_task("agentq.run", kwargs=kwargs, queue=fleet.namespace)
        link = sender.signature("agentq.run", kwargs=kwargs)
        sender.send_task("agentq.run", kwargs={"agent": "child", "input": "go"}, link=link, queue=fleet.namespace)

    until(lambda: worker.log.read_text().count("raised unexpected: InvalidInput") == 2, "both refusals")
    assert "Submit the run with Client.submit" in worker.log.read_text()
    assert not fleet.client.runs().runs
    assert [line for line in worker.log.read_text().splitlines() if finds(line)] == []
