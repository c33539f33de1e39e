"""A ready strategy's node names and the order of its context calls are stored with its runs, so they must stay."""

import os
from collections import Counter

from agentq.store import fleet as presences
from agentq.testing import ScriptedModel
from tests.compat.test_roll_out import old  # noqa: F401
from tests.strategies import test_killed_worker as ready
from tests.strategies.planners import test_killed as planners
from tests.support.isolation import ROOT
from tests.support.waiting import PATIENCE, until


def start_old(fleet, old, module, server):  # noqa: F811
    path = {"PYTHONPATH": os.pathsep.join([old["PYTHONPATH"], str(ROOT)])}
    fleet.configure(lease_seconds=4)  # It must not lose a step before it dies.
    (worker,) = fleet.start(module, "-c", "32", environment=server.environment | path)
    assert [presence.format for presence in presences.workers(fleet.store)] == [1]
    return worker


def noted(fleet, word):
    return Counter(entry["name"] for entry in fleet.ledger.entries() if entry["name"].startswith(word))


def test_each_ready_strategy_goes_on_from_where_version_0_1_was_killed(fleet, old, api):  # noqa: F811
    module = "tests.strategies.every_kind"
    server = api(ScriptedModel(default=lambda request: ready.answer(request, fleet.ledger)))
    worker = start_old(fleet, old, module, server)
    runs = {kind: fleet.client.submit(kind, ["slow"] if kind == "map" else "Go.") for kind in ready.EXPECTED}
    until(lambda: len(noted(fleet, "held")) == len(runs), "every run being midway")

    worker.kill()
    fleet.ledger.open("gate")
    fleet.start(module, environment=server.environment)

    assert {kind: run.result(PATIENCE) for kind, run in runs.items()} == ready.EXPECTED | {"map": ["something else."]}
    assert noted(fleet, "once") == {"once": 1}
    # These made a model call before they stopped, which the new worker must find in the node's journal.
    for kind in ("retry", "map", "functional"):
        assert set(noted(fleet, f"model {kind}").values()) == {1}, kind


def test_each_planner_goes_on_from_where_version_0_1_was_killed(fleet, old, api):  # noqa: F811
    module, server = "tests.strategies.planners.killed_app", api(ScriptedModel(default=planners.counting))
    worker = start_old(fleet, old, module, server)
    runs = {agent: fleet.client.submit(agent, input) for agent, input in planners.INPUTS.items()}
    until(lambda: all(fleet.ledger.count(f"{agent} 2") for agent in runs), "every run being at its second step")

    worker.kill()
    fleet.ledger.open("second")
    fleet.start(module, environment=server.environment)

    for agent, run in runs.items():
        run.result(PATIENCE)
        assert noted(fleet, agent) == {f"{agent} 1": 1, f"{agent} 2": 2, f"{agent} 3": 1}
