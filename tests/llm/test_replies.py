"""Replies as other servers and confused models really write them."""

import json

import anthropic
import httpx2
import pytest

from agentq import Agent, Message, ModelError, ModelRequest, ToolCall
from agentq.llm.claude import adapter
from agentq.llm.claude.options import Options
from agentq.llm.model import is_too_long
from agentq.llm.tool_input import read_arguments, unreadable_input
from agentq.testing import ScriptedModel, call


class Unmetered:
    """A stream as a released program's own model may pass one."""

    def __init__(self):
        self.heard = []

    def text(self, delta):
        self.heard.append(delta.encode())

    def on_abandon(self, close): ...


def answer(response):
    http = httpx2.Client(transport=httpx2.MockTransport(lambda request: response))
    with anthropic.Anthropic(api_key="dummy", base_url="http://127.0.0.1:1", http_client=http, max_retries=0) as client:
        return adapter.complete(
            ModelRequest(model="m", messages=[Message.user("Hello")]), Unmetered(), client, Options()
        )


def streamed(block, deltas, stop_reason):
    events = [
        {"type": "message_start", "message": {"id": "m", "role": "assistant", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}},
    ]
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return answer(httpx2.Response(200, text=text))


def called(*pieces, start=None):
    block = {"type": "tool_use", "id": "1", "name": "find", "input": start or {}}
    deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    return streamed(block, deltas, "tool_use").tool_calls[0]


def failure(status, message, kind="invalid_request_error", headers=None, **details):
    body = {"error": {"type": kind, "message": message, "details": details}}
    with pytest.raises(ModelError) as raised:
        answer(httpx2.Response(status, json=body, headers=headers))
    return raised.value


@pytest.mark.parametrize(
    "written",
    ['{"a": bare}', '{"a": "cut', "{'a': 1}", '{"a": 1}{"a": 2}', "[1]", '"words"', '{"a": NaN}', '{"a": 1e999}',
     '{"a": "\\ud800"}', '{"a": ' + "[" * 150 + "]" * 150 + "}"],
    ids=lambda written: written[:16],
)  # fmt: skip
def test_input_that_is_no_json_object_is_kept_and_explained(written):
    made = called(written)

    assert made.arguments == {"INVALID_JSON": written}
    assert "not valid JSON" in unreadable_input(made)


@pytest.mark.parametrize(
    ("pieces", "start", "arguments"),
    [
        ([], None, {}),
        (["", " "], None, {}),
        (["null"], None, {}),
        ([""], {"a": 1}, {"a": 1}),
        ([], '{"a": 1}', {"a": 1}),
        (['{"a": "\ud83d', '\ude00"}'], None, {"a": "😀"}),
    ],
    ids=range(6),
)
def test_input_is_read_in_the_forms_that_servers_send(pieces, start, arguments):
    made = called(*pieces, start=start)

    assert (made.arguments, unreadable_input(made)) == (arguments, None)


def test_half_a_character_in_a_reply_can_still_be_stored():
    deltas = [{"type": "text_delta", "text": text} for text in ("a\ud83d", "\ude00 \ud83d")]

    assert streamed({"type": "text", "text": ""}, deltas, "end_turn").text == "a😀 \N{REPLACEMENT CHARACTER}"


def test_unreadable_input_goes_back_to_the_model_and_runs_no_tool(local, api):
    def purge(older_than: int = 0) -> str:
        return "Purged."

    broken = ToolCall(name="purge", arguments=read_arguments('{"older_than": thirty}'))
    server = api(ScriptedModel(broken).on_containing("not valid JSON", "I will try again."))
    run = local(Agent("a", tools=[purge], model=server.claude())).submit("a", "Go.")

    assert run.result(60) == "I will try again."
    assert run.history()[2].tool_results[0].is_error


@pytest.mark.parametrize("id", ["call_0", "functions.ping:0", "x" * 200])
def test_a_gateways_ids_are_made_valid_and_unique_and_each_result_keeps_its_call(local, api, id):
    def echo(text: str) -> str:
        return text

    calls = [call("echo", text=text).model_copy(update={"id": id}) for text in "abc"]
    server = api(ScriptedModel(*calls, "Done."))

    assert local(Agent("a", tools=[echo], model=server.claude())).submit("a", "Go.").result(60) == "Done."
    turns = server.requests[-1]["messages"]
    assert [turn["content"][0]["content"][0]["text"] for turn in turns[2::2]] == ["a", "b", "c"]
    assert turns[:5] == server.requests[-2]["messages"]


def test_a_tool_name_that_the_model_made_up_can_be_sent_back(local, api):
    server = api(ScriptedModel(call("functions.find me")).on_containing("no tool named", "Sorry."))

    assert local(Agent("a", model=server.claude())).submit("a", "Go.").result(60) == "Sorry."


@pytest.mark.parametrize(
    ("status", "kind", "message", "too_long"),
    [
        (400, "invalid_request_error", "prompt is too long: 210000 tokens > 200000 maximum", True),
        (400, "invalid_request_error", "input length and `max_tokens` exceed context limit: 1 + 2 > 2", True),
        (400, "exceed_context_size_error", "Try increasing it.", True),
        (413, "request_too_large", "Too many bytes.", True),
        (400, "invalid_request_error", "max_tokens: 999999 > 64000", False),
        (429, "rate_limit_error", "This would exceed your long context rate limit.", False),
    ],
)
def test_a_request_that_does_not_fit_is_known_in_each_servers_words(status, kind, message, too_long):
    assert is_too_long(failure(status, message, kind)) is too_long


@pytest.mark.parametrize(
    ("status", "message"), [(402, "Payment required."), (400, "You have reached your specified API usage limits.")]
)
def test_every_form_of_a_spend_cap_is_told_as_one(status, message):
    assert failure(status, message).code == "model_spend_limit"


def test_a_403_with_a_cause_of_its_own_does_not_blame_the_key_and_gives_the_request_id():
    error = failure(403, "Not from here.", headers={"request-id": "req_1"}, error_code="ip_not_in_allowed_range")

    assert [word in error.message for word in ("ip_not_in_allowed_range", "req_1", "API_KEY")] == [True, True, False]


def test_the_wait_in_milliseconds_comes_before_the_one_in_seconds():
    assert failure(429, "Slow down.", headers={"retry-after-ms": "1500", "retry-after": "2"}).retry_after == 1.5
