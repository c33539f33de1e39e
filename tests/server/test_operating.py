"""Batches and held nodes, over HTTP and in the viewer."""

import pytest

from agentq import Agent, Context
from tests.client.test_operating_batches import flaky, writer
from tests.engine.test_rewording import code  # noqa: F401
from tests.server.agents import ended, pending, problem, submit
from tests.server.serving import BEARER, TOKEN
from tests.server.test_pages import HOSTILE, page, press
from tests.support.waiting import until


def settled(http, batch):
    return until(lambda: (info := http.get(batch).json())["ended_at"] and info)


def test_a_batch_is_listed_and_its_items_are_retried_by_code_at_both_doors(serve):
    http = serve(Agent("flaky", strategy=flaky))
    job = {"agent": "flaky", "inputs": ["slow", HOSTILE, "torn"], "tenant": HOSTILE}
    batch = http.post("/v1/batches", json=job).headers["Location"]
    info = settled(http, batch)

    assert http.get("/v1/batches", params={"tenant": HOSTILE}).json() == {"batches": [info], "next": None}
    assert http.get(f"{batch}/errors").json() == {"slow": 1, HOSTILE: 1, "torn": 1}
    for text in (page(http, "/v1/batches"), page(http, batch)):
        assert info["id"] in text and "<b id=own>" not in text
    problem(http.post(f"{batch}/retry", json={"codes": "slow"}), 422)
    assert http.post(f"{batch}/retry", json={"codes": ["slow"]}).json() == {"count": 1}
    assert press(http, batch, "retry", code=HOSTILE).status_code == 303
    assert (settled(http, batch)["counts"]["succeeded"], http.get(f"{batch}/errors").json()) == (2, {"torn": 1})


def test_a_batch_that_failed_for_its_budget_is_topped_up_and_retried_from_its_page(serve):
    http = serve(writer())
    job = {"agent": "writer", "inputs": ["a", "b"], "budget": {"tokens": 1, "when_spent": "fail"}}
    batch = http.post("/v1/batches", json=job).headers["Location"]
    assert settled(http, batch)["budget"]["when_spent"] == "fail"
    assert "Top up" in page(http, batch) and "budget_spent" in page(http, batch)

    press(http, batch, "top-up", tokens="1000")
    press(http, batch, "retry")

    assert settled(http, batch)["counts"]["succeeded"] == 2


def test_the_pages_of_batches_ask_for_the_token_and_open_after_signing_in(serve):
    http = serve(writer(), api_token=TOKEN)
    batch = http.post("/v1/batches", json={"agent": "writer", "inputs": ["a"]}, headers=BEARER).json()["id"]
    assert http.get(f"/batches/{batch}").status_code == 401

    signed_in = press(http, "", "login", token=TOKEN, next=f"/batches/{batch}")

    assert http.get(signed_in.headers["Location"]).text.count(f"<code>{batch}</code>") == 1


@pytest.mark.parametrize("door", ["api", "viewer"])
def test_a_held_node_is_restarted(serve, code, door):  # noqa: F811
    def work(ctx: Context, text: str) -> str:
        made = ctx.once(code["version"], lambda: code["version"])
        return made if made == "new" else ctx.ask("Go on?")

    http = serve(Agent("a", strategy=work))
    run = submit(http, "a")
    id = pending(http, run)["id"]
    problem(http.post(f"{run}/restart"), 409)
    code["version"] = "new"
    http.post(f"{run}/answer", json={"id": id, "value": "Yes."})
    until(lambda: "again on the new code" in page(http, run))

    restarted = http.post(f"{run}/restart", json={"by": "ann"}) if door == "api" else press(http, run, "restart")

    assert restarted.status_code == (200 if door == "api" else 303)
    assert (ended(http, run)["output"], ended(http, run)["versions"]) == ("new", ["old", "new"])
    assert "old → new" in page(http, run) and "restarted the node execute" in page(http, run)
