"""The real SDK, over HTTP, against the strict loopback server."""

import pytest

from agentq import Agent, Claude, Context, Message, Reply, RunFailed, Usage, tool
from agentq.llm.messages import ProviderBlock, Text
from agentq.testing import Fault, ScriptedModel, call
from tests.support.waiting import events_of, until


@pytest.fixture
def start(local, api):
    def start(*answers, settings=None, **options):
        server = api(ScriptedModel(*answers))
        agent = Agent("a", model=server.claude(), **options)
        return server, local(agent, **settings or {}).submit("a", "Hello")

    return start


def stopped(reason, text="Half an ans", calls=()):
    return Reply(message=Message.assistant(text, calls), stop_reason=reason)


def kinds(request, role):
    return [block["type"] for turn in request["messages"] if turn["role"] == role for block in turn["content"]]


def ping() -> str:
    return "pong"


def test_requests_stream_and_ask_for_prompt_caching(start):
    server, run = start("Hi.", system="Be brief.", effort="low")

    assert run.result(60) == "Hi."
    assert server.requests == [
        {
            "model": "claude-sonnet-5-6",
            "max_tokens": 16000,
            "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
            "output_config": {"effort": "low"},
            "messages": [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}],
            "cache_control": {"type": "ephemeral"},
            "stream": True,
        }
    ]


def test_a_runs_input_tokens_include_those_read_from_and_written_to_the_cache(start):
    first = Usage(input_tokens=130, output_tokens=7, cache_write_tokens=100)
    second = Usage(input_tokens=150, output_tokens=3, cache_read_tokens=100)
    calling = Reply(message=Message.assistant("", [call("ping")]), stop_reason="tool_use", usage=first)
    _, run = start(calling, Reply(message=Message.assistant("Hi."), usage=second), tools=[ping])

    run.result(60)

    assert run.info().usage == Usage(input_tokens=280, output_tokens=10, cache_read_tokens=100, cache_write_tokens=100)


def test_thinking_goes_back_until_what_came_before_it_changes(start):
    def chat(ctx: Context, text: str) -> str:
        ctx.llm.call(text)
        ctx.llm.call("Again")
        ctx.llm.system = "Another system prompt."
        ctx.llm.call("Once more")
        return ctx.llm.call("Last").text

    server, run = start("1", "2", "3", "4", strategy=chat)

    assert run.result(60) == "4"
    assert [kinds(request, "assistant") for request in server.requests] == [
        [],
        ["thinking", "text"],
        ["text", "text"],
        ["text", "text", "thinking", "text"],
    ]


@pytest.mark.parametrize("reason", ["pause_turn", "compaction"])
def test_a_paused_turn_is_sent_back_unchanged_and_continued(start, reason):
    unknown = {"type": "future_block", "payload": {"a": [1]}}
    paused = Message(role="assistant", parts=[Text(text="So far. "), ProviderBlock(block=unknown)])
    server, run = start(Reply(message=paused, stop_reason=reason), "The rest.")

    assert run.result(60) == "So far. The rest."
    last = server.requests[1]["messages"][-1]
    assert (last["role"], last["content"][-1]) == ("assistant", unknown)


@pytest.mark.parametrize(
    ("reason", "code", "told"),
    [
        ("max_tokens", "model_truncated", "max_tokens=16000"),
        ("model_context_window_exceeded", "model_truncated", "Compress"),
        ("refusal", "model_refused", "refused"),
        ("something_new", "model_error", "something_new"),
    ],
)
def test_a_reply_that_is_not_whole_fails_the_run_runs_no_call_and_is_still_billed(start, reason, code, told):
    _, run = start(stopped(reason, calls=[call("ping")]), tools=[ping])

    with pytest.raises(RunFailed, match=told) as failure:
        run.result(60)

    assert failure.value.code == code
    assert (events_of(run, "tool_started"), run.info().model_calls) == ([], 1)


@pytest.mark.parametrize("reason", ["end_turn", "stop_sequence"])
def test_calls_run_only_when_the_model_stopped_for_them(start, reason):
    _, run = start(stopped(reason, "Done.", [call("ping")]), tools=[ping])

    assert run.result(60) == "Done."
    assert events_of(run, "tool_started") == []


