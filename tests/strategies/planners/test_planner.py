"""Planners made of two functions or of an object, and the model planner."""

import pytest
from pydantic import BaseModel

from agentq import Agent, ConfigError, Context, Graph, RunFailed, ToolCall
from agentq.strategies import Planner, ToolCalls, model_planner, planner
from agentq.testing import ScriptedModel, call
from tests.strategies.planners.parts import add, texts
from tests.support.waiting import PATIENCE, events_of, nodes_of, until


class WorldState(BaseModel):
    done: int = 0
    wanted: int = 2


class Plan(BaseModel):
    reach: WorldState


def generate_plan(ctx: Context, world: WorldState) -> Plan | None:
    return Plan(reach=WorldState(done=world.done + 1, wanted=world.wanted)) if world.done < world.wanted else None


def execute_plan(ctx: Context, plan: Plan) -> WorldState:
    return plan.reach


@pytest.fixture
def run_of(local):
    def submit(strategy, input, **options):
        return local(Agent("a", strategy=strategy, **options)).submit("a", input)

    return submit


def test_two_functions_plan_and_execute_in_separate_nodes_until_there_is_no_plan(run_of):
    strategy = planner(name="planner", planning_logic=generate_plan, execution_logic=execute_plan)

    run = run_of(strategy, WorldState())

    assert run.result(PATIENCE) == {"done": 2, "wanted": 2}
    assert nodes_of(run) == ["plan", "execute", "replan", "execute", "replan"]


def test_with_nothing_to_do_no_step_runs(run_of):
    run = run_of(planner(generate_plan, execute_plan), WorldState(done=2))

    assert (run.result(PATIENCE), nodes_of(run)) == ({"done": 2, "wanted": 2}, ["plan"])


def test_lambdas_take_their_types_as_options_and_a_falsy_plan_is_still_a_plan(run_of):
    strategy = planner(lambda ctx, left: left - 1 if left else None, lambda ctx, left: left, state=int, plan=int)

    assert run_of(strategy, 2).result(PATIENCE) == 0


def test_plans_with_the_same_fields_keep_their_classes(run_of):
    class Push(BaseModel): ...

    class Pull(BaseModel): ...

    def choose(ctx: Context, state: str) -> Push | Pull | None:
        return None if state else Pull()

    assert run_of(planner(choose, lambda ctx, plan: type(plan).__name__), "").result(PATIENCE) == "Pull"


def test_the_functions_may_be_async_and_use_the_model_and_tools(run_of, api):
    server = api(ScriptedModel("4", "stop"))

    async def think(ctx: Context, total: int) -> int | None:
        text = (await ctx.llm.acall(f"It is {total}.")).text
        return int(text) if text.isdigit() else None

    async def act(ctx: Context, number: int) -> int:
        result = await ctx.environment.aexecute_tool(ToolCall(name="add", arguments={"a": number, "b": 1}))
        return int(result.text)

    run = run_of(planner(think, act), 0, model=server.claude(), tools=[add])

    assert run.result(PATIENCE) == 5
    assert texts(run.history()) == ["It is 0.", "4", "It is 5.", "stop"]


class Chores(Planner[str, list[str]]):
    def build_plan(self, ctx: Context, state: str, previous: list[str] | None) -> list[str]:
        return ["wash", "dry"] if previous is None else previous

    async def execute_step(self, ctx: Context, state: str, plan: list[str]) -> str:
        return f"{state} {plan.pop(0)}"

    def is_plan_completed(self, ctx, state, plan):
        return not plan or state == "clean"


@pytest.mark.parametrize(("state", "result", "steps"), [("dirty", "dirty wash dry", 2), ("clean", "clean", 0)])
def test_a_planner_object_rebuilds_from_the_plan_as_its_step_left_it(run_of, state, result, steps):
    run = run_of(planner(Chores()), state)

    assert (run.result(PATIENCE), nodes_of(run)) == (result, ["plan", *["execute", "replan"] * steps])


def test_a_planner_in_a_loop_starts_each_time_with_no_plan(run_of):
    graph = Graph("twice", input=str, output=str)
    chores = graph.add(planner(Chores()))
    graph.start.to(chores).to(graph.finish, when=lambda state: state.count("wash") == 2)
    chores.to(chores)

    assert run_of(graph, "dirty").result(PATIENCE) == "dirty wash dry wash dry"


