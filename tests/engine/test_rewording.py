import pytest

from agentq import Conflict
from tests.support.runs import release, waits_for
from tests.support.waiting import PATIENCE, events_of, until

HELD = ("swapped", "retyped", "other_answer", "inserted")


def deploy(fleet, number):
    for worker in fleet.workers:
        worker.kill()
    fleet.start("tests.apps.rewordings", environment={"TEST_RELEASE": str(number)})


def test_a_rewording_strands_nothing_and_any_other_change_is_held_until_a_rollback_or_a_restart(fleet):
    deploy(fleet, 1)
    runs = {name: fleet.client.submit(name, "x") for name in ("reworded", "repaired", *HELD)}
    asked = {name: until(run.pending)[0] for name, run in runs.items()}
    reworded, inserted, calls = runs["reworded"], runs["inserted"], fleet.ledger.count("model")
    (old,) = reworded.info().versions
    with pytest.raises(Conflict, match="no node that is held"):
        inserted.restart()

    deploy(fleet, 2)
    for run in runs.values():
        release(run, True)

    assert runs["repaired"].result(PATIENCE) == "T True"
    assert until(reworded.pending)[0].name == "Sure?"
    kept = [(event.node, event.call, event.kind) for event in events_of(reworded, "reply_kept")]
    assert kept == [("work", 1, "model"), ("work", 2, "model"), ("work", 3, "question")]
    assert fleet.ledger.count("model") == calls
    assert reworded.info().versions[0] == old and len(reworded.info().versions) == 2
    for name in HELD:
        waits_for(runs[name], "held for code that fits")
        assert (runs[name].info().held, events_of(runs[name], "reply_kept")) == (["work"], [])
        until(lambda: runs[name].info().versions == [old])  # noqa: B023

    assert inserted.restart(by="ann") == ["work"]
    again = until(inserted.pending)[0]
    assert again.name != asked["inserted"].name, "the new call has the old one's idempotency key"
    release(inserted, True)
    assert inserted.result(PATIENCE) == "re New."
    assert [(event.node, event.by) for event in events_of(inserted, "node_restarted")] == [("work", "ann")]
    assert fleet.ledger.count("first") == len(runs)

    # The old code takes up what the new has added to, and what the new could not.
    deploy(fleet, 1)
    release(reworded, "Yes.")
    assert reworded.result(PATIENCE) == "re Draft. T True Yes."
    assert runs["swapped"].result(PATIENCE) == "['re A', 're B'] True"
    assert runs["retyped"].result(PATIENCE) == "re Judge it. True"
    assert runs["other_answer"].result(PATIENCE) == "True"
