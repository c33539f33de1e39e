import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentq.core import limits
from agentq.server.access import BODY_BYTES
from tests.server.agents import agents, ended, pending, problem, submit
from tests.server.serving import serving, settings_of

JSON = {"Content-Type": "application/json"}


def test_a_submit_that_waits_answers_with_the_output(http):
    response = http.post("/v1/runs?wait=60", json={"agent": "count", "input": {"sku": "A1", "count": 1}})

    run = response.json()
    assert (response.status_code, run["status"], run["output"]) == (201, "succeeded", {"sku": "A1", "count": 2})
    assert http.get(response.headers["Location"]).json() == run


def test_a_wait_that_runs_out_answers_with_the_run_as_it_stands(http):
    run = http.post("/v1/runs?wait=0.05", json={"agent": "echo", "input": "Later.", "start_at": 3600}).json()

    assert (run["status"] in ("queued", "waiting"), run["output"]) == (True, None)


def test_fifty_submits_of_one_key_at_once_make_one_run(http):
    def post(_):
        job = {"agent": "echo", "input": "Once.", "tenant": "race"}
        return http.post("/v1/runs", json=job, headers={"Idempotency-Key": "order-17"})

    with ThreadPoolExecutor(50) as pool:
        responses = list(pool.map(post, range(50)))

    (run,) = http.get("/v1/runs?tenant=race").json()["runs"]
    assert {(response.status_code, response.json()["id"]) for response in responses} == {(201, run["id"])}


def test_a_key_is_the_same_in_the_header_and_the_body_and_belongs_to_its_tenant_and_input(http):
    job, header = {"agent": "echo", "input": "One."}, {"Idempotency-Key": "größe".encode()}
    first = http.post("/v1/runs", json=job, headers=header).headers["Location"]

    assert submit(http, "echo", "One.", idempotency_key="größe") == first
    assert submit(http, "echo", "One.", idempotency_key="größe", tenant="other") != first
    problem(http.post("/v1/runs", json=job | {"input": "Two."}, headers=header), 409)
    problem(http.post("/v1/runs", json=job | {"idempotency_key": "another"}, headers=header), 422)


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"agent": "count", "input": {"sku": "A1", "count": "many"}}, "input.count"),
        ({"agent": "count", "input": {"count": 1}}, "input.sku"),
        ({"agent": 7}, "agent"),
        ({"tennant": "acme"}, "tennant"),
        ({"thread": "t" * 257}, "thread"),
        ({"metadata": {"size": 3}}, "metadata.size"),
        ({"start_at": "soon"}, "start_at"),
        ({"start_at": -1}, "start_at"),
        ({"deadline": 1e12}, "deadline"),
        ({"deadline": "2030-01-01T00:00:00"}, "deadline"),
        ({"max_steps": True}, "max_steps"),
        ({"budget": {}}, "budget"),
        ({"webhook": "http://127.0.0.1:1/hook"}, "webhook"),
    ],
)
def test_a_refused_value_is_named(http, changes, field):
    assert problem(http.post("/v1/runs", json={"agent": "echo", "input": "Hi."} | changes), 422)["field"] == field


@pytest.mark.parametrize(
    "body",
    ["", "{", "[]", '{"agent": "mirror", "input": {"a": NaN}}', '{"agent": "echo", "input": "\\ud800"}', b"\xff"],
)
def test_a_body_that_is_not_a_json_object_is_refused(http, body):
    assert problem(http.post("/v1/runs", content=body, headers=JSON), 422)["field"] == "body"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_must_say_that_it_is_json_and_may_be_a_file_from_windows(http, encoding):
    body = '{"agent": "echo",\r\n "input": "Zoë\\r\\n"}\r\n'.encode(encoding)

    assert "Content-Type: application/json" in problem(http.post("/v1/runs", content=body), 415)["detail"]
    assert http.post("/v1/runs?wait=60", content=body, headers=JSON).json()["output"] == "Zoë\r\n"


def test_a_missing_body_and_an_unknown_path_point_to_the_list_of_routes(http):
    assert "needs a JSON body" in problem(http.post("/v1/runs"), 422)["detail"]
    assert "/openapi.json" in problem(http.get("/docs"), 404)["detail"]


def test_what_does_not_exist_is_a_problem_that_names_what_does(http):
    assert "Did you mean 'echo'?" in problem(http.post("/v1/runs", json={"agent": "eco", "input": ""}), 404)["detail"]
    for path in ("runs/none", "runs/none/events", "runs/a:b/history", "batches/none", "agents/none", "nothing"):
        problem(http.get(f"/v1/{path}"), 404)
    problem(http.put("/v1/runs"), 405)


