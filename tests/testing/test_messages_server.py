"""The loopback server refuses what the API refuses. If it did not, passing through it would prove nothing."""

import anthropic
import pytest

from agentq.testing import MessagesServer, ScriptedModel

TOOL = {"name": "ping", "input_schema": {"type": "object"}}
USE = {"type": "tool_use", "id": "toolu_1", "name": "ping", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "pong"}
TEXT = {"type": "text", "text": "Hello"}


@pytest.fixture(scope="module")
def send():
    with (
        MessagesServer(ScriptedModel(default="Hi.")) as server,
        anthropic.Anthropic(api_key="dummy", base_url=server.url, max_retries=0) as client,
    ):

        def send(*turns, model="scripted", **fields):
            messages = [{"role": ("user", "assistant")[n % 2], "content": turn} for n, turn in enumerate(turns)]
            return client.messages.create(model=model, max_tokens=10, messages=messages, extra_body=fields)

        yield send


@pytest.mark.parametrize(
    ("turns", "fields", "reason"),
    [
        ([[TEXT], [USE], [TEXT]], {}, "need exactly their tool_result"),
        ([[RESULT]], {}, "need exactly their tool_result"),
        ([[TEXT], [USE], [TEXT, RESULT]], {}, "must come before"),
        ([[TEXT], [TEXT]], {}, "prefill"),
        ([[{"type": "text", "text": " "}]], {}, "non-empty"),
        ([[TEXT]], {"tools": [TOOL], "tool_choice": {"type": "any"}}, "forced tool"),
        ([[TEXT]], {"tools": [TOOL | {"name": "a.b"}]}, "does not match"),
        ([[TEXT]], {"temperature": 0}, "temperature"),
    ],
)
def test_a_request_that_breaks_a_rule_is_refused(send, turns, fields, reason):
    with pytest.raises(anthropic.BadRequestError, match=reason):
        send(*turns, **fields)


@pytest.mark.parametrize("change", [{"system": "New."}, {"tools": [TOOL]}, {"model": "other"}, {"first": "Edited"}])
def test_a_thinking_block_is_valid_only_under_the_prefix_that_it_was_made_for(send, change):
    reply = send([TEXT]).to_dict()["content"]
    assert send([TEXT], reply, [TEXT]).stop_reason == "end_turn"

    first = TEXT | {"text": change.pop("first", TEXT["text"])}
    with pytest.raises(anthropic.BadRequestError, match="signature"):
        send([first], reply, [TEXT], **change)
