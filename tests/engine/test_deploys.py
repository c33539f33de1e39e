from agentq import App
from agentq.operations import stranded
from tests.apps import releases
from tests.support.runs import echoing, release, waits_for
from tests.support.waiting import PATIENCE, until


def start(fleet, number):
    return fleet.start("tests.apps.releases", environment={"TEST_RELEASE": str(number)})[0]


def test_runs_wait_through_a_restart_of_the_fleet_and_those_that_no_longer_fit_are_held_until_a_worker_fits(fleet):
    old, client, settings = start(fleet, 1), fleet.client, dict(fleet.client._core.settings)
    runs = {
        name: client.submit(name, "x") for name in ("renamed", "typed", "stored", "journaled", "tooled", "unchanged")
    }
    pending = {name: until(run.pending)[0] for name, run in runs.items()}
    old.kill()
    runs["input"] = client.submit("input", {"sku": "x"})

    assert stranded.survey(releases.build(1, **settings)).stranded == []
    at_risk = {item.agent: (item.node, item.calls) for item in stranded.survey(releases.build(2, **settings)).at_risk}
    assert at_risk.keys() == {"stored", "journaled", "unchanged"}
    assert at_risk["journaled"] == ("journaled", ["once", "question"])
    found = {item.run_id: item.reason for item in stranded.survey(releases.build(2, **settings)).stranded}
    assert found.keys() == {runs[name].id for name in ("renamed", "typed", "tooled", "input")}
    assert "formerly=['review']" in found[runs["renamed"].id]
    assert {item.agent for item in stranded.survey(releases.build(3, **settings)).stranded} == {
        "typed",
        "tooled",
        "input",
    }

    # The answers are given while no worker is up.
    assert {name: runs[name].pending()[0] for name in pending} == pending
    runs["typed"].resume()
    runs["tooled"].approve(pending["tooled"].id)
    for name in ("renamed", "stored", "journaled", "unchanged"):
        release(runs[name], "fine")
    waits_for(runs["unchanged"], "no live worker")
    start(fleet, 2)

    assert runs.pop("unchanged").result(PATIENCE) == "fine in 2"
    reasons = {
        "renamed": "has no node 'review'",
        "typed": "the input of 'ship' is no longer a valid CountedOrder: count",
        "input": "the run's input is no longer a valid CountedOrder: count",
        "stored": "the stored 'order' is no longer a valid CountedOrder",
        "journaled": "Its code has changed since it began",
        "tooled": "has no tool 'refund'",
    }
    for name, reason in reasons.items():
        assert waits_for(runs[name], reason).startswith("held for code that fits")
    assert {run.id for run in client.runs(waiting_for="held").runs} == {run.id for run in runs.values()}

    # Releases 2 and 3 serve side by side. Then both are rolled back.
    start(fleet, 3)
    assert runs.pop("renamed").result(PATIENCE) == "fine in 3"
    assert not any(run.status().ended for run in runs.values())
    for worker in fleet.workers:
        worker.kill()
    start(fleet, 1)

    assert {name: run.result(PATIENCE) for name, run in runs.items()} == {
        "typed": "x in 1",
        "input": "x in 1",
        "stored": "x in 1",
        "journaled": "fine in 1",
        "tooled": "refunded in 1",
    }
    assert fleet.ledger.count("once") == 1
    assert client.runs(waiting_for="held").runs == []


def test_the_check_reports_a_dropped_queue_or_agent_but_not_another_fleets(local):
    client = local(echoing(), echoing("other"))
    run = client.submit("echo", "hold")
    until(run.pending)

    def reasons(agent):
        return [item.reason for item in stranded.survey(App(agent, **dict(client._core.settings))).stranded]

    # A local run goes through the embedded worker's queue, which no app of a fleet takes.
    assert reasons(echoing()) == ["echo.dispatch goes to the queue local, which the agent no longer uses."]
    assert reasons(echoing("other")) == ["the app has no agent 'echo', and no worker of another fleet hosts it."]
    until(lambda: reasons(echoing("unrelated")) == [])
    run.cancel()
    assert reasons(echoing("other")) == []
