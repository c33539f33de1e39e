"""What holds for `Claude` and for `ChatModel` alike, through each real SDK, against loopback stand-ins."""

import base64
import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from pydantic import BaseModel, TypeAdapter

from agentq import (
    Agent,
    Budget,
    Document,
    Fallback,
    Image,
    Message,
    ModelError,
    ModelRequest,
    Reply,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
    tool,
)  # fmt: skip
from agentq.testing import Fault, ScriptedModel, call, local_client
from tests.llm import files
from tests.strategies import every_kind
from tests.strategies.test_killed_worker import EXPECTED, answer
from tests.support.ledger import ledger
from tests.support.runs import failure_of, last_results, waits_for
from tests.support.waiting import PATIENCE, events_of, until

ADAPTERS = ["claude", "openai-chat", "openai", "google", "bedrock"]
# For claims that depend on the adapter, and not on the API behind it.
each_adapter = pytest.mark.parametrize("provider", ["claude", "openai-chat"])


@pytest.fixture(params=ADAPTERS)
def provider(request):
    return request.param


class Place(BaseModel):
    city: str
    people: int


def stock(sku: str) -> str:
    """Counts the units of a product."""
    return f"7 of {sku}"


@pytest.fixture
def start(provider, serve, local):
    def start(*answers, input="Go.", settings=None, **options):
        start.script = ScriptedModel(*answers)
        start.server, start.model = serve(provider, start.script)
        start.client = local(Agent("a", model=start.model, **options), **settings or {})
        return start.client.submit("a", input)

    return start


@pytest.fixture
def complete(provider, serve):
    """Makes one call with no engine around it."""

    def complete(answer, *messages, **fields):
        complete.script = ScriptedModel(answer)
        complete.server, model = serve(provider, complete.script)
        request = ModelRequest(model=model.name, messages=messages or [Message.user("Go.")], **fields)
        return model.complete(request, SimpleNamespace(text=lambda delta: None, on_abandon=lambda close: None))

    return complete


def has_bytes(request, data):
    return any(encode(data).decode() in json.dumps(request) for encode in (base64.b64encode, base64.urlsafe_b64encode))


def test_text_and_thinking_stream_and_the_reply_names_its_model(start):
    text = 'A reply of several pieces, with "quotes", größe and 日本語 in it.'
    run = start(text, system="Be brief.", max_tokens=4321)

    assert run.result(PATIENCE) == text
    assert "".join(event.text for event in events_of(run, "text_delta")) == text
    assert "".join(event.text for event in events_of(run, "reasoning_delta")) == "The script decides."
    (request,), (finished,), model = start.script.requests, events_of(run, "model_finished"), start.model
    assert (request.model, request.system, request.max_tokens) == (model.name, "Be brief.", 4321)
    assert (finished.provider, finished.model) == (model.provider, model.name)


def test_parallel_calls_run_and_the_thinking_before_them_goes_back(start):
    run = start([call("stock", sku="A1"), call("stock", sku="B2")], last_results, tools=[stock])

    assert run.result(PATIENCE) == "7 of A1 | 7 of B2"
    assert start.script.requests[0].tools[0].description == "Counts the units of a product."
    assert "The script decides." in json.dumps(start.server.requests[1])


@pytest.mark.parametrize("output", [Place, list[int] | None], ids=["object", "union"])
def test_an_output_is_asked_for_by_its_schema(complete, output):
    complete("{}", output_schema=TypeAdapter(output).json_schema())

    (request,) = complete.script.requests
    assert "integer" in json.dumps(request.output_schema or request.system)
    assert request.output_schema or output is not Place


@each_adapter
@pytest.mark.parametrize(("output", "value"), [(Place, {"city": "Oslo", "people": 7}), (list[int] | None, [1, 2])])
def test_a_wrong_output_is_repaired(start, output, value):
    assert start('{"city": 3}', json.dumps(value), output=output).result(PATIENCE) == value


@each_adapter
def test_an_output_comes_after_tool_calls(start):
    run = start(call("stock", sku="A1"), {"city": "Oslo", "people": 7}, output=Place, tools=[stock])

    assert run.result(PATIENCE) == {"city": "Oslo", "people": 7}


