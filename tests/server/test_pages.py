"""The viewer's pages and forms, without a browser."""

import re
from html import escape, unescape

import pytest

from agentq import Agent, tool
from agentq.core.money import dollars
from agentq.testing import ScriptedModel, call
from tests.server.agents import ended, pending, submit
from tests.support.waiting import until

HOSTILE = "\"'><b id=own>{{ 7 * 7 }}</textarea>"


def page(http, run):
    response = http.get(run.removeprefix("/v1"))
    assert response.status_code == 200
    return response.text


def press(http, run, button, **fields):
    return http.post(f"{run.removeprefix('/v1')}/{button}", data=fields, headers={"Sec-Fetch-Site": "same-origin"})


def listed(text):
    return [f"/v1/runs/{id}" for id in re.findall(r'<tr id="run-(\w+)"', text)]


@pytest.mark.parametrize(
    ("agent", "button", "fields", "output"),
    [
        ("clerk", "approve", {}, "refunded 5"),
        ("clerk", "approve", {"arguments": '{"amount": 2}'}, "refunded 2"),
        ("clerk", "deny", {"reason": "No."}, "The call was not run: a person denied it. No."),
        ("survey", "answer", {"text": "4"}, 4),
        ("careful", "resume", {}, "GO.!"),
    ],
)
def test_each_button_for_a_waiting_run_is_offered_and_works(http, agent, button, fields, output):
    run = submit(http, agent)
    id = pending(http, run)["id"]
    assert f'/{button}"><input type="hidden" name="id" value="{id}">' in re.sub(r">\s+<", "><", page(http, run))

    assert press(http, run, button, id=id, **fields).status_code == 303

    assert ended(http, run)["output"] == output
    assert f"/{button}" not in page(http, run)


@pytest.mark.parametrize("arguments", ["{", "null", '{"amount": "all"}'])
def test_bad_arguments_are_explained_and_the_call_still_waits(http, arguments):
    run = submit(http, "clerk")
    item = pending(http, run)

    response = press(http, run, "approve", id=item["id"], arguments=arguments)

    assert (response.status_code, "arguments" in response.text, "Go back" in response.text) == (422, True, True)
    assert pending(http, run) == item


def test_a_failed_run_shows_its_error_and_its_node_and_can_be_retried(http):
    run = submit(http, "flaky", "bad news")
    node = ended(http, run)["error"]["node"]

    assert "It refused bad news." in page(http, run)
    assert re.search(f'class="node failed *" data-node="{node}"', page(http, run))
    press(http, run, "retry")
    assert ended(http, run)["output"] == "bad news"


def test_a_spent_budget_is_shown_and_can_be_topped_up(http):
    run = submit(http, "clerk", budget={"tokens": 5})
    press(http, run, "approve", id=pending(http, run)["id"])
    until(lambda: re.search(r'<li class="text">[^<]*budget', page(http, run)))

    press(http, run, "top-up", budget=f"budget:run:{run.rpartition('/')[2]}", tokens="1000", usd="")

    assert ended(http, run)["status"] == "succeeded"
    assert "of 1,005 tokens" in page(http, run)


def test_the_list_is_filtered_by_its_own_links_and_paged(http):
    runs = [submit(http, "shout", metadata={"page": "a&b=c"}, start_at=3600) for _ in range(51)]
    link = re.search(r'class="tag" href="([^"]+)"><i>page', page(http, runs[0]))[1]

    first = http.get(unescape(link)).text
    second = http.get(unescape(re.search(r'href="([^"]+)">Older', first)[1])).text

    assert listed(first) + listed(second) == runs[::-1]
    assert "No run matches" in http.get(f"{unescape(link)}&status=failed&agent=&tenant=").text


def test_a_run_is_found_by_its_id_and_an_unknown_one_is_explained(http):
    run = submit(http, "shout").removeprefix("/v1")

    assert http.get("/runs", params={"id": f" {run.rpartition('/')[2]} "}).headers["Location"] == run
    assert "No run has the id" in http.get("/runs/none").text
    assert http.get(f"{run}/export").json()["input"] == "Go."


@pytest.mark.parametrize(
    ("amount", "shown"), [(0, "$0.0000"), (1234.5, "$1,234.5000"), (0.00004, "$0.000040"), (3e-9, "$0.0000000030")]
)
def test_a_small_cost_keeps_two_digits(amount, shown):
    assert dollars(amount) == shown


@pytest.mark.parametrize("prefix", ["//elsewhere.example", "https://elsewhere.example", "/a/../b", '/"><b>', "/"])
def test_a_prefix_that_is_not_a_plain_path_is_ignored(http, prefix):
    assert http.get("/runs", headers={"X-Forwarded-Prefix": prefix}).headers["Location"] == "/"


def test_a_prefix_may_be_the_name_of_one_of_the_servers_own_paths(http):
    run, headers = submit(http, "shout").removeprefix("/v1"), {"X-Forwarded-Prefix": "/runs/"}

    assert f'href="/runs{run}/steps"' in http.get(run, headers=headers).text
    assert http.get("/openapi.json", headers=headers).status_code == 200


def test_text_from_callers_models_and_tools_stays_text_on_every_page(serve):
    @tool(approval=True)
    def pay(to: str) -> str:
        raise ValueError(to)

    model = ScriptedModel([HOSTILE, call(pay, to=f"{HOSTILE}\u202e")], HOSTILE)
    http = serve(Agent("a", tools=[pay], model=model))
    run = submit(http, "a", HOSTILE, tenant=HOSTILE, thread=HOSTILE, metadata={HOSTILE: HOSTILE})
    id = pending(http, run)["id"]
    waiting, inbox = page(http, run), http.get("/inbox").text
    press(http, run, "approve", id=id)
    ended(http, run)
    lists = [http.get("/", params={name: HOSTILE}).text for name in ("agent", "tenant", "status", "batch", "after")]

    for text in (waiting, inbox, page(http, run), http.get("/").text, *lists):
        assert escape("<b id=own>{{ 7 * 7 }}") in text and "<b id=own" not in text
    assert "\\u202e" in waiting and "\u202e" not in waiting


def test_a_parent_links_to_its_child_run_and_the_child_back(serve):
    child = Agent("child", model=ScriptedModel("Here."))
    http = serve(Agent("boss", tools=[child.as_tool()], model=ScriptedModel(call("child", input="Hi."), "Done.")))
    run = submit(http, "boss")
    ended(http, run)

    (found,) = listed(page(http, run))

    assert f'href="{run.removeprefix("/v1")}"><i>child of' in page(http, found)
