from agentq.testing import ScriptedModel, call
from tests.support.waiting import PATIENCE, nodes_of, until

INPUTS = {"functions": 0, "object": 0, "goap": 0, "model": "Count.", "critic": "Count.", "par": "Count."}


def counting(request):
    """The scripted answer follows from the request alone, so all the runs can share the server."""
    last = request.messages[-1]
    done = [result.text for message in request.messages for result in message.tool_results]
    if "Plan this task" in last.text:
        return {"goal": "Count.", "steps": ["One.", "Two.", "Three."]}
    if "Judge the plan" in last.text:
        return {"reason": "Fine.", "decision": "continue"}
    if "Reflect" in last.text:
        return {"note": "Fine.", "confidence": len(done) / 4}
    return " ".join(done) if last.tool_results or len(done) == 3 else call("work", number=len(done) + 1)


def test_each_kind_ends_the_same_when_its_worker_is_killed_and_repeats_no_finished_step(fleet, api):
    server = api(ScriptedModel(default=counting))
    (first,) = fleet.start("tests.strategies.planners.killed_app", "-c", "12", environment=server.environment)
    killed = {agent: fleet.client.submit(agent, input) for agent, input in INPUTS.items()}
    until(lambda: all(fleet.ledger.count(f"{agent} 2") for agent in INPUTS), "every run being at its second step")

    first.kill()
    fleet.ledger.open("second")
    # A fresh worker has another hash seed, as after a real crash.
    fleet.start("tests.strategies.planners.killed_app", environment=server.environment, fresh=True)
    results = {agent: run.result(PATIENCE) for agent, run in killed.items()}

    assert results == {
        **dict.fromkeys(["functions", "object", "goap"], 3),
        **dict.fromkeys(["model", "critic"], "1 2 3"),
        "par": {"answer": "1 2 3", "confidence": 0.75, "rounds": 3, "calls_made": 3},
    }
    for agent in INPUTS:
        assert [fleet.ledger.count(f"{agent} {number}") for number in (1, 2, 3)] == [1, 2, 1]
    requests = len(server.requests)
    undisturbed = {agent: fleet.client.submit(agent, input) for agent, input in INPUTS.items()}
    for agent, run in undisturbed.items():
        assert (run.result(PATIENCE), nodes_of(run)) == (results[agent], nodes_of(killed[agent]))
    assert len(server.requests) == 2 * requests
