import re
from html import unescape
from itertools import islice

from agentq import Agent
from agentq.testing import ScriptedModel, call
from tests.server.agents import ended, pending, problem, refund, submit
from tests.server.serving import messages

HOSTILE = "<script>alert(1)</script> a&b=../ü"


def clerk():
    return Agent("clerk", tools=[refund], model=ScriptedModel(call(refund, amount=5), "Refunded."))


def texts(response):
    return [message["parts"][0].get("text") for message in response.json()]


def test_a_trees_stream_survives_dropped_connections(serve):
    http = serve(Agent("boss", tools=[clerk().as_tool()], model=ScriptedModel(call("clerk", input="Go."), "Done.")))
    run, read = submit(http, "boss"), []

    while True:
        headers = {"Last-Event-ID": read[-1]["id"]} if read else {}
        with http.stream("GET", f"{run}/events?children=true", headers=headers) as stream:
            if stream.status_code == 204:
                break
            for message in islice(messages(stream.iter_lines()), 3):
                read.append(message)
                if message["event"] == "asked":
                    http.post(f"{run}/approve", json={"id": message["data"]["id"]})

    exported = http.get(f"{run}/export").json()
    for each in (exported, *exported["children"]):
        own = [message["data"] | {"cursor": ""} for message in read if message["data"]["run_id"] == each["id"]]
        assert own == [event | {"cursor": ""} for event in each["events"]]


def test_a_thread_is_imported_listed_steered_and_paged(serve):
    http, thread = serve(clerk()), {"thread": HOSTILE, "tenant": "acme"}
    body = {"messages": ["Hi.", {"role": "assistant", "content": "Hello."}]}
    assert http.post("/v1/threads/history", params=thread, json=body).status_code == 201
    run = submit(http, "clerk", "Refund.", **thread)
    asked = pending(http, run)
    steer = submit(http, "clerk", "Quickly.", if_busy="steer", **thread)

    problem(http.post("/v1/threads/history", params=thread, json=body), 409)
    (listed,) = http.get("/v1/threads", params={"tenant": "acme"}).json()["threads"]
    assert (listed["name"], run.endswith(listed["active_run"])) == (HOSTILE, True)
    page = http.get("/v1/threads/history", params=thread | {"limit": 3, "live": True})
    assert texts(page) == ["Refund.", None, "Quickly."]
    assert texts(http.get("/v1/threads/history", params=thread | {"before": page.json()[0]["id"]})) == ["Hi.", "Hello."]
    with http.stream("GET", f"{steer}/text") as stream:
        http.post(f"{run}/approve", json={"id": asked["id"]})
        assert "".join(message["data"].get("text", "") for message in messages(stream.iter_lines())) == "Refunded."
    assert ended(http, steer)["joined"] == listed["active_run"]


def test_the_viewer_lists_threads_and_pages_through_one(serve):
    http = serve(clerk())
    body = {"messages": [f"{HOSTILE} {number}." for number in range(60)]}
    http.post("/v1/threads/history", params={"thread": HOSTILE, "tenant": HOSTILE}, json=body)

    def follow(page, words):
        assert "<script>alert" not in page
        return http.get(unescape(re.search(rf'href="([^"]*)">[^<]*{words}', page)[1])).text

    latest = follow(http.get("/threads").text, "alert")
    earlier = follow(latest, "Earlier messages")

    assert (latest.count('<li class="user"'), " 59." in latest, " 9." in latest) == (50, True, False)
    assert (earlier.count('<li class="user"'), "Earlier messages" in earlier) == (10, False)
    assert http.get("/threads/history", params={"thread": "unknown"}).status_code == 404
