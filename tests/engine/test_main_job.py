import time

from agentq import Agent, Status, tool
from agentq.testing import ScriptedModel, call
from tests.support.waiting import events_of, until


def echo_results(request):
    return " ".join(result.text for message in request.messages for result in message.tool_results)


def test_three_rounds_of_four_calls_run_on_two_workers_and_return_in_call_order(fleet, api):
    rounds = [[f"g{round}{number}" for number in range(4)] for round in range(3)]
    server = api(ScriptedModel(*([call("held", gate=gate) for gate in gates] for gates in rounds), echo_results))
    fleet.start("tests.apps.shop", "-c", "2", count=2, environment=server.environment)

    run = fleet.client.submit("shop", "Go.")
    for gates in rounds:
        until(lambda gates=gates: all(fleet.ledger.count(f"held {gate}") for gate in gates), "four calls at once")
        for gate in reversed(gates):
            fleet.ledger.open(gate)

    assert run.result(60) == " ".join(f"passed {gate}" for gates in rounds for gate in gates)
    assert {entry["pid"] for entry in fleet.ledger.entries()} == {worker.pid for worker in fleet.workers}
    assert len(fleet.ledger.entries()) == 12
    assert run.info().model_calls == len(server.requests) == 4


def test_at_default_settings_a_killed_workers_tool_is_taken_over_and_nothing_finished_runs_again(fleet, api):
    server = api(ScriptedModel([call("stock", sku="A1"), call("held", gate="g")], echo_results))
    del fleet.environment["AGENTQ_LEASE_SECONDS"]
    fleet.start("tests.apps.shop", count=2, environment=server.environment, fresh=True)
    run = fleet.client.submit("shop", "Go.")
    (holder,) = until(lambda: events_of(run, "tool_finished") and fleet.ledger.entries("held g"))

    fleet.worker_with(holder["pid"]).kill()
    killed = time.time()
    fleet.ledger.open("g")

    assert run.result(60) == "2 passed g"
    assert (fleet.ledger.count("stock A1"), fleet.ledger.count("held g"), len(server.requests)) == (1, 2, 2)
    (takeover,) = events_of(run, "step_retried")
    assert takeover.time.timestamp() - killed < 15


def test_invoke_needs_no_set_up():
    @tool
    def stock(sku: str) -> int:
        return 7

    shop = Agent("shop", tools=[stock], model=ScriptedModel(call(stock, sku="A1"), echo_results))

    assert shop.invoke("Any A1 left?", timeout=60) == "7"


def test_a_run_reports_its_steps_in_order(local):
    model = ScriptedModel([call("add", a=1, b=2)], "Three.")

    def add(a: int, b: int) -> int:
        return a + b

    run = local(Agent("sums", tools=[add], model=model)).submit("sums", "1 + 2?")

    assert [(event.type, event.node) for event in run.events(timeout=60) if event.type != "edge_taken"] == [
        ("run_started", ""),
        *[(type, "ask") for type in ("node_started", "model_started", "model_finished", "node_finished")],
        *[
            (type, "execute")
            for type in ("node_started", "tool_called", "tool_started", "tool_finished", "node_finished")
        ],
        *[
            (type, "send")
            for type in ("node_started", "model_started", "text_delta", "model_finished", "node_finished")
        ],
        ("run_ended", ""),
    ]
    assert run.status() is Status.SUCCEEDED
    assert [message.role for message in run.history()] == ["user", "assistant", "tool", "assistant"]
