"""`agentq serve` as a process of its own."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

from agentq import Client
from agentq.local.redis_server import RedisServer
from agentq.settings import Settings
from agentq.store import catalogue
from agentq.testing import ScriptedModel, call
from tests.server.agents import agents, problem
from tests.server.serving import TOKEN, messages, server_process, serving
from tests.support.programs import needs
from tests.support.waiting import PATIENCE, until


def curl(*words):
    command = [needs("curl"), "-sSN", "--fail-with-body", "-H", f"Authorization: Bearer {TOKEN}", *words]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=PATIENCE).stdout


def post(url, **job):
    return json.loads(curl(url, "-H", "Content-Type: application/json", "-d", json.dumps(job)))


def test_curl_drives_a_run_and_a_stop_answers_those_who_wait(fleet, api):
    model = api(ScriptedModel(call("stock", sku="A1"), "Two left."))
    fleet.start("tests.apps.shop", environment=model.environment)
    with server_process(fleet) as (url, process), ThreadPoolExecutor() as pool:
        id = post(f"{url}/v1/runs", agent="shop", input="Any A1 left?")["id"]
        events = [message["event"] for message in messages(curl(f"{url}/v1/runs/{id}/events").split("\n"))]

        assert (events[0], events.count("tool_finished"), events[-1]) == ("run_started", 1, "run_ended")
        assert json.loads(curl(f"{url}/v1/runs/{id}"))["output"] == "Two left."
        assert 'status="succeeded"' in curl(f"{url}/metrics")
        said = (fleet.folder / f"{url.rpartition(':')[2]}.log").read_text()
        assert f"the namespace {fleet.namespace!r} in redis://127.0.0.1:" in said

        waiter = pool.submit(post, f"{url}/v1/runs?wait=60", agent="shop", input="Hi.", start_at=3600, tenant="later")
        (later,) = until(lambda: fleet.client.runs(tenant="later").runs)
        process.terminate()

        assert waiter.result()["id"] == later.id
        process.wait(PATIENCE)


def test_while_redis_is_away_it_is_alive_but_not_ready_and_then_it_recovers(tmp_path, local):
    listing = catalogue.read(local(*agents())._core.store, "echo")
    job = {"agent": "echo", "input": "Hi."}
    with RedisServer(tmp_path, durable=True) as redis, serving(Settings(redis_url=redis.url)) as http:
        with Client(redis.url) as client:
            catalogue.publish(client._core.store, [listing])
        run = http.post("/v1/runs", json=job).headers["Location"]
        stream = http.send(http.build_request("GET", f"{run}/events"), stream=True)
        redis.stop()

        reads = ("/readyz", "/metrics", "/v1/runs", "/v1/agents", run, f"{run}/events?follow=false", f"{run}?wait=60")
        for response in (*map(http.get, reads), http.post("/v1/runs", json=job), http.post(f"{run}/cancel")):
            assert redis.password not in problem(response, 503)["detail"]
            assert response.headers["Retry-After"] == "1"
        assert (http.get("/healthz").status_code, http.get("/").status_code) == (200, 503)
        redis.start()

        assert http.get("/readyz").status_code == 200
        assert "no live worker" in http.get(run).json()["waiting_for"][0]
        assert "no live worker" in http.get(run.removeprefix("/v1")).text
        assert http.post(f"{run}/cancel").json()["status"] == "cancelled"
        assert [message["event"] for message in messages(stream.iter_lines())] == ["run_ended"]