def test_images_and_documents_are_sent_from_a_prompt_and_from_a_tool(start):
    asked, drawn = files.png(2, 3), files.png(5, 7)

    def draw() -> Image:
        return Image.from_bytes(drawn, "image/png")

    documents = [Document.from_bytes(files.PDF, "application/pdf"), Document.from_bytes(b"Rent: 900", "text/plain")]
    run = start(call("draw"), "Seen.", input=["Look.", Image.from_bytes(asked, "image/png"), *documents], tools=[draw])

    assert run.result(PATIENCE) == "Seen."
    assert all(has_bytes(start.server.requests[1], data) for data in (asked, drawn, files.PDF))
    assert "Rent: 900" in json.dumps(start.server.requests[1])


@each_adapter
def test_an_image_that_a_tool_gave_and_the_provider_refuses_is_left_out(start):
    def draw() -> Image:
        return Image.from_bytes(files.png(), "image/png")

    run = start(call("draw"), Fault(400, message="Could not process image"), last_results, tools=[draw])

    assert "Something is left out here" in run.result(PATIENCE)


def test_usage_is_read_with_its_cached_tokens_among_the_input(complete):
    used = Usage(input_tokens=1000, output_tokens=100, cache_read_tokens=400)

    assert complete(Reply(message=Message.assistant("Hi."), usage=used)).usage.model_dump() == used.model_dump()


@each_adapter
def test_usage_is_priced_and_a_spent_budget_holds_the_run_until_a_top_up(provider, serve, local):
    used = Usage(input_tokens=1000, output_tokens=100, cache_read_tokens=400)
    calling = Reply(message=Message.assistant("", [call("stock", sku="A1")]), stop_reason="tool_use", usage=used)
    _, model = serve(provider, ScriptedModel(calling, "Done."))
    prices = {model.name: {"input": 10, "output": 50, "cache_read": 1}}
    run = local(Agent("a", model=model, tools=[stock], budget=Budget(usd=0.01)), prices=prices).submit("a", "Go.")
    waits_for(run, "budget")

    assert (run.info().usage, run.info().cost_usd) == (used, pytest.approx(0.0114))
    run.top_up(Budget(usd=1))
    assert run.result(PATIENCE) == "Done."


@each_adapter
def test_a_rate_limit_holds_the_next_call(provider, serve, local):
    server, model = serve(provider, ScriptedModel(default="Yes."))
    client = local(Agent("a", model=model), rate_limits={model.name: {"requests_per_minute": 1}})
    client.submit("a", "Go.").result(PATIENCE)

    waits_for(client.submit("a", "Go."), "rate limit")
    assert len(server.requests) == 1


def test_a_429_tells_its_wait_and_the_sdk_does_not_sleep_it_out(complete):
    with pytest.raises(ModelError) as raised:
        complete(Fault(429, retry_after=3600))

    assert (raised.value.retry_after, len(complete.server.requests)) == (3600, 1)


@each_adapter
def test_a_429_is_one_request_and_its_wait_holds_no_worker(start):
    run = start(Fault(429, retry_after=3600))
    waits_for(run, "429")

    assert (len(start.server.requests), run.info().running) == (1, [])
    assert events_of(run, "step_retried")[0].delay == 3600


def test_a_reply_that_breaks_off_is_taken_back_charged_and_asked_for_again(start):
    run = start(
        Fault(503, kind="early_end", text="Half of " * 10),
        Reply(message=Message.assistant("Whole."), usage=Usage(input_tokens=1, output_tokens=1)),
    )

    assert run.result(PATIENCE) == "Whole."
    assert len(events_of(run, "text_discarded")) == 1
    assert run.info().usage.output_tokens > 20


def test_a_cancel_closes_the_stream(start):
    run = start(Fault(kind="hang", text="Half"))
    until(lambda: events_of(run, "text_delta"))

    run.cancel()

    until(lambda: not start.server.open_streams, "the stream being closed")


def ended_by(reason):
    usage = Usage(input_tokens=1, output_tokens=16_000)
    return Reply(message=Message.assistant("Half"), stop_reason=reason, usage=usage)


@pytest.mark.parametrize("reason", ["max_tokens", "refusal"])
def test_a_reply_that_is_cut_or_refused_says_so(complete, reason):
    assert complete(ended_by(reason)).stop_reason == reason


