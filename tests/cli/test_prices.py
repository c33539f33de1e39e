"""`agentq prices` and the doctor. Every price here is made up, and every refresh is from loopback or a file."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from agentq import Agent, App, Budget, Claude, ConfigError, Context, InvalidInput, Message, Reply, RunFailed, Usage
from agentq.testing import ScriptedModel

REPLY = Reply(message=Message.assistant("Done."), usage=Usage(input_tokens=1_000_000, output_tokens=1_000_000))
SET = ("--input", 1, "--output", 2)


def model(name="house-model"):
    return ScriptedModel(default=REPLY, name=name)


def data(input, name="house-model"):
    listed = {"id": name, "match": {"equals": name}, "prices": {"input_mtok": input, "output_mtok": 0.5}}
    provider = {"id": "house", "name": "House", "api_pattern": "none", "model_match": {"starts_with": "house"}}
    return json.dumps({"units": {}, "providers": [provider | {"models": [listed]}]})


def cost(client, agent="a", **options):
    run = client.submit(agent, "Go.", **options)
    run.result(60)
    return run.info().cost_usd


def price_problems(agentq):
    return [item for item in agentq("doctor", "--json").json if item["name"] == "prices" and item["level"] != "ok"]


@pytest.fixture
def published():
    """`published(status, text)` gives the address of a loopback server that answers so."""
    answer = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(answer[0])
            self.end_headers()
            self.wfile.write(answer[1].encode())

        def log_message(self, *unused): ...

    def publish(*status_and_text):
        answer[:] = status_and_text
        return f"http://127.0.0.1:{server.server_port}/prices"

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield publish
        server.shutdown()


def test_a_price_that_is_set_reaches_a_running_worker_and_its_clients_at_once(agentq, host):
    client = host(Agent("a", model=model()))
    assert cost(client) is None
    with pytest.raises(InvalidInput, match="agentq prices set house-model --input USD --output USD"):
        client.submit("a", "Go.", budget=Budget(usd=10))

    assert "set for the fleet" in agentq("prices", "set", "house-model", *SET).out
    assert cost(client, budget=Budget(usd=10)) == pytest.approx(3)

    assert "no price" in agentq("prices", "unset", "house-model").out
    assert cost(client) is None


def test_refreshed_data_is_used_beneath_a_set_price_and_above_the_installed_data(agentq, host, published, tmp_path):
    client = host(Agent("a", model=model()), Agent("b", model=model("claude-haiku-4-5")))

    assert "the prices of 1 model." in agentq("prices", "refresh", published(200, data(4))).err
    assert (cost(client, budget=Budget(usd=10)), cost(client, "b")) == pytest.approx((4.5, 6))

    (tmp_path / "prices.json").write_text(data(7))
    agentq("prices", "refresh", "prices.json")
    assert cost(client) == pytest.approx(7.5)
    sources = {quote["model"]: quote["source"] for quote in agentq("prices", "list", "--json").json}
    assert sources == {"house-model": "refreshed data", "claude-haiku-4-5": "installed data"}

    agentq("prices", "set", "house-model", *SET)
    assert cost(client) == pytest.approx(3)
    agentq("prices", "unset", "house-model")
    agentq("prices", "reset")
    assert cost(client) is None


def test_a_refresh_that_fails_says_why_and_keeps_the_prices(agentq, host, published):
    client = host(Agent("a", model=model()))
    agentq("prices", "refresh", published(200, data(4)))

    for status, text, code in [(503, "", 3), (200, "<html>", 2), (200, "[]", 2), (200, '[{"id": 1}]', 2)]:
        outcome = agentq("prices", "refresh", published(status, text))
        assert (outcome.code, "The fleet keeps its prices" in outcome.err) == (code, True)
    assert cost(client) == pytest.approx(4.5)


@pytest.mark.parametrize(
    ("words", "code", "told"),
    [
        (("set", "m", "--input", -1, "--output", 2), 2, "input: Input should be greater"),
        (("set", "m", "--input", "nan", "--output", 2), 2, "finite"),
        (("set", "m\x1b[2J", *SET), 2, "not a model's name"),
        (("unset", "m"), 4, "no price of its own"),
        (("refresh", "missing.json"), 2, "missing.json"),
    ],
)
def test_a_bad_price_is_refused(agentq, host, words, code, told):
    host(Agent("a", model=model()))

    outcome = agentq("prices", *words)

    assert (outcome.code, told in outcome.err) == (code, True)


def test_the_doctor_names_each_model_that_lacks_a_price_until_it_has_one(agentq, host):
    def switch(ctx: Context, text: str) -> str:
        ctx.llm.model = "chosen-later"
        return ctx.llm.call(text).text

    searching = Claude("searcher", server_tools=[{"type": "web_search_20250305", "name": "web_search"}])
    client = host(Agent("a", model=model("claude-haiku-4-5"), strategy=switch), Agent("b", model=searching))
    cost(client)

    chosen, declared = price_problems(agentq)
    assert "'chosen-later'" in chosen["detail"] and "runs of b" in declared["detail"]
    assert "`agentq prices refresh`, or `agentq prices set searcher --input USD" in declared["fix"]

    for name in ("chosen-later", "searcher"):
        agentq("prices", "set", name, *SET)
    (searches,) = price_problems(agentq)
    assert "--web-search USD" in searches["fix"]

    agentq("prices", "set", "searcher", *SET, "--web-search", 3)
    assert price_problems(agentq) == []


def test_a_run_that_failed_for_a_price_goes_on_once_it_is_set(agentq, host):
    client = host(Agent("a", model=lambda ctx: model()))
    run = client.submit("a", "Go.", budget=Budget(usd=10))
    with pytest.raises(RunFailed, match="agentq prices set house-model"):
        run.result(60)
    assert len(price_problems(agentq)) == 1

    agentq("prices", "set", "house-model", *SET)
    run.retry()

    assert (run.result(60), run.info().cost_usd) == ("Done.", pytest.approx(3))


def test_an_agents_own_cap_in_dollars_may_rest_on_the_fleets_price(agentq, fleet, api, monkeypatch):
    for name in ("AGENTQ_REDIS_URL", "AGENTQ_NAMESPACE"):
        monkeypatch.setenv(name, fleet.environment[name])
    fleet.start("tests.apps.capped", environment=api(model()).environment)

    with pytest.raises(InvalidInput, match="The price of 'house-model' is not known"):
        fleet.client.submit("capped", "Go.")
    assert [finding["level"] for finding in price_problems(agentq)] == ["error"]

    agentq("prices", "set", "house-model", *SET)
    assert cost(fleet.client, "capped") == pytest.approx(3)
    with pytest.raises(ConfigError, match="is not known"), App(Agent("a", model=model(), budget=Budget(usd=1))).local():
        pass
