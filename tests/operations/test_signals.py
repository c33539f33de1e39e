"""The traces and logs of two workers: one on threads with plain logs, and one on prefork with JSON logs."""

import json
import re
from collections import Counter
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from celery import Celery

from agentq.core import telemetry
from agentq.local import processes
from agentq.store import figures
from agentq.testing import MessagesServer, ScriptedModel, call
from tests.operations.collector import collecting
from tests.support.fleet import Fleet
from tests.support.waiting import until

SPAN = "00f067aa0ba902b7"
CONTINUED, UNSAMPLED, FROM_CELERY = (f"{number:032x}" for number in (0xA1, 0xA2, 0xA3))


def headers(trace, flags="01"):
    return {"traceparent": f"00-{trace}-{SPAN}-{flags}"}


@pytest.fixture(scope="module")
def scene(redis_url, tmp_path_factory):
    with ExitStack() as stack:
        endpoint, spans = stack.enter_context(collecting())
        model = stack.enter_context(MessagesServer(ScriptedModel(call("support", input="delegated"), "Done.")))
        fleet = stack.enter_context(Fleet(redis_url, tmp_path_factory.mktemp("signals"), lease_seconds=30))
        # With this delay, only what a worker sends as it stops can arrive.
        fleet.environment |= {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_BSP_SCHEDULE_DELAY": "900000"}
        prefork = {"AGENTQ_LOG_JSON": "1", "OTEL_SERVICE_NAME": "forked"}
        forked = fleet.launch("tests.operations.desk", "-c", "1", "-P", "processes", environment=prefork)
        (threaded,) = fleet.start("tests.operations.office", "-c", "1", environment=model.environment)
        client, runs = fleet.client, {}

        with telemetry.continuing(headers(CONTINUED)):
            runs["continued"] = client.submit("support", "gate-private-1 gate-private-2", thread="chat-7")
        until(lambda: len(fleet.ledger.entries()) == 2, "each worker holding a call")
        fleet.ledger.open("gate-private-1")
        fleet.ledger.open("gate-private-2")
        runs["continued"].result(90)

        for number in (3, 4):
            runs[f"errors {number}"] = client.submit("support", f"private-{number} bad-private-{number}")
        with telemetry.continuing(headers(UNSAMPLED, "00")):
            runs["unsampled"] = client.submit("support", "quiet")
        runs["failed"] = client.submit("support", "crash private-5")
        runs["manager"] = client.submit("manager", "Delegate private-6.")
        with closing(Celery(broker=redis_url, set_as_current=False)) as sender:
            kwargs = {"agent": "support", "input": "sent"}
            sent = sender.send_task("agentq.run", kwargs=kwargs, queue=fleet.namespace, headers=headers(FROM_CELERY))
        runs["cancelled"] = client.submit("support", "gate-never")
        until(lambda: fleet.ledger.count("search gate-never"), "the run being under way")
        runs["cancelled"].cancel()
        fleet.ledger.open("gate-never")
        until(lambda: len(client.runs().runs) == 9 and not figures.load(fleet.store).backlog, "all work ending")

        processes.stop_all([worker.process for worker in fleet.workers], 90)
        yield SimpleNamespace(
            spans=spans,
            runs=runs,
            sent=sent,
            plain=threaded.log.read_text(),
            # Celery prints a few lines of its own, outside logging.
            lines=[line for line in forked.log.read_text().splitlines() if line.startswith("{")],
        )


def trace_of(scene, run):
    (trace,) = {span.trace for span in scene.spans if span.attributes.get("agentq.run.id") == run.id}
    return [span for span in scene.spans if span.trace == trace]


def tree(spans):
    """How often each name hangs under each other. A parent that was not sent shows as its id."""
    names = {span.id: span.name for span in spans}
    return Counter((names.get(span.parent, span.parent), span.name) for span in spans)


def named(spans, name):
    return [span for span in spans if span.name == name]


def test_a_run_is_one_trace_across_both_pools_and_continues_the_submitters(scene):
    spans = trace_of(scene, scene.runs["continued"])

    assert spans[0].trace == CONTINUED
    assert tree(spans) == {
        (SPAN, "invoke_agent support"): 1,
        ("invoke_agent support", "support.dispatch"): 3,
        ("invoke_agent support", "support.triage"): 1,
        ("support.triage", "chat scripted"): 1,
        ("invoke_agent support", "support.look_up"): 2,
        ("invoke_agent support", "execute_tool search"): 2,
    }
    assert {span.resource["service.name"] for span in named(spans, "execute_tool search")} == {"agentq", "forked"}


def test_a_celery_message_hands_on_its_trace(scene):
    assert trace_of(scene, scene.sent)[0].trace == FROM_CELERY


def test_a_run_whose_submitter_has_no_trace_gets_one_of_its_own(scene):
    traces = [trace_of(scene, scene.runs[name]) for name in ("errors 3", "errors 4", "failed", "cancelled")]

    assert len({spans[0].trace for spans in traces}) == 4
    for spans in traces:
        ids = {span.id for span in spans}
        assert [(span.name, span.parent) for span in spans if span.parent not in ids] == [("invoke_agent support", "")]


def test_what_the_submitter_did_not_sample_is_not_sent(scene):
    run = scene.runs["unsampled"]

    assert run.status() == "succeeded"
    assert [span for span in scene.spans if span.trace == UNSAMPLED or run.id in span.text] == []


def test_a_child_run_hangs_under_the_call_that_started_it_and_each_model_call_is_one_span(scene):
    spans = trace_of(scene, scene.runs["manager"])
    calls = [span for span in spans if span.attributes.get("gen_ai.operation.name") == "chat"]

    assert tree(spans)["execute_tool support", "invoke_agent support"] == 1
    assert len(calls) == scene.runs["manager"].info().model_calls == 3
    assert [span.attributes.get("gen_ai.provider.name") for span in calls].count("anthropic") == 2


def test_agent_model_and_tool_spans_carry_the_genai_attributes(scene):
    run = scene.runs["continued"]
    spans, usage = trace_of(scene, run), run.info().usage
    agent, chat, tool = (
        named(spans, name)[0] for name in ("invoke_agent support", "chat scripted", "execute_tool search")
    )
    tokens = {"gen_ai.usage.input_tokens": usage.input_tokens, "gen_ai.usage.output_tokens": usage.output_tokens}

    for span, wanted in (
        (agent, {"gen_ai.agent.name": "support", "gen_ai.conversation.id": "chat-7"} | tokens),
        (chat, {"gen_ai.request.model": "scripted", "gen_ai.response.finish_reasons": ["end_turn"]} | tokens),
        (tool, {"gen_ai.tool.name": "search", "gen_ai.tool.type": "function"}),
    ):
        assert {name: span.attributes.get(name) for name in wanted} == wanted
        assert span.attributes["gen_ai.operation.name"] == span.name.split()[0]
    assert agent.began < chat.began < tool.began < agent.ended


def test_each_model_call_names_its_provider_and_conversation_and_only_it_has_the_cached_tokens(scene):
    (chat,) = named(trace_of(scene, scene.runs["continued"]), "chat scripted")
    cached = {f"gen_ai.usage.cache_{kind}.input_tokens" for kind in ("read", "write", "creation")}

    assert chat.attributes["gen_ai.conversation.id"] == "chat-7"
    assert cached | {"gen_ai.provider.name"} <= chat.attributes.keys()
    for span in named(scene.spans, "invoke_agent manager") + named(scene.spans, "invoke_agent support"):
        assert not (cached | {"gen_ai.provider.name"}) & span.attributes.keys()


def test_failures_are_errors_but_suspensions_and_cancellations_are_not(scene):
    def errors(name):
        return {span.name: span.attributes["error.type"] for span in trace_of(scene, scene.runs[name]) if span.failed}

    outcomes = {span.attributes.get("agentq.outcome") for span in trace_of(scene, scene.runs["continued"])}
    assert "suspended for 2 tool step(s)" in outcomes
    assert errors("continued") == errors("manager") == errors("cancelled") == {}
    assert errors("errors 3") == {"execute_tool search": "tool_error"}
    assert errors("failed") == {"support.triage": "node_error", "invoke_agent support": "node_failed"}


def test_no_span_holds_a_prompt_an_argument_or_an_errors_text(scene):
    assert scene.spans
    assert [span.name for span in scene.spans if "private" in span.text] == []


def test_json_logs_carry_the_run_the_step_and_the_trace(scene):
    run = scene.runs["continued"]

    (line,) = (line for line in map(json.loads, scene.lines) if line.get("run") == run.id)

    (span,) = (span for span in scene.spans if span.id == line["span_id"])
    assert (line["level"], line["logger"], line["message"]) == ("warning", "desk", "Searching.")
    assert (line["trace_id"], line["step"]) == (CONTINUED, span.attributes["agentq.step.id"])


def test_plain_logs_carry_the_run_and_the_step(scene):
    assert re.search(rf"WARNING.*\[run {scene.runs['continued'].id} step 2\.\S+\] Searching\.", scene.plain)


def test_a_workers_tracebacks_are_logged_without_the_key(scene):
    logged = scene.plain + "\n".join(scene.lines)

    assert logged.count("with the key ***") == 2
    assert "not-a-real-key" not in logged
