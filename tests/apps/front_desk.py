"""An agent that hands its thread to another, whose model can be held in mid-call."""

from agentq import Agent, App
from agentq.testing import ScriptedModel, call
from tests.support.ledger import ledger


def sort(request):
    ledger.note("triage")
    ledger.wait_at("triage")
    return call("transfer_to_billing")


def answer(request):
    ledger.note("billing")
    ledger.wait_at("billing")
    return " ".join(message.text for message in request.messages if message.role == "user")


billing = Agent("billing", model=ScriptedModel(default=answer))
app = App(Agent("triage", handoffs=[billing], model=ScriptedModel(default=sort)))
