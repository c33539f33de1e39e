"""What keeps the server within its memory. The figures themselves are in tests/bench/server_memory.py."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from agentq import Agent, ToolContext, tool
from agentq.core import allowance
from agentq.server import connections, routing
from agentq.server.memory import MIB, SMALL, Memory, Overloaded, TooHeavy
from agentq.store import event_log
from agentq.testing import ScriptedModel, call
from tests.server.agents import agents, ended, problem, submit
from tests.server.serving import messages
from tests.support.waiting import PATIENCE, until

JSON = {"Content-Type": "application/json"}
LINES = [f"{number} " + "x" * (2_000_000 if number == 50 else 10_000) for number in range(100)]


@tool
def build(ctx: ToolContext) -> str:
    """Reports much progress."""
    for line in LINES:
        ctx.progress(line)
    return "built"


def builder():
    return Agent("builder", tools=[build], model=ScriptedModel(call(build), "Done."))


@pytest.fixture
def small(serve, monkeypatch):
    """A server that gives one request 16 MiB, and keeps 8 requests open."""

    def shrunk(self, megabytes, start=Memory.__init__):
        start(self, megabytes)
        self._large.size = self._large._free = 16 * MIB
        self.requests._size = 8

    monkeypatch.setattr(Memory, "__init__", shrunk)
    return serve(*agents())


@contextmanager
def sent(http, request):
    """A connection that takes in next to nothing until it is read."""
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.settimeout(PATIENCE)
        connection.connect((http.base_url.host, http.base_url.port))
        connection.sendall(request.encode())
        yield connection


def get(path):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n"


def test_large_work_takes_turns_in_order_and_small_work_does_not_wait_for_it():
    async def scene():
        memory, began, go_on = Memory(512), [], asyncio.Event()

        async def work(name):
            began.append(name)
            if name != "small":
                await go_on.wait()

        sizes = {"first": 200 * MIB, "second": 200 * MIB, "would fit": 2 * SMALL}
        tasks = [asyncio.create_task(memory.run(lambda name=name: work(name), size)) for name, size in sizes.items()]
        await asyncio.sleep(0)
        await memory.run(lambda: work("small"))
        assert began == ["first", "small"]
        go_on.set()
        await asyncio.gather(*tasks)
        assert began[2:] == ["second", "would fit"]

    asyncio.run(scene())


def test_one_that_leaves_the_line_does_not_hold_up_those_behind_it():
    async def scene():
        memory, never = Memory(512), asyncio.Event()
        first, second = (asyncio.create_task(memory.run(never.wait, 200 * MIB)) for _ in range(2))
        third = asyncio.create_task(memory.run(lambda: asyncio.sleep(0, "ran"), 2 * SMALL))
        await asyncio.sleep(0)
        second.cancel()
        assert await asyncio.wait_for(third, PATIENCE) == "ran"
        first.cancel()

    asyncio.run(scene())


def test_work_is_given_more_as_it_asks_for_more_up_to_what_the_setting_allows():
    async def needs(megabytes):
        await asyncio.to_thread(allowance.charge, megabytes * MIB)
        return "done"

    assert asyncio.run(Memory(512).run(lambda: needs(250))) == "done"
    with pytest.raises(TooHeavy, match="AGENTQ_SERVER_MEMORY_MB"):
        asyncio.run(Memory(512).run(lambda: needs(400)))
    assert asyncio.run(Memory(1024).run(lambda: needs(400))) == "done"


def test_temporary_files_have_a_limit_that_small_answers_do_not_count_against():
    memory = Memory(512)
    memory._files._size = MIB
    with memory.spool() as large, memory.spool() as other, memory.spool() as little:
        large.write(bytes(MIB))
        little.write(b"{}")
        with pytest.raises(Overloaded, match="temporary files"):
            other.write(bytes(MIB // 2))
    with memory.spool() as later:
        later.write(bytes(MIB))


@pytest.mark.parametrize("text", ['{[,"', "\\", '\\",{', "é,\\\\"])
def test_what_is_inside_a_string_does_not_weigh_as_values(text):
    light, long = (json.dumps({"a": [text * times, {}], "b": text}).encode() for times in (1, 200_000))

    assert allowance.of_values(long) == allowance.of_values(light) > 0


@pytest.mark.parametrize("item", ["{}", "[]", '{"a":1}', "1"])
def test_a_body_of_too_many_values_is_refused_before_it_is_parsed(http, item, monkeypatch):
    sizes, parse = [], routing.jiter.from_json
    monkeypatch.setattr(routing.jiter, "from_json", lambda data, **more: sizes.append(len(data)) or parse(data, **more))
    body = '{"agent": "mirror", "input": {"rows": [' + ",".join([item] * 3_000_000) + "]}}"

    refusal = problem(http.post("/v1/runs", content=body, headers=JSON), 413)

    assert (refusal["field"], "AGENTQ_SERVER_MEMORY_MB" in refusal["detail"]) == ("body", True)
    assert max(sizes) < MIB


def test_a_batch_of_too_many_items_is_refused_whole(small):
    problem(small.post("/v1/batches", json={"agent": "echo", "inputs": ["Hi."] * 10_000}), 413)

    assert small.get("/v1/runs").json()["runs"] == []


def test_a_long_list_is_read_in_parts_and_is_whole(small):
    batch = small.post("/v1/batches", json={"agent": "echo", "inputs": ["Hi."] * 250, "start_at": 3600}).json()["id"]

    first = small.get("/v1/runs", params={"batch": batch, "limit": 200}).json()
    rest = small.get("/v1/runs", params={"batch": batch, "limit": 1000, "after": first["next"]}).json()

    assert [run["key"] for run in first["runs"] + rest["runs"]] == [str(key) for key in reversed(range(250))]
    assert (len(first["runs"]), rest["next"]) == (200, None)


def test_a_batchs_large_results_each_come_once(small):
    inputs = [{"text": f"{number}" * 200_000} for number in range(10)] * 2
    batch = small.post("/v1/batches", json={"agent": "mirror", "inputs": inputs}).headers["Location"]

    *results, end = messages(small.get(f"{batch}/results").iter_lines())

    assert sorted((int(item["data"]["key"]), item["data"]["output"]) for item in results) == list(enumerate(inputs))
    assert end["data"]["counts"]["succeeded"] == 20


def test_large_bodies_sent_at_once_are_each_stored_once_and_come_back_whole(small):
    def round_trip(number):
        value = {"text": f"{number}é" * 150_000}
        return small.post("/v1/runs?wait=60", json={"agent": "mirror", "input": value}).json()["output"] == value

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(round_trip, range(8)))
    assert len(small.get("/v1/runs").json()["runs"]) == 8


def test_an_answer_that_cannot_fit_is_refused_with_the_fix_and_the_runs_other_routes_work(small):
    run = submit(small, "mirror", {"text": "x" * 2_000_000})

    assert ended(small, run)["status"] == "succeeded"
    assert "Python client" in problem(small.get(f"{run}/export"), 507)["detail"]
    page = small.get(run.removeprefix("/v1"))
    assert (page.status_code, "too large to show" in page.text, "succeeded" in page.text) == (200, True, True)


def test_a_stream_reads_large_events_a_few_at_a_time_and_loses_none(serve, monkeypatch):
    http, pages, read = serve(builder()), [], event_log.read
    ended(http, run := submit(http, "builder"))
    monkeypatch.setattr(event_log, "read", lambda *given: pages.append(page := read(*given)) or page)

    told = [item["data"] for item in messages(http.get(f"{run}/events").text.split("\n"))]

    assert [event["message"] for event in told if event["type"] == "tool_progress"] == LINES
    assert max(sum(len(event.model_dump_json()) for event in page) for page in pages if len(page) > 1) < MIB / 4


@pytest.mark.parametrize("route", ["events", "export"])
def test_a_client_that_stops_reading_is_hung_up_on(serve, monkeypatch, route):
    monkeypatch.setattr(connections, "STALL_SECONDS", 0.3)
    lost, connection_lost = [], connections.Connection.connection_lost
    monkeypatch.setattr(
        connections.Connection,
        "connection_lost",
        lambda self, error: (lost.append(self.client), connection_lost(self, error)),
    )
    http = serve(builder())
    ended(http, run := submit(http, "builder"))

    with sent(http, get(f"{run}/{route}")) as reader:
        assert reader.recv(12) == b"HTTP/1.1 200"
        until(lambda: reader.getsockname() in lost, "the server hanging up")


def test_uploads_that_stall_keep_nobody_waiting_and_are_ended(small, monkeypatch):
    start = "POST /v1/runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 8000000\r\n\r\n" + " " * 100_000
    with sent(small, start), sent(small, start):
        submit(small, "mirror", {"text": "x" * 1_000_000})

    monkeypatch.setattr(routing, "STALL_SECONDS", 0.2)
    with sent(small, start) as stalled:
        assert stalled.recv(12) == b"HTTP/1.1 408"


def test_a_full_server_refuses_at_once_in_a_way_that_an_event_source_retries_and_passes_its_probes(small):
    run = submit(small, "clerk")
    with ExitStack() as stack:
        for _ in range(8):
            assert stack.enter_context(sent(small, get(f"{run}/events"))).recv(12) == b"HTTP/1.1 200"

        assert "open requests" in problem(small.get(run), 503)["detail"]
        stream = small.get(f"{run}/events", headers={"Accept": "text/event-stream"})
        assert (stream.status_code, stream.headers["Content-Type"].partition(";")[0]) == (200, "text/event-stream")
        assert [(item["event"], item["data"]["status"]) for item in messages(stream.iter_lines())] == [("problem", 503)]
        assert [small.get(probe).status_code for probe in ("/healthz", "/readyz", "/metrics")] == [200] * 3

    until(lambda: small.get(run).status_code == 200, "their places being free")
