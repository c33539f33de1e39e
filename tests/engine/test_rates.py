"""What one worker shows. test_fleet.py has the rates that several share."""

import threading

import pytest

from agentq import Agent, Message, Reply, Status, Usage
from agentq.testing import ScriptedModel
from agentq.testing.server import Fault
from tests.support.runs import keys_of, waits_for
from tests.support.waiting import PATIENCE, until


def test_a_run_waits_for_the_rate_ahead_of_a_batch_and_a_cancelled_batch_leaves_no_line(local):
    client = local(
        Agent("a", model=ScriptedModel(default="Yes.")), rate_limits={"scripted": {"requests_per_minute": 180}}
    )
    batch = client.submit_many("a", ["Go."] * 60)
    until(lambda: not batch.counts()[Status.QUEUED] and batch.counts()[Status.WAITING] > 20)

    assert client.submit("a", "Go.").result(PATIENCE) == "Yes."
    assert batch.cancel() > 10

    assert [key for key in keys_of(client) if key.endswith(":line")] == []
    assert [item.output for item in client.submit_many("a", ["Go."] * 5).results(PATIENCE)] == ["Yes."] * 5


def test_a_retry_after_header_pauses_its_model_and_no_other(local, api):
    server = api(ScriptedModel(Fault(429, retry_after=3600), default="Yes."))
    client = local(Agent("a", model=server.claude("paused")), Agent("b", model=server.claude("other")))
    waits_for(client.submit("a", "Go."), "429")

    second = client.submit("a", "Go.")
    waits_for(second, "the model is backing off")

    assert client.submit("b", "Go.").result(PATIENCE) == "Yes."
    assert (second.status(), len(server.requests)) == (Status.QUEUED, 2)


def using(**counts):
    return Reply(message=Message.assistant("Yes."), usage=Usage(**counts))


@pytest.mark.parametrize(
    ("measure", "counted", "uncounted"),
    [
        ("input", {"input_tokens": 10**6}, {"input_tokens": 10**6, "cache_read_tokens": 10**6, "output_tokens": 10**6}),
        ("input", {"input_tokens": 10**6, "cache_write_tokens": 10**6}, {}),
        ("output", {"output_tokens": 10**6}, {"input_tokens": 10**6}),
    ],
)
def test_input_and_output_tokens_are_counted_apart_and_cache_reads_not_at_all(local, measure, counted, uncounted):
    model = ScriptedModel(using(**uncounted), using(**counted), name=f"counting-{measure}")
    client = local(Agent("a", model=model), rate_limits={model.name: {f"{measure}_tokens_per_minute": 10**5}})

    assert [client.submit("a", "Go.").result(PATIENCE) for _ in range(2)] == ["Yes."] * 2

    waits_for(client.submit("a", "Go."), "rate limit")
    assert len(model.requests) == 2


def test_a_call_in_flight_reserves_output_and_gives_back_what_it_did_not_use(local):
    release = threading.Event()
    model = ScriptedModel(lambda request: release.wait(PATIENCE) and using(), default=using(), name="reserving")
    client = local(Agent("a", model=model), rate_limits={"reserving": {"output_tokens_per_minute": 100}})
    client.submit("a", "Go.")
    until(lambda: model.requests)

    waits_for(second := client.submit("a", "Go."), "rate limit")
    release.set()

    assert second.result(PATIENCE) == "Yes."


def test_each_account_has_a_rate_of_its_own(local):
    def own_account(ctx):
        model = ScriptedModel("Yes.")
        model.account = ctx.tenant
        return model

    client = local(Agent("a", model=own_account), rate_limits={"scripted": {"requests_per_minute": 1}})
    client.submit("a", "Go.", tenant="acme").result(PATIENCE)

    waits_for(client.submit("a", "Go.", tenant="acme"), "rate limit")
    assert client.submit("a", "Go.", tenant="globex").result(PATIENCE) == "Yes."
