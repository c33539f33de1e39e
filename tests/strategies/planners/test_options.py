"""Each option of PlanActReflectAgent and of its compile."""

import asyncio
import itertools
import runpy
import uuid
from datetime import timedelta

import pytest

from agentq import App, ConfigError, Hooks, NotFound, RunFailed, RunWaiting, tool
from agentq.strategies import (
    END,
    AgentState,
    PlanActReflectAgent,
    ToolNode,
    model_plan,
    model_reflect,
    stop_at_budget,
    stop_at_depth,
    stop_when_confident,
)
from agentq.testing import ScriptedModel, call
from tests.strategies.planners.parts import ADD, DONE, add, compiled, playing, reflect, results_of, texts
from tests.support.waiting import PATIENCE, nodes_of, until


def test_the_compiled_agent_can_be_invoked_awaited_and_streamed():
    agent = PlanActReflectAgent().compile(playing(ADD, DONE), ToolNode([add]), reflect)
    expected = AgentState(answer="Done.", rounds=1, calls_made=1)

    assert agent.invoke("Go.", timeout=PATIENCE) == expected
    assert asyncio.run(agent.ainvoke("Go.", timeout=PATIENCE)) == expected
    assert [event.tool for event in agent.stream("Go.", timeout=PATIENCE) if event.type == "tool_finished"] == ["add"]


async def last_two_async(messages):
    return messages[-2:]


@pytest.mark.parametrize("manager", [lambda messages: messages[-2:], last_two_async])
def test_the_context_manager_shapes_each_request_and_leaves_the_history_whole(local, api, manager):
    note = {"note": "Fine.", "confidence": 0.5}
    server = api(ScriptedModel(call(add, a=1, b=2), note, call(add, a=3, b=4), note, "Done."))
    base = PlanActReflectAgent(context_manager=manager)

    run = local(compiled(model_plan(), None, model_reflect(), base, model=server.claude())).submit("par", "Question.")

    assert run.result(PATIENCE)["answer"] == "Done."
    assert ["Question." in str(request) for request in server.requests] == [True, False, False, False, False]
    assert "Result of the tool add: 3" in str(server.requests[1])
    assert len(run.history()) == 12


def test_a_context_manager_that_gives_no_messages_fails_the_run(local):
    base = PlanActReflectAgent(context_manager=lambda messages: None)
    run = local(compiled(model_plan(), base=base, model=ScriptedModel("Done."))).submit("par", "Go.")

    with pytest.raises(RunFailed, match="context_manager gave None"):
        run.result(PATIENCE)


@pytest.mark.parametrize("form", ["function", "object"])
def test_the_publisher_gets_every_event(local, form):
    published = []

    class Publisher:
        async def publish(self, event):
            published.append(event)

    base = PlanActReflectAgent(publisher=published.append if form == "function" else Publisher())
    run = local(compiled(base=base)).submit("par", "Go.")
    events = list(run.events(timeout=PATIENCE))

    until(lambda: len(published) >= len(events))
    assert {event.cursor: event for event in published} == {event.cursor: event for event in events}


def test_a_publisher_that_raises_does_not_fail_the_run(local):
    run = local(compiled(base=PlanActReflectAgent(publisher=lambda event: 1 / 0))).submit("par", "Go.")

    assert run.result(PATIENCE)["answer"] == "Done."


def test_the_id_generator_makes_the_runs_and_the_messages_ids(local):
    class Numbers:
        generate = itertools.count(1000).__next__

    run = local(compiled(base=PlanActReflectAgent(id_generator=Numbers()))).submit("par", "Go.")
    run.result(PATIENCE)

    assert [run.id, *(message.id for message in run.history())] == [str(number) for number in range(1000, 1006)]


def test_random_ids_survive_a_node_that_is_entered_again(local):
    def plan(ctx, state):
        state.messages.append(DONE if state.rounds else ADD)
        ctx.sleep(0.01)

    run = local(compiled(plan, base=PlanActReflectAgent(id_generator=uuid.uuid4))).submit("par", "Go.")
    run.result(PATIENCE)

    assert texts(run.history()) == ["Go.", "", "3", "Noted.", "Done."]
    assert {uuid.UUID(message.id).version for message in run.history()} == {4}


class Greeter:
    greeting = "Hello."


class Factory:
    def get(self, kind):
        return kind()


@pytest.mark.parametrize("container", [{Greeter: Greeter()}, Factory()])
def test_the_container_supplies_dependencies(local, container):
    agent = compiled(lambda ctx, state: ctx.dependency(Greeter).greeting, base=PlanActReflectAgent(container=container))

    assert local(agent).submit("par", "Go.").result(PATIENCE)["answer"] == "Hello."


def test_the_checkpointer_sets_how_long_the_record_is_kept(local):
    brief = local(compiled(checkpointer=timedelta(seconds=1))).submit("par", "Go.")
    usual = local(compiled()).submit("par", "Go.")
    usual.result(PATIENCE)

    with pytest.raises(NotFound):
        until(lambda: not brief.status())
    assert usual.result()["answer"] == "Done."


