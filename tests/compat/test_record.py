"""The record of runs that version 0.1 made, and what that version makes of this one's."""

from pathlib import Path

import pytest

from agentq import InvalidInput, Status
from agentq.testing import replay
from tests.compat import crowd, dumps
from tests.compat.test_roll_out import old, run_old_client  # noqa: F401
from tests.support.waiting import PATIENCE, events_of, until

READ = "import agentq, sys\nprint(*(event.type for event in agentq.Client().get(sys.argv[1]).events()))"


def test_a_run_of_the_release_gives_what_it_has(fleet):
    ids = dumps.restore(fleet.store, Path(__file__).with_name("format-1.json"))["ids"]
    run = fleet.client.get(ids["finished"])

    calls, steps = run.model_calls(), run.steps()

    assert [(call.request, call.reply, call.error) for call in calls] == [(None, None, None)] * 2
    assert sum(call.usage.input_tokens for call in calls) == run.info().usage.input_tokens > 0
    assert [(step.name, step.status) for step in steps] == [
        (name, "succeeded") for name in ("ask", "execute", "quick", "send")
    ]
    with pytest.raises(InvalidInput, match=r"Version 0\.1 kept none"):
        replay(crowd.app, run.export())
    for id in ids.values():
        if id != ids["batch"]:
            fleet.client.get(id).cancel()
    fleet.client.batch(ids["batch"]).cancel()


def test_an_old_client_reads_a_recorded_run_and_an_old_worker_leaves_a_paused_one_alone(fleet, old):  # noqa: F811
    (first,), client = fleet.start("tests.compat.crowd"), fleet.client
    recorded = client.submit("chat", "Go.")
    recorded.result(PATIENCE)
    first.kill()
    assert run_old_client(fleet, old, READ, recorded.id).count("model_started") == 1

    paused, plain = client.submit("chat", "Go."), client.submit("chat", "Go.")
    paused.pause()
    (second,) = fleet.start("crowd", environment=old)
    plain.result(PATIENCE)
    assert paused.status() is Status.QUEUED and not events_of(paused, "run_started")

    second.kill()
    fleet.start("tests.compat.crowd")
    until(lambda: paused._record().set_aside)
    paused.resume()
    assert paused.result(PATIENCE) == "Yes."
