"""Workers die at the two moments at which the provider knows more of a Message Batch than Redis does."""

from agentq.testing import Fault, ScriptedModel
from tests.support.waiting import until


def test_a_kill_as_a_batch_is_sent_and_another_as_its_results_come_in_cost_no_second_call(fleet, api):
    server = api(ScriptedModel(default=lambda request: f"Re: {request.messages[-1].text}"))
    server.inject(Fault(kind="hang"), batch_call="create")
    server.inject(Fault(kind="hang"), batch_call="results")
    fleet.configure(message_batch_seconds=0.2, lease_seconds=1)

    def start(*options):
        return fleet.start("tests.apps.night", *options, environment=server.environment)[0]

    first = start()
    runs = [fleet.client.submit("night", f"q{number}") for number in range(10)]
    until(lambda: server.batches)
    first.kill()
    second = start()
    until(lambda: not server._faults["results"])
    second.kill()
    start("--pool", "prefork", "--concurrency", "1")

    assert [run.result(90) for run in runs] == [f"Re: q{number}" for number in range(10)]
    assert sum(len(batch.requests) for batch in server.batches) == len(server.requests) == 10
    assert [run.info().model_calls for run in runs] == [1] * 10