@each_adapter
@pytest.mark.parametrize(("reason", "code"), [("max_tokens", "model_truncated"), ("refusal", "model_refused")])
def test_a_reply_that_is_cut_or_refused_is_no_answer(start, reason, code):
    assert failure_of(start(ended_by(reason))).code == code


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        *((Fault(status), None) for status in (408, 429, 500, 503)),
        *((Fault(503, kind, "Half"), None) for kind in ("error_event", "disconnect", "html", "bad_json")),
        (Fault(400), "model_rejected"),
        (Fault(401), "model_auth"),
        (Fault(402), "model_spend_limit"),
        (Fault(404), "model_rejected"),
    ],
    ids=lambda value: f"{value.status}-{value.kind}" if isinstance(value, Fault) else value,
)
def test_a_failure_is_classed_after_one_request(complete, fault, code):
    with pytest.raises(ModelError) as raised:
        complete(fault)

    assert (raised.value.transient, len(complete.server.requests)) == (code is None, 1)
    assert raised.value.code == (code or "model_error")
    assert fault.kind != "status" or fault.message in raised.value.message


def test_odd_schemas_ids_and_names_are_sent_in_forms_that_providers_take(complete):
    either = {"anyOf": [{"properties": {"größe": {"type": "integer"}}}, {"properties": {"id": {"type": "string"}}}]}
    turn = [
        Message.assistant("", [ToolCall(id="functions.find:0" * 4, name="made up!")]),
        Message.tool([ToolResult(call_id="functions.find:0" * 4, name="made up!", text="", is_error=True)]),
    ]

    def by_alias(request):
        return call("find", **{next(iter(request.tools[0].schema["properties"])): 3})

    reply = complete(by_alias, Message.user("Go."), *turn, *turn, tools=[ToolSpec("find", "Finds.", either)])

    assert (reply.stop_reason, reply.tool_calls[0].arguments) == ("tool_use", {"größe": 3})


def test_a_history_with_calls_can_go_on_without_tools(complete):
    called = complete(call("stock", sku="A1"), tools=[ToolSpec("stock", "Counts.", {"type": "object"})]).message
    result = ToolResult(call_id=called.tool_calls[0].id, name="stock", text="7 of A1")

    assert (
        complete("Done.", Message.user("Go."), called, Message.tool([result]), Message.user("Sum up.")).text == "Done."
    )
    assert "7 of A1" in json.dumps(complete.server.requests[0])


def test_every_kind_of_strategy_gives_the_result_that_it_does_with_claude(serve, tmp_path, monkeypatch):
    """`EXPECTED` is what test_killed_worker.py holds Claude to."""
    monkeypatch.setenv("TEST_LEDGER", str(tmp_path))
    ledger.open("gate")
    _, model = serve("openai-chat", ScriptedModel(default=lambda request: answer(without_schema(request), ledger)))

    def without_schema(request):
        return replace(request, system=request.system.split()[0])

    with local_client(*every_kind.AGENTS, model=model) as client:
        runs = {kind: client.submit(kind, ["a", "slow", "b"] if kind == "map" else "Go.") for kind in EXPECTED}
        assert {kind: run.result(PATIENCE) for kind, run in runs.items()} == EXPECTED


@pytest.mark.parametrize("provider", ["claude", "openai", "google"])
def test_a_run_goes_to_each_other_provider_midway_and_comes_back(provider, serve, local):
    """The stand-ins refuse another provider's thinking, and a call that has lost its own."""
    others = [other for other in ADAPTERS if other != provider]
    calls = [call("stock", sku=name) for name in (provider, *others)]
    down = Fault(503, retry_after=0)
    own, first = serve(provider, ScriptedModel(calls[0], *[down] * len(others), "Back."))
    rest = [serve(other, ScriptedModel(calls[1 + at], default=down)) for at, other in enumerate(others)]
    models = [first, *(model for _, model in rest)]
    run = local(Agent("a", model=Fallback(*models), tools=[tool(stock)])).submit("a", "Go.")

    assert run.result(PATIENCE) == "Back."
    assert [event.model for event in events_of(run, "model_finished")] == [model.name for model in (*models, first)]
    assert json.dumps(own.requests[-1]).count("The script decides.") == 1
    assert all(f"7 of {name}" in json.dumps(own.requests[-1]) for name in ADAPTERS)
