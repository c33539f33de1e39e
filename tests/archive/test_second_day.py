"""The questions of the second day, asked of runs that use everything, before and after they have left Redis."""

from dataclasses import replace
from datetime import timedelta

import pytest

from agentq import Agent, App, Context, Fallback, Hooks, RunFailed, ToolContext, nodes, tool
from agentq.testing import Fault, MessagesServer, ScriptedModel, api_json, call, next_pending, replay
from tests.archive.kit import leave_redis, settle, sql
from tests.archive.test_erasing import places_of
from tests.support.runs import echoing, has_results
from tests.support.waiting import PATIENCE, until

MARKER = "marker-77c0"
PRICES = {name: {"input": 1000, "output": 2000} for name in ("first", "second", "slow")}
tokens = []


@tool(approval=True)
def refund(ctx: ToolContext, order: str) -> str:
    """Pays back."""
    ctx.files.write(f"{order}.txt", order.encode())
    return f"Refunded {order}."


@tool
def render(ctx: ToolContext, scene: str) -> str:
    """Renders elsewhere."""
    tokens.append(ctx.callback_token)
    ctx.defer(timeout=600)


class Farewell(Hooks):
    def on_end(self, ctx, status):
        raise ValueError(MARKER)


def digest(ctx: Context, text: str) -> str:
    for number in range(3):
        ctx.llm.call(f"{text} {number}")
    nodes.WholeHistory().apply(ctx)
    items = ctx.map("sorter", [f"{text} a", f"{text} b"])
    ctx.llm.call(" ".join(item.output for item in items))
    raise KeyError(text)


@pytest.fixture
def server():
    model = ScriptedModel(default=f"Noted {MARKER}.").when(has_results, f"Done {MARKER}.")
    model.on_containing("Refund", [call(refund, order=MARKER), call(render, scene=MARKER)])
    model.on_containing("Invoice", call("transfer_to_billing"))
    with MessagesServer(model) as started:
        yield started


def agents(server):
    first, second = server.claude("first"), server.claude("second")
    billing = Agent("billing", system="Bill.", model=second, hooks=Farewell())
    return (
        Agent("desk", system="Help.", model=Fallback(first, second), tools=[refund, render], handoffs=[billing]),
        Agent("digest", strategy=digest, model=second),
        Agent("sorter", model=replace(server.claude("slow"), batch=True)),
    )


def said(request):
    """What both the record and the wire have of a request."""
    parts = [part for message in request.messages for part in message.parts if part.type != "provider"]
    parts = [part for part in parts if hasattr(part, "text") or hasattr(part, "arguments")]
    texts = [getattr(part, "text", None) or str(part.arguments) for part in parts]
    return request.model, request.system or "", [tool.name for tool in request.tools], request.max_tokens, texts


def answers(client):
    runs = [client.get(run.id) for run in client.runs(limit=100).runs]
    return {
        "runs": [(run.info(), run.steps(), run.model_calls(), run.history(), run.export()) for run in runs],
        "events": [list(run.events(children=True)) for run in runs],
        "files": [[run.files.read(name) for name in run.files.list()] for run in runs],
        "usage": [
            {name: round(value, 9) if isinstance(value, float) else value for name, value in row}
            for row in client.usage(by=["tenant", "agent", "model", "day"], since="1d")
        ],
        "lists": (client.threads(), client.batches(), client.runs(status="failed", since="1d", tenant=MARKER)),
        "thread": client.thread(MARKER, tenant=MARKER).export(),
    }


def test_the_answers_are_true_and_the_same_in_both_stores_until_the_tenant_is_erased(
    archiving, archive_url, server, request
):
    client = archiving(archive_url, *agents(server), prices=PRICES, message_batch_seconds=0.1)
    ours = {"tenant": MARKER, "metadata": {MARKER: MARKER}}
    server.inject(Fault(kind="error_event", text=MARKER, message=MARKER))
    chat = client.submit("desk", f"Refund {MARKER}.", thread=MARKER, files={MARKER: MARKER.encode()}, **ours)
    pending = next_pending(chat)
    steer = client.submit("desk", f"And hurry, {MARKER}.", thread=MARKER, if_busy="steer", **ours)
    assert [run.id for run in client.runs(waiting_for="person").runs] == [chat.id]
    chat.approve(pending.id, by="ann")
    until(lambda: tokens)
    client.complete(tokens.pop(), MARKER, by="the farm")
    steer.result(PATIENCE)
    handed = client.submit("desk", f"Invoice {MARKER}.", thread=MARKER, **ours)
    handed.result(PATIENCE)
    failed = client.submit("digest", MARKER, idempotency_key=MARKER, **ours)
    until(lambda: failed.status().ended)
    settle(client)
    failed.retry(by="bob")
    with pytest.raises(RunFailed):
        failed.result(PATIENCE)
    list(client.submit_many("sorter", {MARKER: MARKER, "b": "b"}, **ours).results(PATIENCE))
    handed.fork(handed.steps()[-1].id, model="first", by="cy").result(PATIENCE)
    settle(client)

    before = answers(client)
    calls = [each for _, _, of_run, *_ in before["runs"] for each in of_run]
    assert sorted(said(each.request) for each in calls) == sorted(
        said(api_json.model_request(body)) for body in server.requests
    )
    assert f"KeyError: '{MARKER}'" in failed.info().error.traceback
    assert [step.answered_by for step in chat.steps() if step.kind == "tool"] == ["ann", "the farm"]
    spent = sum(info.cost_usd for info, *_ in before["runs"] if not info.parent)
    assert client.usage()[0].cost_usd == pytest.approx(spent) and spent > 0
    assert sql(client, "SELECT count(*) FROM agentq_model_calls") == [(len(server.requests),)]

    leave_redis(client)
    after = answers(client)
    for question in before:
        assert after[question] == before[question], question
    if archive_url.startswith("sqlite"):
        assert replay(App(*agents(server), prices=PRICES), chat.export()) == chat.result()

    server.hold_batches = True
    in_flight = [
        client.submit("digest", MARKER, **ours),
        client.submit("desk", f"Refund {MARKER}.", **ours),
        client.submit("billing", MARKER, start_at=timedelta(hours=1), **ours),
    ]
    until(lambda: tokens and in_flight[1].pending() and client.runs(waiting_for="message_batch").runs)
    tokens.clear()
    client.erase(tenant=MARKER, by="dee")
    assert places_of(MARKER, client, request) == set()


def patient(ctx: Context, text: str) -> str:
    first = ctx.run("echo", text)
    ctx.ask("Go on?")
    return first + ctx.run("echo", text)


def test_a_run_and_a_batch_go_on_after_their_ended_parts_have_left_redis(archiving, sqlite_url):
    client = archiving(sqlite_url, Agent("patient", strategy=patient), echoing())
    long = "x" * 600
    batch = client.submit_many("patient", [long, "b"], tenant="acme")
    until(lambda: len(client.runs(waiting_for="person").runs) == 2)
    second, first = (client.get(run.id) for run in client.runs(batch=batch.id).runs)
    second.answer(next_pending(second).id, "Yes.")
    second.result(PATIENCE)

    def read():
        return list(first.events(children=True, follow=False)), first.export(), client.runs(parent=first.id)

    before = read()
    leave_redis(client)
    assert read() == before
    leave_redis(client)
    first.answer(next_pending(first).id, "Yes.")

    assert sorted(item.output for item in batch.results(PATIENCE)) == ["bb", long * 2]
    assert client.erase(tenant="acme").runs == 6
