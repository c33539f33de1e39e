"""The API's errors, through the real SDK over HTTP, with a scripted model behind it."""

import pytest

from agentq import RunFailed, Status
from agentq.testing import Fault, ScriptedModel
from tests.faults.rig import last_text
from tests.support.waiting import events_of, until


def test_passing_errors_are_waited_out_on_no_worker_and_lasting_ones_fail_at_once(rig, api):
    server = api(ScriptedModel(default="The whole reply."))
    rig.start("tests.apps.shop", "-c", "1", environment=server.environment)
    server.inject(
        Fault(429, retry_after=3),
        Fault(529),
        Fault(529, "error_event", text="The who"),
        Fault(kind="disconnect", text="The wh"),
    )

    run = rig.client.submit("shop", "Go.")
    until(lambda: run.status() is Status.WAITING and not rig.store.command("ZCARD", rig.store.key("leases")))

    assert run.result(90) == last_text(run) == "The whole reply."
    assert len(server.requests) == 5
    assert run.info().model_calls == 1
    assert len(events_of(run, "text_discarded")) == 2
    throttled, second_call = events_of(run, "step_retried")[0], events_of(run, "model_started")[1]
    assert throttled.delay == 3 <= (second_call.time - throttled.time).total_seconds()

    for status, code in {400: "model_rejected", 401: "model_auth"}.items():
        server.inject(Fault(status, message="The API's own reason."))
        with pytest.raises(RunFailed, match="The API's own reason") as failure:
            rig.client.submit("shop", "Go.").result(60)
        assert failure.value.code == code
    assert len(server.requests) == 7


def test_a_stream_that_hangs_is_closed_at_its_deadline_and_the_call_is_made_again(rig, api):
    server = api(ScriptedModel(default="The whole reply."))
    rig.configure(model_timeout_seconds=3)
    rig.start("tests.apps.shop", "-c", "1", environment=server.environment)
    rig.client.submit("shop", "Load the SDK.").result(90)
    server.inject(Fault(kind="hang", text="The who"))

    run = rig.client.submit("shop", "Go.")

    assert run.result(90) == last_text(run) == "The whole reply."
    assert "did not finish its reply in 3 s" in events_of(run, "step_retried")[0].reason
    until(lambda: server.open_streams == 0, "the hung stream being closed")