def test_a_step_can_wait_for_a_person_and_be_retried(run_of):
    tries = []

    def flaky(ctx: Context, plan: Plan) -> WorldState:
        tries.append(ctx.attempt)
        if len(tries) == 1:
            raise OSError("not yet")
        return plan.reach

    run = run_of(planner(generate_plan, flaky, retries=1), WorldState(wanted=1), interrupt_before=["execute"])
    until(run.pending)
    assert tries == []
    run.resume()

    assert (run.result(PATIENCE)["done"], len(tries)) == (1, 2)


def test_a_plan_that_never_completes_stops_at_max_steps(run_of):
    with pytest.raises(RunFailed, match="max_steps"):
        run_of(planner(generate_plan, lambda ctx, plan: WorldState()), WorldState(), max_steps=5).result(PATIENCE)


def test_a_step_that_gives_no_state_fails_the_run(run_of):
    with pytest.raises(RunFailed, match=r"'execute'.*NoneType for WorldState"):
        run_of(planner(generate_plan, lambda ctx, plan: None), WorldState()).result(PATIENCE)


class Slow(Chores):
    async def is_plan_completed(self, ctx, state, plan): ...


@pytest.mark.parametrize(
    ("parts", "problem"),
    [
        ([generate_plan], "planning_logic and execution_logic"),
        ([Chores], "an instance"),
        ([Slow()], "is_plan_completed must be a plain function"),
        ([lambda state: None, execute_plan], r"planning_logic must be a function of \(ctx, state\)"),
        ([generate_plan, lambda plan: None], r"execution_logic must be a function of \(ctx, plan\)"),
        ([lambda ctx, state: None, execute_plan], "pass state= and plan="),
    ],
)
def test_a_wrong_planner_is_refused_with_its_fix(parts, problem):
    with pytest.raises(ConfigError, match=problem):
        planner(*parts)


def steps(*listed):
    return {"goal": "A sum.", "steps": list(listed)}


def prompts(server):
    return [request["messages"][-1]["content"][-1].get("text") for request in server.requests]


def test_the_model_plans_and_carries_out_each_step_with_tools(run_of, api):
    calls = [call(add, a=1, b=2), call(add, a=3, b=4)]
    server = api(ScriptedModel(steps("Add the {pairs}.", "Total them."), calls, "3 and 7.", "10.", "It is ten."))

    run = run_of(model_planner(mode=ToolCalls.PARALLEL), "1+2+3+4?", model=server.claude(), tools=[add])

    assert run.result(PATIENCE) == "It is ten."
    assert nodes_of(run) == [
        "plan",
        "next",
        "step/ask",
        "step/execute",
        "step/send",
        "next",
        "step/ask",
        "next",
        "answer",
    ]
    assert prompts(server)[1].endswith("Add the {pairs}.") and prompts(server)[3].endswith("Total them.")
    assert [tool["name"] for tool in server.requests[0]["tools"]] == ["add"]
    assert "3 7" in texts(run.history())


def test_an_empty_plan_runs_no_step_and_the_answer_may_be_typed(run_of, api):
    server = api(ScriptedModel(steps(), WorldState(done=7)))

    run = run_of(model_planner(output=WorldState, critic=True), "Seven?", model=server.claude())

    assert (run.result(PATIENCE)["done"], nodes_of(run)) == (7, ["plan", "next", "answer"])


def test_after_each_step_the_critic_lets_the_plan_go_on_or_has_it_replaced(run_of, api):
    go_on = {"reason": "Going well.", "decision": "continue"}
    server = api(
        ScriptedModel(
            *[steps("First.", "Second.", "Dropped."), "One.", go_on],
            *["Stuck.", {"reason": "The road is closed.", "decision": "replan"}],
            *[steps("Detour."), call(add, a=1, b=2), "Three.", go_on, "Arrived."],
        )
    )

    run = run_of(model_planner(critic=True), "Travel.", model=server.claude(), tools=[add])

    assert run.result(PATIENCE) == "Arrived."
    assert [node for node in nodes_of(run) if node in ("plan", "step/ask", "critic", "replan")] == [
        "plan",
        *["step/ask", "critic"] * 2,
        "replan",
        "step/ask",
        "critic",
    ]
    sent = prompts(server)
    assert [text.rpartition(" ")[2] for text in sent if text and text.startswith("Carry out")] == [
        "First.",
        "Second.",
        "Detour.",
    ]
    assert sent[2].endswith("- Second.\n- Dropped.") and "The road is closed." in sent[5]
    assert "Going well." not in " ".join(texts(run.history()))
    assert "critic" not in {event.node for event in events_of(run, "text_delta")}
