"""Version 0.1 knows nothing of deferred calls, and shares a Redis with them."""

import os

from tests.compat.test_roll_out import old, run_old_client  # noqa: F401
from tests.support.isolation import ROOT
from tests.support.runs import waits_for
from tests.support.waiting import PATIENCE

APP = "tests.compat.deferring"
READ_AND_CANCEL = """
import sys, agentq
waiting, unwanted = map(agentq.Client().get, sys.argv[1:])
print(waiting.status(), *waiting.info().waiting_for, len(waiting.pending()), bool(waiting.export()), unwanted.cancel())
"""


def test_old_code_reads_and_cancels_a_deferred_call_and_never_runs_its_body_again(fleet, old):  # noqa: F811
    (new,) = fleet.start(APP)
    runs = []
    for timeout in ("600", "600", "3"):
        runs.append(fleet.client.submit("studio", timeout))
        waits_for(runs[-1], "callback")
    new.kill()
    completed, unwanted, late = runs
    said = run_old_client(fleet, old, READ_AND_CANCEL, completed.id, unwanted.id)
    assert " ".join(said) == "waiting the callback of the tool render 0 True cancelled"

    fleet.start(APP, environment={"PYTHONPATH": os.pathsep.join([old["PYTHONPATH"], str(ROOT)])})
    fleet.client.complete(fleet.ledger.entries("render")[0]["token"], "done")
    for run in (completed, late):
        waits_for(run, "held for code that fits")

    fleet.start(APP)
    assert (completed.result(PATIENCE), "timed out" in late.result(PATIENCE)) == ("done", True)
    assert fleet.ledger.count("render") == 3
