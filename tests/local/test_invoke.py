"""Running an agent in the caller's process."""

import gc
from typing import Any

import pytest

from agentq import (
    Agent,
    App,
    Budget,
    ConfigError,
    Context,
    Graph,
    RunWaiting,
    StorageKey,
    tool,
)
from agentq.store import fleet as presences
from agentq.testing import ScriptedModel, call
from tests.support.waiting import until


def one_node(function, **options):
    graph = Graph("g", input=str, output=Any)
    graph.start.to(graph.node(function)).to(graph.finish)
    return Agent("a", strategy=graph, **options)


def test_invoke_does_not_wait_for_ever_on_a_spent_budget():
    @tool
    def look() -> str:
        return "x"

    agent = Agent("a", tools=[look], model=ScriptedModel(call(look), "done"), budget=Budget(tokens=5))
    with pytest.raises(RunWaiting):
        agent.invoke("go", timeout=30)


def test_invoke_does_not_wait_for_ever_for_code_that_fits():
    def work(ctx: Context, text: str) -> Any:
        ctx.storage.set(StorageKey("n", str), "many")
        return ctx.storage.get(StorageKey("n", int))

    with pytest.raises(ConfigError, match="no longer a valid int"):
        one_node(work).invoke("go", timeout=30)


def test_two_variants_of_an_agent_are_not_taken_for_one():
    base = Agent("helper")
    tools = [base.replace(system=name).as_tool(name=name) for name in ("french", "german")]
    with pytest.raises(ConfigError, match="Two agents"):
        App(Agent("boss", tools=tools))


def test_a_local_worker_is_listed_at_once_so_no_run_asks_for_one_to_be_started(local):
    for _ in range(5):
        assert [worker.queues for worker in presences.workers(local(Agent("a"))._core.store)] == ["local"]


def test_agents_that_are_gone_keep_no_connection(local):
    redis = local(Agent("a"))._core.store.redis
    before = len(redis.client_list())
    for _ in range(10):
        Agent("a", model=ScriptedModel("hi")).invoke("go")
    until(lambda: (gc.collect(), len(redis.client_list()) - before < 8)[1], "the connections closing", 20)


def test_a_tool_cannot_start_a_second_worker_in_its_process(fleet):
    fleet.start("tests.apps.nesting")
    assert "cannot start a worker" in fleet.client.submit("outer", "go").result(40)


def test_invoke_does_not_wait_for_ever_on_a_child_runs_spent_budget():
    def look() -> str:
        return "x"

    child = Agent("child", tools=[look], model=ScriptedModel(call("look"), "done"), budget=Budget(tokens=5))
    boss = Agent("boss", tools=[child.as_tool()], model=ScriptedModel(call("child", input="go"), "all done"))
    with pytest.raises(RunWaiting) as waiting:
        boss.invoke("go", timeout=60)

    waiting.value.run.top_up(Budget(tokens=1000))

    assert waiting.value.run.result(60) == "all done"
