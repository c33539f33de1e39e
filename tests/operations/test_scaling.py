from collections import Counter

from agentq.operations import metrics
from tests.operations.programs import DESK, samples
from tests.support.waiting import until


def test_workers_that_join_and_leave_under_load_take_their_share_and_lose_nothing(fleet):
    """Each wave of calls waits at a gate, so the backlog stands however long a worker takes to start."""
    fleet.configure(concurrency=4, lease_seconds=5, drain_seconds=60)
    ledger = fleet.ledger

    def submit(wave):
        inputs = [f"gate-{wave} {wave}-{number}" for number in range(20)]
        return {text: fleet.client.submit("support", text) for text in inputs}

    def held(wave):
        return Counter(entry["pid"] for entry in ledger.entries(f"search gate-{wave}"))

    def figure(*name):
        return samples(metrics.render(fleet.store).decode())[name]

    (first,) = fleet.start(DESK)
    runs = submit("a")
    until(lambda: held("a") == {first.pid: 4}, "one worker being full")
    assert figure("agentq_backlog") > figure("agentq_worker_slots") == 4

    second, third = fleet.start(DESK, count=2)
    until(lambda: held("a") == {first.pid: 4, second.pid: 4, third.pid: 4}, "the newcomers taking their share")

    first.process.terminate()
    until(lambda: figure("agentq_queue_workers", f"{fleet.namespace}.support") == 2, "the first worker draining")
    runs |= submit("b")
    ledger.open("gate-a")
    assert first.process.wait(90) == 0
    until(lambda: held("b") == {second.pid: 4, third.pid: 4}, "those that stay taking the second wave")

    second.kill()
    ledger.open("gate-b")

    for text, run in runs.items():
        assert run.result(90) == ", ".join(f"found {word}" for word in text.split())
    # Only the four calls that the killed worker held ran again.
    calls = Counter(entry["name"] for entry in ledger.entries())
    assert (calls.pop("search gate-a"), calls.pop("search gate-b")) == (20, 24)
    assert list(calls.values()) == [1] * 40
    assert (figure("agentq_step_takeovers_total", "support"), figure("agentq_model_calls_total", "support")) == (4, 40)
    assert figure("agentq_backlog") == 0
