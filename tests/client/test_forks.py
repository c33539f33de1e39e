import pytest

from agentq import Agent, Budget, Context, Graph, InvalidInput, NotFound, StorageKey
from agentq.testing import ScriptedModel, call
from tests.support.runs import failure_of, has_results, last_results
from tests.support.waiting import PATIENCE, events_of, nodes_of


def step_of(run, node):
    return next(event.step for event in events_of(run, "node_started") if event.node == node)


@pytest.fixture
def shop(local, api):
    looked_up = []

    def stock(sku: str) -> str:
        looked_up.append(sku)
        return f"{sku} " * 300

    server = api(ScriptedModel(default=call("stock", sku="A1")).when(has_results, last_results))
    client = local(Agent("shop", tools=[stock], model=server.claude()))
    run = client.submit("shop", "Any A1?", thread="t", tenant="acme", budget=Budget(tokens=10**6))
    run.result(PATIENCE)
    return client, run, server, looked_up


def test_a_fork_repeats_nothing_that_it_inherits_and_leaves_the_original_as_it_is(shop):
    client, run, server, looked_up = shop
    thread = client.thread("t", tenant="acme")
    before = thread.export()

    fork = run.fork(step_of(run, "send"))

    assert fork.result(PATIENCE) == run.result()
    assert (looked_up, len(server.requests), server.requests[2]) == (["A1"], 3, server.requests[1])
    info = fork.info()
    assert (info.forked_from, info.tenant, info.model_calls, info.budgets[0].tokens) == (run.id, "acme", 1, 10**6)
    assert thread.export() == before
    thread.delete()
    assert [message.role for message in fork.history()] == ["user", "assistant", "tool", "assistant"]


def test_a_fork_may_give_its_step_another_input(shop):
    _, run, server, looked_up = shop
    changed = run.history()[1].tool_calls[0].model_copy(update={"arguments": {"sku": "B2"}})

    assert run.fork(step_of(run, "execute"), input=[changed]).result(PATIENCE) == "B2 " * 300
    assert (looked_up, len(server.requests)) == (["A1", "B2"], 3)

    with pytest.raises(InvalidInput, match="input"):
        run.fork(step_of(run, "execute"), input=7)
    with pytest.raises(NotFound, match="part of step '2'"):
        run.fork(events_of(run, "tool_started")[0].step)
    with pytest.raises(NotFound, match="node_started"):
        run.fork("99")
    with pytest.raises(InvalidInput, match=r'step must be a string.* Pass "2"'):
        run.fork(2)


def test_a_failed_run_is_forked_inside_a_subgraph_with_its_storage_and_so_is_the_fork(local):
    total, inner = StorageKey("total", int), Graph("inner", input=int, output=float)
    graph = Graph("outer", input=int, output=str)

    @graph.node
    def keep(ctx: Context, number: int) -> int:
        ctx.storage.set(total, number)
        return 0

    @inner.node
    def share(ctx: Context, people: int) -> float:
        return ctx.storage.get_value(total) / people

    inner.start.to(share).to(inner.finish)
    graph.start.to(keep).to(graph.add(inner)).transform(str).to(graph.finish)
    run = local(Agent("a", strategy=graph)).submit("a", 12)
    failure_of(run)

    fork = run.fork(step_of(run, "inner/share"), input=4)

    assert (fork.result(PATIENCE), nodes_of(fork)) == ("3.0", ["inner/share"])
    assert fork.fork(step_of(fork, "inner/share"), input=6).result(PATIENCE) == "2.0"
