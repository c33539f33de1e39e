"""The record and a pause, when workers die."""

from agentq import Status
from tests.faults.agents import answer
from tests.support.waiting import PATIENCE, events_of, until


def test_a_run_that_is_paused_while_its_worker_dies_stays_paused_and_keeps_the_lost_attempt(rig):
    rig.trap("model r 2", "hold")
    first = rig.worker()
    run = rig.submit("r", ["a"])
    rig.reached("model r 2")
    until(lambda: events_of(run, "text_delta"))

    run.pause()
    first.kill()
    rig.worker()
    until(lambda: run.status() is Status.WAITING)
    assert rig.repeats() == {}
    run.resume()

    assert run.result(PATIENCE) == answer("a")
    _, lost, again = calls = run.model_calls()
    assert (lost.error.code, lost.reply, lost.request, again.error) == ("cut_off", None, again.request, None)
    assert sum(call.usage.input_tokens for call in calls) == run.info().usage.input_tokens
    attempts = run.steps()[-1].attempts
    assert [(it.status, it.error) for it in attempts] == [("failed", "its worker was lost"), ("succeeded", None)]
    assert attempts[0].worker != attempts[1].worker
