"""Steps, model calls, tracebacks, `by` and pauses, over HTTP and in the viewer's pages."""

from html import escape

from agentq import Agent, Context
from agentq.testing import ScriptedModel
from tests.server.agents import ended, pending, problem, submit
from tests.server.test_pages import HOSTILE, page, press


def test_the_api_gives_steps_and_each_model_call_with_its_request(http):
    run = submit(http, "clerk", "Refund me.")
    http.post(f"{run}/approve", json={"id": pending(http, run)["id"], "by": "ann"})
    ended(http, run)

    tool = http.get(f"{run}/steps").json()[2]
    assert (tool["name"], tool["answered_by"], tool["result"]["text"]) == ("refund", "ann", "refunded 5")
    assert [call["reply"]["stop_reason"] for call in http.get(f"{run}/model-calls").json()] == ["tool_use", "end_turn"]
    request = http.get(f"{run}/model-calls/2").json()["request"]
    assert request["tools"][0]["name"] == "refund"
    assert request["messages"][:2] == http.get(f"{run}/history").json()[:2]
    problem(http.get(f"{run}/model-calls/0"), 404)


def test_a_run_is_paused_and_resumed_over_http_and_in_the_viewer(http):
    run = submit(http, "careful")
    pending(http, run)

    assert http.post(f"{run}/pause", json={"by": HOSTILE}).json()["paused"]
    assert "/unpause" in page(http, run) and HOSTILE not in page(http, run)
    press(http, run, "unpause")
    press(http, run, "unpause")
    assert len(http.get(f"{run}/pending").json()) == 1
    press(http, run, "pause")
    assert not http.post(f"{run}/resume").json()["paused"]

    assert problem(http.post(f"{run}/cancel", json={"by": "a\nb"}), 422)["field"] == "by"
    assert http.post(f"{run}/cancel", json={"by": "ann"}).json()["error"]["by"] == "ann"
    assert "<b>ann</b> cancelled the run" in page(http, run)
    problem(http.post(f"{run}/pause"), 409)


def test_the_viewer_shows_requests_and_tracebacks_as_text(serve):
    def speak(ctx: Context, text: str) -> str:
        raise ValueError(ctx.llm.call(text).text)

    http = serve(Agent("job", strategy=speak, system=f"system {HOSTILE}", model=ScriptedModel(f"reply {HOSTILE}")))
    run = submit(http, "job", f"prompt {HOSTILE}")
    assert "raise ValueError" in ended(http, run)["error"]["traceback"]

    pages = [page(http, f"{run}{path}") for path in ("", "/steps", "/model-calls/1")]
    assert not any("<b id=own>" in text for text in pages)
    assert "raise ValueError" in pages[0] and "raise ValueError" in pages[1] and "/model-calls/1" in pages[1]
    assert all(f"{part} &#34;&#39;{escape('><b id=own>')}" in pages[2] for part in ("system", "prompt", "reply"))
