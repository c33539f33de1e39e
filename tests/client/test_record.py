"""`run.steps()`, `run.model_calls()` and tracebacks."""

import asyncio
import json
import threading
from dataclasses import replace

import pytest
from pydantic import BaseModel, SecretStr

from agentq import Agent, AsyncClient, Context, Graph, Hooks, Image, Message, ModelError, Reply, Usage, tool
from agentq.nodes import WholeHistory
from agentq.testing import ScriptedModel, call, next_pending
from tests.support.runs import failure_of
from tests.support.waiting import PATIENCE, until

SECRET = "tok-0123456789-abcdefghij-0123456789-abcdefghij-0123456789"


class Total(BaseModel):
    cents: int


@tool
def read(page: int) -> str:
    """Gives a page."""
    return f"page {page} ".ljust(2048, "x")


def reader(turns, **options):
    """Its replies and results have 2 KB each."""
    answers = [[f"reply {turn} ".ljust(2048, "y"), call(read, page=turn)] for turn in range(turns)]
    model = ScriptedModel(*answers, "Done.")
    return model, Agent("agent", model=model, tools=[read], system="Read it all. " * 30, **options)


def stored_bytes(client, run):
    redis = client._core.store.redis
    return sum(redis.memory_usage(key, samples=0) for key in redis.scan_iter(f"*{run.id}*", count=5000))


def transcript_bytes(run):
    return sum(len(getattr(part, "text", "")) for message in run.history() for part in message.parts)


class Redact(Hooks):
    def before_model(self, ctx, request):
        opening = Message.user("[redacted]")
        return replace(request, messages=[opening, *request.messages[1:], Message.user("Be brief.")], effort="low")


class Window(Hooks):
    def before_model(self, ctx, request):
        return replace(request, messages=[request.messages[0], *request.messages[1:][-4:]])


@pytest.mark.parametrize("hooks", [(), Window(), Redact()])
def test_every_request_is_rebuilt_as_it_was_sent_from_little_more_than_the_transcript(local, hooks):
    model, agent = reader(20, hooks=hooks)
    run = (client := local(agent)).submit("agent", "Read.")
    run.result(PATIENCE)

    calls = run.model_calls()

    assert [call.request for call in calls] == model.requests and len(calls) == 21
    assert sum(call.usage.input_tokens for call in calls) == run.info().usage.input_tokens
    assert calls[-1].reply.text == "Done."
    assert stored_bytes(client, run) < 2.5 * transcript_bytes(run)


def test_requests_on_the_side_in_branches_and_after_compression_are_rebuilt_too(local):
    graph, side = Graph("job", input=str, output=str), Graph("side", input=str, output=str)

    @side.node
    def look(ctx: Context, text: str) -> str:
        return ctx.llm.call([text, Image.from_bytes(b"picture", "image/png")]).text

    @graph.node(branches=[side])
    def work(ctx: Context, text: str) -> str:
        ctx.llm.call(text)
        with ctx.llm.read_session() as draft:
            draft.system = "Another prompt."
            draft.call("On the side.")
            draft.call("And more.")
        ctx.branch([(side, "In a branch.")])
        WholeHistory().apply(ctx)
        return ctx.llm.call("Go on.").text

    side.start.to(look).to(side.finish)
    graph.start.to(work).to(graph.finish)
    model = ScriptedModel(default="Yes.")
    client = local(Agent("agent", strategy=graph, model=model))

    first, second = (client.submit("agent", text, thread="t") for text in ("One.", "Two."))
    second.result(PATIENCE)

    assert [call.request for run in (first, second) for call in run.model_calls()] == model.requests
    assert len(model.requests) == 12


def test_failed_calls_and_rejected_replies_are_on_record_with_what_they_cost(local):
    cut = Reply(message=Message.assistant("Half a"), stop_reason="max_tokens", usage=Usage(output_tokens=16_000))
    busy = ModelError("Overloaded.", transient=True, retry_after=0)
    model = ScriptedModel(busy, "not JSON", cut)

    def work(ctx: Context, text: str) -> int:
        return ctx.llm.call(text, output=Total).cents

    agent = Agent("agent", model=model, strategy=work)
    failure_of(run := local(agent, prices={"scripted": {"input": 1, "output": 2}}).submit("agent", "Sum."))

    calls = run.model_calls()

    assert [(call.attempt, call.reply and call.reply.text, call.error and call.error.code) for call in calls] == [
        (1, None, "model_unavailable"),
        (2, "not JSON", None),
        (2, "Half a", "model_truncated"),
    ]
    assert [call.request for call in calls] == model.requests
    assert sum(call.cost_usd for call in calls) == pytest.approx(run.info().cost_usd) and calls[2].cost_usd == 0.032


