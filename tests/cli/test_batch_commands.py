from agentq import Agent
from tests.client.test_operating_batches import finished, flaky, writer


def test_batches_are_listed_with_their_errors_and_retried_by_code(agentq, host):
    client = host(Agent("flaky", strategy=flaky))
    batch = client.submit_many("flaky", ["fine", "slow", "slow", "torn"], tenant="ac\x1b[2Jme")
    finished(batch)

    listed = agentq("batches", "--agent", "flaky").out
    assert listed.splitlines()[1].split()[-5:] == ["4", "1", "3", "0", "$0.0000"]
    assert batch.id in listed and "\x1b" not in listed
    assert agentq("batches", "--tenant", "other", "--json").json == {"batches": [], "next": None}
    assert "failed with  slow: 2" in agentq("batch", "status", batch.id).out
    assert agentq("batch", "retry", batch.id, "--code", "slow").out == "Retried 2 runs.\n"
    assert agentq("batch", "status", batch.id, "--json").json["errors"] == {"torn": 1}


def test_a_submitted_budget_may_fail_its_run(agentq, host):
    host(writer())

    failed = agentq("submit", "writer", "a", "--budget-tokens", 1, "--when-spent", "fail", "--wait", "--json")

    assert (failed.code, failed.json["error"]["code"]) == (1, "budget_spent")
    assert "needs a budget" in agentq("submit", "writer", "a", "--when-spent", "fail").err
    assert f"code         {failed.json['versions'][0]}" in agentq("status", failed.json["id"]).out
