from agentq.testing import Fault, ScriptedModel, call
from tests.support.providers import ProviderServer
from tests.support.waiting import PATIENCE, events_of, until


def test_a_worker_that_takes_over_in_a_stand_bys_reply_knows_that_the_first_model_is_down(fleet, api):
    first = api(ScriptedModel(call("look"), Fault(529), Fault(kind="hang", text="Half of it")))
    with ProviderServer("openai-chat", ScriptedModel("Whole.")) as second:
        environment = first.environment | {"TEST_SECOND_URL": second.url}
        fleet.configure(lease_seconds=2)
        (doomed,) = fleet.start("tests.apps.stand_by", environment=first.environment)
        run = fleet.client.submit("a", "Go.")
        until(lambda: events_of(run, "text_delta"))
        doomed.kill()
        fleet.start("tests.apps.stand_by", "-P", "prefork", "-c", "1", environment=environment)

        assert run.result(PATIENCE) == "Whole."

    assert [event.model for event in events_of(run, "model_started")] == ["first", "first", "second", "second"]
    assert [(message.model, message.text) for message in run.history()[1::2]] == [("first", ""), ("second", "Whole.")]
    assert second.refusals == []