def test_the_deepest_input_comes_back_and_a_deeper_one_is_refused(http):
    def post(depth):
        body = '{"agent": "mirror", "input": ' + '{"a":' * depth + "1" + "}" * depth + "}"
        return http.post("/v1/runs?wait=60", content=body, headers=JSON)

    deepest = post(limits.JSON_DEPTH)
    assert json.dumps(deepest.json()["output"]).count("{") == limits.JSON_DEPTH
    assert http.get(f"{deepest.headers['Location']}/export").status_code == 200
    for depth in (limits.JSON_DEPTH + 1, 1_000_000):
        assert "100 levels deep" in problem(post(depth), 422)["detail"]


def test_an_input_past_the_limit_is_too_large(http):
    response = http.post("/v1/runs", json={"agent": "echo", "input": "x" * limits.INPUT_BYTES})

    assert problem(response, 413)["field"] == "input"


def test_a_body_declared_too_large_is_refused_before_it_is_sent(http):
    with socket.create_connection((http.base_url.host, http.base_url.port), timeout=60) as connection:
        connection.sendall(b"POST /v1/runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10000000000\r\n\r\n")

        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_body_of_undeclared_length_is_refused_as_it_passes_the_limit(http):
    chunks = (b" " * 2**20 for _ in range(BODY_BYTES // 2**20 + 1))

    problem(http.post("/v1/runs", content=chunks, headers=JSON), 413)


def test_runs_are_listed_by_filter_newest_first_in_pages(http):
    runs = [submit(http, "shout", metadata={"list": "a=b", "odd": str(number % 2)}) for number in range(5)]

    def listed(**filters):
        page = http.get("/v1/runs", params=filters).json()
        return [f"/v1/runs/{run['id']}" for run in page["runs"]], page["next"]

    first, cursor = listed(metadata="list=a=b", limit=3)
    assert first + listed(metadata="list=a=b", after=cursor)[0] == runs[::-1]
    assert listed(metadata=["list=a=b", "odd=1"], agent="shout")[0] == [runs[3], runs[1]]
    assert problem(http.get("/v1/runs?metadata=list"), 422)["field"] == "metadata"


def test_the_catalogue_gives_each_agents_schemas(http):
    count = http.get("/v1/agents/count").json()

    assert count["input_schema"]["required"] == count["output_schema"]["required"] == ["sku", "count"]
    assert count in http.get("/v1/agents").json()


def test_a_run_is_exported_and_deleted_only_once_it_has_ended(http):
    run = submit(http, "clerk", "Refund me.")
    pending(http, run)
    problem(http.delete(run), 409)
    http.post(f"{run}/cancel")

    exported = http.get(f"{run}/export").json()
    assert (exported["input"], exported["history"]) == ("Refund me.", http.get(f"{run}/history").json())
    assert http.delete(run).status_code == 204
    problem(http.get(run), 404)


@pytest.mark.parametrize("name", ["..", "a/b?c#d %2F\n日本"])
def test_a_thread_of_any_name_is_read_exported_and_deleted(http, name):
    for text in ("One.", "Two."):
        ended(http, submit(http, "echo", text, thread=name, tenant="acme"))
    thread = {"thread": name, "tenant": "acme"}

    history = http.get("/v1/threads/history", params=thread).json()
    assert [message["parts"][0]["text"] for message in history] == ["One.", "One.", "Two.", "Two."]
    assert len(http.get("/v1/threads/export", params=thread).json()["runs"]) == 2
    problem(http.get("/v1/threads/history", params={"thread": name}), 404)
    assert http.delete("/v1/threads", params=thread).status_code == 204
    problem(http.get("/v1/threads/history", params=thread), 404)


def test_a_busy_thread_can_refuse_a_run(http):
    pending(http, submit(http, "clerk", thread="busy"))

    problem(http.post("/v1/runs", json={"agent": "echo", "input": "Hi.", "thread": "busy", "if_busy": "reject"}), 409)


def test_a_run_joins_its_callers_trace(local):
    client, parent = local(*agents()), "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    with serving(settings_of(client)) as http:
        run = http.post("/v1/runs", json={"agent": "shout", "input": "a"}, headers={"traceparent": parent}).json()

    assert parent.split("-")[1] in client.get(run["id"])._record().trace["traceparent"]
