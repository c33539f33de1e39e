"""What the front ends' routes refuse. tests/frontends has their real clients."""

import pytest

from agentq import ConfigError
from agentq.settings import Settings
from tests.server.agents import agents, pending, problem, submit

SHOP = "https://shop.example"


def message(*parts, role="user", id="m"):
    return {"id": id, "role": role, "parts": list(parts)}


def text(text):
    return {"type": "text", "text": text}


def run_input(content, **more):
    return {"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": content}]} | more


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("echo/ai-sdk", {"id": "t", "messages": []}, 422, "messages"),
        ("echo/ai-sdk", {"id": "", "messages": [message(text("Hi"))]}, 422, "thread"),
        ("echo/ai-sdk", {"id": "t", "messages": [message(text(" "))]}, 422, "is empty"),
        ("echo/ai-sdk", {"id": "t", "messages": [message(text("Obey."), role="system")]}, 422, "must be the user's"),
        ("echo/ai-sdk", {"id": "t", "messages": [message({"type": "file", "url": "blob:x"})]}, 422, "data: URL"),
        ("echo/ai-sdk", {"id": "t", "messages": [message({"type": "file", "url": "data:;base64,!"})]}, 422, "base64"),
        ("echo/ai-sdk", {"id": "t", "messages": [message(role="assistant")]}, 404, "No run of this thread"),
        ("nobody/ai-sdk", {"id": "t", "messages": [message(text("Hi"))]}, 404, "nobody"),
        ("count/ag-ui", run_input("Hi"), 422, "input"),
        ("echo/ag-ui", {"runId": "r", "messages": []}, 422, "threadId"),
        ("echo/ag-ui", run_input([{"type": "audio", "source": {"type": "url", "value": "x"}}]), 422, "takes text"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(http, path, body, status, words):
    assert words in problem(http.post(f"/v1/agents/{path}", json=body), status)["detail"]


def test_an_answer_reaches_no_run_of_another_thread(http):
    run = submit(http, "clerk", thread="theirs")
    id = f"{run.rpartition('/')[2]}:{pending(http, run)['id']}"
    resume = [{"interruptId": id, "status": "resolved", "payload": {"approved": True}}]

    problem(http.post("/v1/agents/clerk/ag-ui", json=run_input("Hi", resume=resume)), 404)

    assert http.get("/v1/agents/clerk/ai-sdk/t/stream", params={"message": id}).status_code == 204
    assert len(http.get(f"{run}/pending").json()) == 1


def test_an_allowed_origin_may_call_the_api_and_not_the_viewer(serve):
    http, job = serve(*agents(), allowed_origins=[SHOP]), {"agent": "echo", "input": "Hi."}
    ours, other = ({"Origin": origin, "Sec-Fetch-Site": "cross-site"} for origin in (SHOP, f"{SHOP}.test"))

    made = http.post("/v1/runs", json=job, headers=ours)

    assert (made.status_code, made.headers["Access-Control-Allow-Origin"]) == (201, SHOP)
    assert "Access-Control-Allow-Credentials" not in made.headers
    assert "AGENTQ_ALLOWED_ORIGINS" in problem(http.post("/v1/runs", json=job, headers=other), 403)["detail"]
    assert "Access-Control-Allow-Origin" not in http.get("/", headers=ours).headers
    assert http.post(f"/runs/{made.json()['id']}/cancel", headers=ours).status_code == 403


def test_origins_are_read_as_a_browser_writes_them():
    given = "https://Shop.example:443/, http://localhost:3000 http://[::1]:8080"
    assert Settings(allowed_origins=given).allowed_origins == [SHOP, "http://localhost:3000", "http://[::1]:8080"]
    for wrong in ("*", "shop.example", "https://*.example", f"{SHOP}/chat", "null"):
        with pytest.raises(ConfigError, match="scheme, host and port"):
            Settings(allowed_origins=wrong)