@pytest.mark.parametrize(
    "first",
    [
        *(Fault(status, retry_after=0) for status in (408, 409, 429, 500, 503, 529)),
        Fault(400, retry_after=0, headers={"x-should-retry": "true"}),
        *(Fault(kind=kind, text="Half an ans") for kind in ("error_event", "early_end", "disconnect")),
        Fault(kind="html"),
        Fault(kind="bad_json"),
        stopped("schema_enforcement_failed"),
    ],
    ids=lambda first: f"{first.kind}-{first.status}" if isinstance(first, Fault) else first.stop_reason,
)
def test_a_transient_failure_is_tried_again_and_its_text_is_discarded(start, first):
    server, run = start(first, "Whole.")

    assert list(run.text(60))[-1] == run.result() == "Whole."
    assert (len(server.requests), len(events_of(run, "step_retried"))) == (2, 1)
    assert [message.text for message in run.history()] == ["Hello", "Whole."]


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (Fault(400, message="The reason."), "model_rejected"),
        (Fault(401, message="The reason."), "model_auth"),
        (Fault(404, message="The reason."), "model_rejected"),
        (Fault(400, "error_event", message="The reason."), "model_rejected"),
        (Fault(500, headers={"x-should-retry": "false"}, message="The reason."), "model_rejected"),
        (Fault(429, error_code="enforced_spend_limit_reached", message="The reason."), "model_spend_limit"),
        (Fault(429, error_code="contract_spend_limit_reached", message="The reason."), "model_spend_limit"),
    ],
)
def test_a_permanent_failure_ends_the_run_at_once_and_a_retry_calls_again(start, fault, code):
    server, run = start(fault, "Mended.")

    with pytest.raises(RunFailed, match="The reason") as failure:
        run.result(60)
    assert (failure.value.code, len(server.requests)) == (code, 1)

    run.retry()
    assert run.result(60) == "Mended."


def test_a_model_that_stays_away_fails_the_run_after_its_retries(start):
    server, run = start(*[Fault(529, retry_after=0)] * 3, settings={"model_retries": 2})

    with pytest.raises(RunFailed, match="overloaded_error") as failure:
        run.result(60)

    assert (failure.value.code, len(server.requests)) == ("model_unavailable", 3)


def test_a_model_that_hangs_is_hung_up_on_and_called_again(start):
    server, run = start(Fault(kind="hang", text="Half"), "Whole.", settings={"model_timeout_seconds": 3})

    assert run.result(60) == "Whole."
    until(lambda: server.open_streams == 0)


def test_a_missing_key_is_named(local, monkeypatch, tmp_path):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("HOME", str(tmp_path))
    run = local(Agent("a", model=Claude(base_url="http://127.0.0.1:1"))).submit("a", "Hello")

    with pytest.raises(RunFailed, match="Set ANTHROPIC_API_KEY"):
        run.result(60)


def test_an_empty_key_is_named_and_the_workers_own_is_not_used(local, api):
    server = api(ScriptedModel("Hi."))
    run = local(Agent("a", model=Claude(api_key="", base_url=server.url))).submit("a", "Hello")

    with pytest.raises(RunFailed, match="given an empty api_key"):
        run.result(60)
    assert server.requests == []


def test_a_schema_that_the_api_cannot_enforce_is_asked_for_in_words(start):
    @tool(strict=True)
    def tally(counts: dict[str, int]) -> int:
        return sum(counts.values())

    def count(ctx: Context, text: str) -> dict[str, int]:
        return ctx.llm.call(text, output=dict[str, int])

    server, run = start({"a": 1}, strategy=count, tools=[tally])

    assert run.result(60) == {"a": 1}
    (request,) = server.requests
    assert "output_config" not in request
    assert "additionalProperties" in request["system"][0]["text"]
    assert request["tools"][0]["input_schema"]["properties"]["counts"]["additionalProperties"] == {"type": "integer"}
