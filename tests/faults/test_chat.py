from tests.support.runs import waits_for
from tests.support.waiting import PATIENCE, events_of, until

APP = "tests.apps.front_desk"


def test_a_handed_off_run_waits_on_the_other_queue_and_keeps_each_steer_once_through_a_kill(fleet):
    client, ledger = fleet.client, fleet.ledger
    fleet.start(APP, "-Q", f"{fleet.namespace}.triage")
    run = client.submit("triage", "one", thread="t")
    until(lambda: ledger.count("triage"))
    before = client.submit("triage", "two", thread="t", if_busy="steer")
    ledger.open("triage")
    waits_for(run, f"no live worker takes the queue {fleet.namespace}.billing")

    (victim,) = fleet.start(APP, "-Q", f"{fleet.namespace}.billing")
    until(lambda: ledger.count("billing"))
    during = client.submit("triage", "three", thread="t", if_busy="steer")
    victim.kill()
    ledger.open("billing")
    fleet.start(APP, "-Q", f"{fleet.namespace}.billing")

    assert [each.result(PATIENCE) for each in (run, before, during)] == ["one two three"] * 3
    assert [event.steer for event in events_of(run, "steered")] == [before.id, during.id]
    assert client.submit("triage", "four", thread="t").result(PATIENCE) == "one two three four"
    assert (ledger.count("triage"), ledger.count("billing")) == (1, 3)
