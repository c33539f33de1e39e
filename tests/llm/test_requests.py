import json

import anthropic
import httpx2
from hypothesis import given, settings
from hypothesis import strategies as st

from agentq import Message, ModelRequest, ToolCall, ToolResult, Usage
from agentq.llm.claude import adapter, wire
from agentq.llm.claude.options import Options
from agentq.llm.conversation import sequel, well_formed
from agentq.testing import api_rules
from tests.llm.files import png, unchecked_image

texts = st.sampled_from(["", " ", "words"])
call_ids = st.sampled_from(["call_0", "call_1", "call_2", "ping:0", ""])
media = st.lists(st.just(unchecked_image(png())), max_size=1)


@st.composite
def histories(draw):
    """Any order of messages: calls with no result, results with no call, blank text, replies in a row, odd ids."""
    history, ids = [], ["never_called"]
    for role in draw(st.lists(st.sampled_from(["user", "assistant", "tool"]), max_size=8)):
        if role == "user":
            history.append(Message.user(draw(texts)))
        elif role == "assistant":
            calls = draw(st.lists(st.builds(ToolCall, id=call_ids, name=st.sampled_from(["ping", "a.b"])), max_size=3))
            ids += [call.id for call in calls]
            history.append(Message.assistant(draw(texts), calls))
        else:
            results = st.builds(
                ToolResult, call_id=st.sampled_from(ids), name=texts, text=texts, media=media, is_error=st.booleans()
            )
            history.append(Message.tool(draw(st.lists(results, max_size=3))))
    return history


def body(history):
    return wire.Exchange(ModelRequest(model="m", messages=well_formed(history))).body


@settings(max_examples=200)
@given(histories())
def test_any_history_makes_a_valid_request_that_the_next_request_begins_with(history):
    request = body(history)
    following = body([*history, Message.assistant("A reply."), Message.user("More.")])

    assert list(api_rules.problems(request, set())) == []
    assert following["messages"][:-2] == request["messages"]


@settings(max_examples=100)
@given(histories(), histories())
def test_a_sequel_is_what_its_messages_add_to_any_request(history, added):
    assert sequel([Message.assistant("A reply."), *added])
    if rest := sequel(added):
        assert well_formed([*history, *added]) == [*well_formed(history), *rest]


def test_a_compatible_server_may_leave_out_the_usage():
    events = [
        {"type": "message_start", "message": {"id": "chatcmpl-1", "role": "assistant", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text"}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi."}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
    ]
    stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    http = httpx2.Client(transport=httpx2.MockTransport(lambda request: httpx2.Response(200, text=stream)))
    client = anthropic.Anthropic(api_key="dummy", base_url="http://127.0.0.1:1", http_client=http)

    class Heard(list):
        text = list.append

        def on_abandon(self, close): ...

    reply = adapter.complete(
        ModelRequest(model="m", messages=[Message.user("Hello")]), heard := Heard(), client, Options()
    )

    assert (reply.text, heard, reply.usage) == ("Hi.", ["Hi."], Usage())
