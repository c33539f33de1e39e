from agentq import Agent
from agentq.testing import ScriptedModel, call
from tests.archive.kit import leave_redis
from tests.support.runs import echoing, release
from tests.support.waiting import PATIENCE, until


def test_an_archived_chat_keeps_its_trees_stream_its_steer_its_pages_and_its_agent(archiving, sqlite_url):
    model = ScriptedModel(call("echo", input="hold"), default="Billing.")
    billing = Agent("billing", tools=[echoing().as_tool()], model=model)
    triage = Agent("triage", handoffs=[billing], model=ScriptedModel(call("transfer_to_billing")))
    client = archiving(sqlite_url, triage)
    run, thread = client.submit("triage", "Refund.", thread="t"), client.thread("t")
    until(run.pending)
    steer = client.submit("triage", "Today.", thread="t", if_busy="steer")
    release(run)
    run.result(PATIENCE)

    def everything():
        latest = thread.history(limit=2)
        return list(steer.events()), list(run.events(children=True)), thread.history(before=latest[0].id) + latest

    before = everything()
    leave_redis(client)

    assert (everything(), steer.result()) == (before, "Billing.")
    leave_redis(client)
    assert client.submit("triage", "Thanks.", thread="t").result(PATIENCE) == "Billing."
