from agentq import Agent
from agentq.testing import ScriptedModel, call


def test_a_thread_is_copied_through_its_export_then_listed_and_paged(agentq, host):
    host(Agent("chat", model=ScriptedModel(default="Yes.")))
    lines = b'"One?"\n{"role": "assistant", "content": "No."}\n'
    assert agentq("thread", "append", "a\x1b[2J", "-", stdin=lines).code == 0
    assert agentq("submit", "chat", "Two?", "--thread", "a\x1b[2J", "--if-busy", "steer", "--wait").out == "Yes.\n"
    exported = agentq("thread", "export", "a\x1b[2J").out.encode()

    assert "4 messages" in agentq("thread", "append", "b", "-", "--tenant", "acme", stdin=exported).out

    listed = agentq("threads").out
    assert (listed.splitlines()[1].split()[:2], "\x1b" in listed) == (["b", "acme"], False)
    latest = agentq("thread", "history", "b", "--tenant", "acme", "--limit", 2, "--live")
    earlier = agentq("thread", "history", "b", "--tenant", "acme", latest.err.split()[-1])
    assert (earlier.out + latest.out).split()[1::2] == ["One?", "No.", "Two?", "Yes."]
    assert "line 2, column 1: this is not valid JSON" in agentq("thread", "append", "c", "-", stdin=b'"A"\nB').err
    twice = b'{"role": "user", "content": "A", "content": "B"}'
    assert "has two values" in agentq("thread", "append", "c", "-", stdin=twice).err
    (one,) = agentq("thread", "append", "c", "-", "--by", "ann", "--json", stdin=b'"One line."').json
    assert (one["parts"][0]["text"], one["appended_by"]) == ("One line.", "ann")


def test_watch_shows_child_runs_and_handoffs(agentq, host):
    clerk = Agent("clerk", model=ScriptedModel("Found."))
    billing = Agent("billing", tools=[clerk.as_tool()], model=ScriptedModel(call("clerk", input="Look."), "Paid."))
    client = host(Agent("triage", handoffs=[billing], model=ScriptedModel(call("transfer_to_billing"))))
    run = client.submit("triage", "Refund.")

    shown = agentq("watch", run.id, "--children").out

    assert ("handed off billing" in shown, "clerk: ask" in shown, "lost" in shown) == (True, True, False)
    assert "handed by    triage" in agentq("status", run.id).out
