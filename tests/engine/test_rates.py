"""What one worker shows. test_fleet.py has the rates that several share."""

from agentq import Agent, Status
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
