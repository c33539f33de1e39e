"""A browser's own EventSource, through an outage of Redis."""

import pytest

from agentq import Client
from agentq.local.redis_server import RedisServer
from agentq.server.memory import Memory
from agentq.settings import Settings
from agentq.store import catalogue
from tests.server.agents import agents
from tests.server.serving import serving
from tests.support.waiting import until

LISTEN = """([path, names]) => {
  const source = (window.source = new EventSource(path));
  window.heard = [];
  for (const name of ["open", "error", ...names]) source.addEventListener(name, () => heard.push(name));
}"""


@pytest.fixture
def site(tmp_path, local, page):
    """Gives the Redis and a client of the server. No worker takes its runs."""
    listing = catalogue.read(local(*agents())._core.store, "echo")
    with RedisServer(tmp_path, durable=True) as redis, serving(Settings(redis_url=redis.url)) as http:
        with Client(redis.url) as client:
            catalogue.publish(client._core.store, [listing])
        page.goto(str(http.base_url.join("/login")))
        yield redis, http
        page.close()


def hears(page, name):
    until(lambda: page.evaluate("name => heard.includes(name)", name), f"the page hearing {name!r}")


@pytest.mark.parametrize(
    ("kind", "route", "last"), [("runs", "events", "run_ended"), ("runs", "text", "end"), ("batches", "results", "end")]
)
def test_a_stream_that_is_opened_during_an_outage_goes_on_after_it(site, page, kind, route, last):
    redis, http = site
    job = {"agent": "echo"} | ({"input": "Hi."} if kind == "runs" else {"inputs": ["Hi."]})
    place = http.post(f"/v1/{kind}", json=job).headers["Location"]
    redis.stop()

    page.evaluate(LISTEN, [f"{place}/{route}", [last]])
    assert until(lambda: page.evaluate("heard")) == ["open"]
    redis.start()
    until(lambda: http.post(f"{place}/cancel").status_code == 200)

    hears(page, last)


def test_a_stream_for_a_run_that_turns_out_not_to_exist_stops(site, page):
    redis, _ = site
    redis.stop()
    page.evaluate(LISTEN, ["/v1/runs/none/events", ["problem"]])
    hears(page, "open")

    redis.start()

    hears(page, "problem")
    until(lambda: page.evaluate("source.readyState == EventSource.CLOSED"))


@pytest.fixture
def memories(monkeypatch):
    made, start = [], Memory.__init__
    monkeypatch.setattr(Memory, "__init__", lambda self, megabytes: (start(self, megabytes), made.append(self))[0])
    return made


def test_a_stream_that_a_full_server_turns_away_comes_back(memories, site, page):
    _, http = site
    run = http.post("/v1/runs", json={"agent": "echo", "input": "Hi."}).headers["Location"]
    http.post(f"{run}/cancel")
    memories[0].requests._size = 0

    page.evaluate(LISTEN, [f"{run}/events", ["problem", "run_ended"]])
    hears(page, "problem")
    memories[0].requests._size = 10

    hears(page, "run_ended")