def test_the_store_backs_the_memory(local):
    class Store:
        held = {}

        def get(self, tenant, key):
            return self.held.get((tenant, key))

        def set(self, tenant, key, value):
            self.held[tenant, key] = value

        def delete(self, tenant, key): ...
        def keys(self, tenant): ...

    def plan(ctx, state):
        ctx.memory.set("visits", (ctx.memory.get("visits") or 0) + 1)

    client = local(compiled(plan, store=Store()))
    for _ in range(2):
        client.submit("par", "Go.", tenant="acme").result(PATIENCE)

    assert Store.held == {("acme", "visits"): 2}


def test_the_callback_manager_is_the_hooks(local):
    nodes = []

    class Watch(Hooks):
        def before_node(self, ctx, state):
            nodes.append((ctx.node, state.rounds))

    class Censor(Hooks):
        def after_tool(self, ctx, result):
            return "hidden"

    run = local(compiled(callback_manager=[Watch(), Censor()])).submit("par", "Go.")
    run.result(PATIENCE)

    assert nodes == [("PLAN", 0), ("ACT", 0), ("REFLECT", 0), ("PLAN", 1)]
    assert texts(run.history())[2] == "hidden"


@pytest.mark.parametrize(
    ("option", "node", "finished", "results"),
    [
        ("interrupt_before", "ACT", ["PLAN"], 0),
        ("interrupt_after", "ACT", ["PLAN", "ACT"], 1),
        ("interrupt_before", "REFLECT", ["PLAN", "ACT"], 1),
    ],
)
def test_invoke_raises_at_an_interrupt_and_the_run_resumes_past_it(option, node, finished, results):
    with pytest.raises(RunWaiting) as waiting:
        compiled(**{option: [node]}).invoke("Go.", timeout=PATIENCE)
    run = waiting.value.run
    assert (nodes_of(run), len(results_of(run))) == (finished, results)

    run.resume()

    assert run.result(PATIENCE).answer == "Done."
    assert nodes_of(run) == ["PLAN", "ACT", "REFLECT", "PLAN"]


def test_an_interrupt_before_the_first_plan_keeps_the_input(local):
    run = local(compiled(playing(DONE), interrupt_before=["PLAN"])).submit("par", "Go.")
    until(run.pending)
    run.resume()
    run.result(PATIENCE)

    assert texts(run.history()) == ["Go.", "Done."]


async def later(*arguments): ...


@pytest.mark.parametrize(
    ("mistake", "problem"),
    [
        (lambda: PlanActReflectAgent(state={"topic": "a"}), "not an AgentState"),
        (lambda: PlanActReflectAgent(context_manager=object()), r"context_manager must be a function of \(messages\)"),
        (lambda: PlanActReflectAgent(publisher=object()), "publisher, or its `publish` method"),
        (lambda: PlanActReflectAgent(id_generator="id"), "id_generator, or its `generate` method"),
        (lambda: PlanActReflectAgent(id_generator=later), "plain function"),
        (lambda: PlanActReflectAgent(container=[Greeter()]), "needs the methods get"),
        (lambda: compiled(lambda state, config: state), r"'PLAN' must be a function of \(state\) or \(ctx, state\)"),
        (lambda: compiled(model_plan), r"'PLAN' must be a function"),
        (lambda: compiled("plan"), "'PLAN' must be a function"),
        (lambda: compiled(("PLAN", reflect)), r"Write \(node, 'NAME'\)"),
        (lambda: compiled(tools=[add]), r"Write ToolNode\("),
        (lambda: compiled(tools=[ToolNode([add]), ToolNode([])]), "'ACT' is used 2 times"),
        (lambda: compiled((reflect, END)), "'__end__' is used 2 times"),
        (
            lambda: compiled(tools=[ToolNode([add]), (ToolNode([tool(lambda: 0, name="add")]), "OTHER")]),
            "Two tools are named 'add'",
        ),
        (lambda: compiled(condition=later), "plain function"),
        (lambda: compiled(checkpointer=object()), "not a duration"),
        (lambda: compiled(checkpointer=0), "Use a number"),
        (lambda: compiled(store={}), "needs the methods set, delete"),
        (lambda: compiled(callback_manager=object()), "not a hook"),
        (lambda: compiled(hooks=Hooks()), "callback_manager="),
        (lambda: compiled(modle="m"), "Did you mean 'model'"),
        (lambda: App(compiled(interrupt_before=["ATC"])), "no node 'ATC'.*ACT"),
        (lambda: stop_at_depth(-1), "whole number"),
        (lambda: stop_at_budget(1.5), "whole number"),
        (lambda: stop_when_confident(80), "up to 1"),
        (lambda: stop_at_depth(1, otherwise=END), "otherwise="),
    ],
)
def test_a_wrong_option_is_refused_with_its_fix(mistake, problem):
    with pytest.raises(ConfigError, match=problem):
        mistake()


def test_a_change_to_the_file_of_a_node_counts_as_new_code(tmp_path):
    def version(source):
        (tmp_path / "nodes.py").write_text(source)
        return compiled(runpy.run_path(str(tmp_path / "nodes.py"))["plan"])._blueprint.version

    assert version("def plan(state): return 'A.'") != version("def plan(state): return 'B.'")
