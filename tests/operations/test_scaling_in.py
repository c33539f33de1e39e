"""The autoscaler's formula on real metrics, and what a real worker does when it is removed. No cluster runs here."""

import math
import tomllib

from agentq.operations import metrics
from agentq.settings import Settings
from tests.operations import manifests
from tests.operations.programs import DESK, samples
from tests.support.fleet import ROOT
from tests.support.waiting import PATIENCE, until


def replicas(scaled, store):
    """For average values, Kubernetes takes each metric over its target, rounded up, and then the largest."""
    figures = samples(metrics.render(store).decode())
    assert {trigger["metricType"] for trigger in scaled["triggers"]} == {"AverageValue"}
    wanted = [trigger["metadata"] for trigger in scaled["triggers"]]
    most = max(math.ceil(figures[each["valueLocation"],] / float(each["targetValue"])) for each in wanted)
    return min(max(most, scaled["minReplicaCount"]), scaled["maxReplicaCount"])


def worker_pod():
    pod = manifests.kubernetes()["Deployment", "agentq-worker"]["spec"]["template"]["spec"]
    (drain,) = (item["value"] for item in pod["containers"][0]["env"] if item["name"] == "AGENTQ_DRAIN_SECONDS")
    return pod, float(drain)


def test_a_pod_that_is_removed_has_time_for_the_longest_step_unless_it_is_stuck():
    pod, drain = worker_pod()
    longest = Settings(**tomllib.loads((ROOT / "config/production/agentq.toml").read_text())).step_timeout_seconds

    assert longest < drain <= pod["terminationGracePeriodSeconds"] - 20
    assert pod["containers"][0]["livenessProbe"]["terminationGracePeriodSeconds"] < 60


def test_the_formula_keeps_workers_that_are_in_long_steps_and_one_that_is_removed_restarts_none(fleet, monkeypatch):
    scaled = manifests.kubernetes()["ScaledObject", "agentq-worker"]["spec"]
    fleet.configure(concurrency=2, lease_seconds=10, drain_seconds=worker_pod()[1])
    leaving, *_ = fleet.start(DESK, count=3)
    run = fleet.client.submit("support", "gate " * 6)
    until(lambda: fleet.ledger.count("search gate") == 6, "every worker having two steps")

    monkeypatch.setattr(metrics, "_LONG_STEP_SECONDS", 3600)
    assert replicas(scaled, fleet.store) == 1
    monkeypatch.setattr(metrics, "_LONG_STEP_SECONDS", 0)
    assert replicas(scaled, fleet.store) == 3

    leaving.process.terminate()
    until(lambda: replicas(scaled, fleet.store) == 2, "the worker that drains no longer counting")
    fleet.ledger.open("gate")

    run.result(PATIENCE)
    assert (leaving.process.wait(PATIENCE), fleet.ledger.count("search gate")) == (0, 6)
    assert replicas(scaled, fleet.store) == 1
