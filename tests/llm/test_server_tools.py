"""Tools that the API runs itself, through the real SDK and the strict server."""

from dataclasses import replace

import pytest
from pydantic import BaseModel

from agentq import Agent, Message, ModelRequest, RunFailed, ToolCall
from agentq.llm.claude.wire import Exchange
from agentq.strategies import single_run
from agentq.testing import Fault, ScriptedModel, call
from tests.llm.research import CODE, SEARCH, cited, found, reply, tides, use

PRICES = {"claude-sonnet-5-6": {"input": 1000, "output": 10_000, "web_search": 500}}
LATER = "2999-01-01T00:00:00Z"


def ping() -> str:
    return "pong"


@pytest.fixture
def research(local, api):
    def start(*answers, server_tools=(SEARCH, CODE), **options):
        server = api(ScriptedModel(*answers))
        agent = Agent("a", model=replace(server.claude(), server_tools=server_tools), **options)
        client = local(agent, prices=PRICES)
        return server, lambda text="Go.": client.submit("a", text, thread="t")

    return start


def kinds(turn):
    return [block["type"] for block in turn["content"]]


def test_a_reply_with_server_tools_is_kept_billed_and_sent_back_as_it_came(research):
    server, ask = research(tides(), "Yes.")

    run = ask()

    assert list(run.text(60))[-1] == run.result() == "I will look it up.\n\nHigh tide is at 06:12."
    assert run.history()[-1].parts[1:] == tides().message.parts
    assert (run.info().usage.web_searches, run.info().cost_usd) == (1, pytest.approx(1 + 1 + 0.5))
    assert ask("Sure?").result(60) == "Yes."
    assert server.model.requests[1].messages[1].parts == run.history()[-1].parts
    assert [tool["type"] for tool in server.requests[0]["tools"]] == [SEARCH["type"], CODE["type"]]


def test_a_turn_that_pauses_in_a_search_goes_on_and_both_calls_are_billed(research):
    paused = reply("Searching.", use("s1", query="tide"), stop="pause_turn", searches=2)
    server, ask = research(paused, reply(found("s1"), cited("At 06:12."), searches=1))

    run = ask()

    assert list(run.text(60))[-1] == run.result() == "Searching.\n\nAt 06:12."
    assert kinds(server.requests[1]["messages"][-1]) == ["thinking", "text", "server_tool_use"]
    assert (run.info().model_calls, run.info().usage.web_searches) == (2, 3)


def test_a_thread_goes_on_after_a_run_that_ended_in_a_paused_search(research):
    server, ask = research(reply("Searching.", use("s1"), stop="pause_turn"), Fault(401), "Fine.")
    with pytest.raises(RunFailed):
        ask().result(60)

    assert ask("Never mind.").result(60) == "Fine."
    assert kinds(server.requests[-1]["messages"][1]) == ["thinking", "text"]


def test_a_search_stays_open_while_the_agents_own_tools_answer(research):
    server, ask = research(reply(use("s1"), call("ping"), stop="tool_use"), reply(found("s1"), "Both."), tools=[ping])

    assert ask().result(60) == "Both."
    assert kinds(server.requests[1]["messages"][1]) == ["thinking", "server_tool_use", "tool_use"]


def test_a_result_whose_call_was_trimmed_away_is_left_out():
    messages = [Message.user("Go."), reply(found("s1"), "At six.").message, Message.user("Sure?")]

    assert kinds(Exchange(ModelRequest(model="m", messages=messages)).body["messages"][1]) == ["text"]


def test_code_runs_in_the_same_container_until_that_has_expired_or_is_gone(research):
    first, old = {"id": "c1", "expires_at": LATER}, {"id": "c2", "expires_at": "2001-01-01T00:00:00Z"}
    gone = Fault(404, message="The container c1 was not found.")
    server, ask = research(reply("1", container=first), "2", gone, reply("3", container=old), "4")

    assert [ask().result(60) for _ in range(4)] == ["1", "2", "3", "4"]
    assert [request.get("container") for request in server.requests] == [None, "c1", "c1", None, None]


def test_a_call_that_the_models_code_made_goes_back_with_its_caller():
    caller = {"type": "code_execution_20250825", "tool_id": "s1"}
    first = ModelRequest(model="m", messages=[Message.user("Go.")])
    block = {"type": "tool_use", "id": "t1", "name": "ping", "input": {}, "caller": caller}

    message = Exchange(first).reading.reply({"content": [block], "stop_reason": "tool_use"}).message

    stored = Message.model_validate_json(message.model_dump_json())
    assert stored.tool_calls == [ToolCall(id="t1", name="ping")]
    assert Exchange(ModelRequest(model="m", messages=[*first.messages, stored])).body["messages"][1]["content"] == [
        block
    ]


def test_an_entry_with_no_type_adds_to_the_agents_own_tool(research):
    finder = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
    server, ask = research("Hi.", server_tools=[finder, {"name": "ping", "defer_loading": True}], tools=[ping])

    ask().result(60)

    own, search = server.requests[0]["tools"]
    assert (own["defer_loading"], "input_schema" in own, "cache_control" in search) == (True, True, True)


def test_a_typed_answer_is_what_the_model_wrote_after_its_last_search(research):
    class Tide(BaseModel):
        at: str

    server, ask = research(
        reply("Searching.", use("s1"), found("s1"), '{"at": "06:12"}'), strategy=single_run(output=Tide)
    )

    run = ask()
    run.result(60)

    assert run.export()["output"] == {"at": "06:12"}
    assert len(server.requests) == 1
    assert "tool_choice" not in server.requests[0]