def test_a_call_that_a_cancel_cuts_off_keeps_its_request(start):
    over = threading.Event()
    run = start(None, "Think.", model=ScriptedModel(default=lambda request: over.wait(PATIENCE)))
    (waiting,) = until(run.model_calls)
    assert (waiting.ended_at, waiting.error, [step.status for step in run.steps()]) == (None, None, ["running"])

    run.cancel()
    over.set()

    (call,) = run.model_calls()
    assert (call.request.messages[0].text, call.reply, call.error.code) == ("Think.", None, "cut_off")
    assert [step.status for step in run.steps()] == ["stopped"]


def test_steps_have_each_attempt_with_its_error_and_who_decided(local):
    tries = []

    @tool(retries=1)
    def flaky(key: str) -> str:
        tries.append(key)
        return {2: "found"}[len(tries)]

    @tool(approval=True)
    def refund() -> str:
        return "refunded"

    model = ScriptedModel([call(flaky, key="k"), call(refund)], "Done.")
    run = (client := local(Agent("agent", model=model, tools=[flaky, refund]))).submit("agent", "Go.")
    id = next_pending(run).id
    assert [(step.name, step.status) for step in run.steps()][3] == ("refund", "waiting")
    run.deny(id, "No.", by="ann")
    run.result(PATIENCE)

    steps = run.steps()

    assert [(step.id, step.name, step.status, step.answered_by) for step in steps] == [
        ("1", "ask", "succeeded", None),
        ("2", "execute", "succeeded", None),
        ("2.1", "flaky", "succeeded", None),
        ("2.2", "refund", "failed", "ann"),
        ("3", "send", "succeeded", None),
    ]
    first, second = steps[2].attempts
    assert (first.status, first.error, second.number, second.error) == ("failed", "KeyError: 1", 2, None)
    assert 'return {2: "found"}[len(tries)]' in first.traceback and first.ended_at <= second.ended_at
    assert (steps[2].arguments, steps[2].result, steps[3].arguments) == (
        {"key": "k"},
        run.history()[2].tool_results[0],
        None,
    )

    async def read_async():
        async with AsyncClient(**dict(client._core.settings)) as other:
            found = await other.get(run.id)
            return await found.steps(), await found.model_calls()

    assert asyncio.run(read_async()) == (steps, run.model_calls())


def test_a_steps_result_has_its_media(start):
    picture = Image.from_bytes(b"picture", "image/png")

    def draw() -> Image:
        return picture

    run = start(None, "Draw.", tools=[draw], model=ScriptedModel(call("draw"), "Done."))
    run.result(PATIENCE)

    assert run.steps()[2].result.media == [picture]


def test_a_failure_keeps_its_traceback_with_its_cause_and_no_part_of_a_secret(local):
    def parse(ctx: Context, text: str) -> str:
        ctx.llm.system = f"Log in with {ctx.secrets['token']}."
        ctx.llm.call(text)
        if ctx.attempt > 1:
            return ctx.ask("Now?")
        try:
            Total(cents=ctx.secrets["token"])
        except ValueError as error:
            raise RuntimeError(f"redis://me:hunter22@db {ctx.secrets['token']} {'long ' * 10_000}end") from error

    client = local(Agent("agent", strategy=parse, model=ScriptedModel(default="Yes.")))
    failure_of(run := client.submit("agent", "Go.", secrets={"token": SECRET}))

    traceback = run.info().error.traceback

    assert "in parse" in traceback and "direct cause" in traceback and traceback.endswith("end\n")
    assert len(traceback) < 21_000 and "node_step.py" not in traceback
    assert not [part for part in (SECRET[:12], SECRET[-12:], "hunter22") if part in json.dumps(run.export())]
    assert run.model_calls()[0].request.system == "Log in with ***."
    assert client.runs().runs[0].error.traceback is None
    run.retry(secrets={"token": SECRET})
    run.cancel()
    assert (run.info().error.traceback, run.steps()[0].attempts[0].traceback) == (None, traceback)


def test_a_failed_edge_keeps_its_traceback(start):
    graph = Graph("job", input=str, output=str)
    graph.start.to(graph.finish, when=lambda text: int(text) > 0)

    failure_of(run := start(graph, "one"))

    assert "int(text)" in run.info().error.traceback and run.steps() == []


def test_an_export_hides_the_secrets_and_excluded_fields_of_recorded_values(start):
    class Login(BaseModel):
        password: SecretStr
        _pin: str = ""

    def log_in(ctx: Context, text: str) -> str:
        def make() -> Login:
            login = Login(password="open sesame")
            login._pin = "pin-4711"
            return login

        ctx.memory.set("key", SecretStr("kept secret"))
        ctx.memory.get("key", SecretStr)
        return ctx.once("login", make)._pin[:3]

    run = start(log_in, "")

    assert run.result(PATIENCE) == "pin" and len(run.export()["record"]["remembered"]) == 3
    assert not [text for text in ("open sesame", "pin-4711", "kept secret") if text in json.dumps(run.export())]
