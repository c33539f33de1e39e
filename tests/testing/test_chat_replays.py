from pydantic import BaseModel

from agentq import Agent, ModelError, tool
from agentq.testing import ScriptedModel, call, replay
from tests.support.waiting import PATIENCE, until


class Refund(BaseModel):
    cents: int


@tool(approval=True)
def look_up() -> str:
    return "found"


def test_a_run_that_was_handed_off_and_steered_replays(local):
    def overloaded(request):
        client.submit("triage", "Today.", thread="t", if_busy="steer")
        return ModelError("Overloaded.", transient=True, retry_after=0.01)

    model = ScriptedModel(call(look_up), overloaded, Refund(cents=5))
    billing = Agent("billing", output=Refund, tools=[look_up], model=model)
    triage = Agent("triage", handoffs=[billing], model=ScriptedModel(call("transfer_to_billing")))
    client = local(triage)
    run = client.submit("triage", "Refund.", thread="t")
    (asked,) = until(run.pending)
    client.submit("triage", "To my card.", thread="t", if_busy="steer")
    run.approve(asked.id)
    run.result(PATIENCE)

    assert [message.text for message in model.requests[-1].messages[-2:]] == ["To my card.", "Today."]
    assert replay(triage, run.export()) == Refund(cents=5)
