"""A counterpart of each example in Koog's page on strategies, but for its planners and its testing tools.

Its three tool call modes are in test_single_run.py.
"""

from datetime import date
from typing import Literal

import pytest
from pydantic import BaseModel

from agentq import Context, Graph, StorageKey, ToolCall, ToolRegistry, nodes, tool
from agentq.strategies import single_run, single_run_with_history_compression, subgraph_with_task, tag
from agentq.testing import ScriptedModel, call
from tests.strategies.kit import add, chain, echo, offered, said
from tests.support.waiting import events_of, nodes_of


class UserInput(BaseModel):
    message: str
    current_date: date


class TripPlan(BaseModel):
    city: str
    stops: list[str] = []


class Analysis(BaseModel):
    complexity: Literal["simple", "complex"]


@tool
def today() -> str:
    return "Monday"


def test_creating_a_graph_strategy(start):
    graph = Graph("my-strategy", input=str, output=str)
    call_llm = graph.add(nodes.llm_request())
    process_tool = graph.add(nodes.execute_tool())
    send_result = graph.add(nodes.send_result())
    graph.start.to(call_llm)
    process_tool.to(send_result)
    for request in (call_llm, send_result):
        request.on_tool_call().to(process_tool)
        request.on_text().to(graph.finish)
    model = ScriptedModel(call(add, a=1, b=2), call(add, a=3, b=4), "Seven.")

    run = start(graph, model, tools=[add])

    assert run.result(60) == "Seven."
    assert said(run.history()) == ["Go.", "add()", "=3", "add()", "=7", "Seven."]


def test_a_custom_node_and_a_structured_request(start):
    def transform(text: str) -> str:
        return text.upper()

    model = ScriptedModel().on("OSLO", TripPlan(city="Oslo"))

    run = start(chain(transform, nodes.llm_request_structured(TripPlan), output=TripPlan), model, "oslo")

    assert run.result(60) == {"city": "Oslo", "stops": []}


@pytest.mark.parametrize(
    ("reply", "expected"), [("Text.", "Text."), (call(add, a=1, b=2), "3"), (call(echo, text="hi"), "hi")]
)
def test_simple_conditional_transformed_and_combined_edges(start, reply, expected):
    graph = Graph("edges", input=str, output=str)
    call_llm, execute = graph.add(nodes.llm_request()), graph.add(nodes.execute_tool())
    graph.start.to(call_llm)
    call_llm.on_tool_calls().when(lambda calls: calls[0].name == "add").transform(lambda calls: calls[0]).to(execute)
    call_llm.when(lambda reply: reply.tool_calls).transform(lambda reply: reply.tool_calls[0]).to(execute)
    call_llm.transform(lambda reply: reply.text).to(graph.finish)
    execute.transform(lambda result: result.text).to(graph.finish)

    assert start(graph, ScriptedModel(reply), tools=[add, echo]).result(60) == expected


@pytest.mark.parametrize("strategy", [single_run(), single_run_with_history_compression(nodes.WholeHistory())])
def test_the_single_run_strategies(start, strategy):
    model = ScriptedModel(call(add, a=1, b=2)).on("3", "Three.")

    assert start(strategy, model, tools=ToolRegistry([add])).result(60) == "Three."


def test_building_a_complex_workflow(start):
    user_plan = StorageKey("user_plan", TripPlan)
    graph = Graph("planner-strategy", input=UserInput, output=TripPlan)

    @graph.node
    def setup(ctx: Context, user: UserInput) -> str:
        with ctx.llm.write_session() as llm:
            llm.system = f"Today's date is {user.current_date}"
        return user.message

    @graph.node
    def save_plan(ctx: Context, plan: TripPlan) -> TripPlan:
        ctx.storage.set(user_plan, plan)
        return plan

    clarify = subgraph_with_task(
        "clarify",
        lambda message: tag("instructions", "Clarify the trip.") + tag("message", message),
        output=TripPlan,
        tools=[echo],
    )
    suggest = subgraph_with_task(
        "suggest",
        lambda ctx, plan: tag("instructions", "Suggest stops.") + tag("user_plan", ctx.storage.get_value(user_plan)),
        input=TripPlan,
        output=TripPlan,
        tools=ToolRegistry([today]) + ToolRegistry([add]),
    )
    graph.start.to(setup).to(graph.add(clarify)).to(save_plan).to(graph.add(suggest)).to(graph.finish)
    model = ScriptedModel(
        *(call(echo, text="Where?"), call("finish_task", city="Oslo")),
        *(call(today), call("finish_task", city="Oslo", stops=["Fram"])),
    )

    run = start(graph, model, {"message": "North.", "current_date": "2030-05-01"})

    assert run.result(60) == {"city": "Oslo", "stops": ["Fram"]}
    assert {request.system for request in model.requests} == {"Today's date is 2030-05-01"}
    assert [offered(request)[:-1] for request in model.requests] == [["echo"]] * 2 + [["today", "add"]] * 2
    assert '"city":"Oslo"' in model.requests[2].messages[-1].text


@pytest.mark.parametrize("complexity", ["simple", "complex"])
def test_conditional_branching(start, complexity):
    graph = Graph("conditional-strategy", input=str, output=str)
    analyze = graph.start.to(graph.add(nodes.llm_request_structured(Analysis)))

    @graph.node
    def handle_simple(analysis: Analysis) -> str:
        return "handled simple"

    @graph.node
    def handle_complex(analysis: Analysis) -> str:
        return "handled complex"

    analyze.to(handle_simple, when=lambda it: it.complexity == "simple").to(graph.finish)
    analyze.to(handle_complex, when=lambda it: it.complexity == "complex").to(graph.finish)

    assert start(graph, ScriptedModel({"complexity": complexity})).result(60) == f"handled {complexity}"


def test_a_functional_strategy_by_itself_and_as_a_subgraph_with_an_output_that_admits_none(start):
    class Functional:
        name = "functional-strategy"

        async def execute(self, ctx: Context, input: str) -> str | None:
            return (await ctx.llm.acall(input)).text.strip() or None

    assert start(Functional(), ScriptedModel("Hello.")).result(60) == "Hello."
    run = start(chain(Functional(), output=str | None), ScriptedModel(" "))
    assert (run.result(60), nodes_of(run)) == (None, ["functional-strategy/execute"])


def test_the_llm_context(start):
    def tutor(ctx: Context, text: str) -> str:
        first = ctx.llm.call("What is 2+2?")
        with ctx.llm.write_session() as llm:
            llm.system = "You are a math tutor."
        return f"{first.text} {ctx.llm.call('Why?').text}"

    model = ScriptedModel("4.", "Count.")

    assert start(tutor, model).result(60) == "4. Count."
    assert [request.system for request in model.requests] == [None, "You are a math tutor."]


def test_storage(start):
    key = StorageKey("my-data", TripPlan)

    def store(ctx: Context, city: str) -> bool:
        had = ctx.storage.contains(key)
        ctx.storage.set(key, TripPlan(city=city))
        return had

    def retrieve(ctx: Context, had: bool) -> list:
        return [had, ctx.storage.contains(key), ctx.storage.get(key).city, ctx.storage.get_value(key).city]

    run = start(chain(store, retrieve, output=list), ScriptedModel(), "Oslo")

    assert run.result(60) == [False, True, "Oslo", "Oslo"]


def test_the_environment(start):
    def search(ctx: Context, text: str) -> str:
        return ctx.environment.execute_tool(ToolCall(name="echo", arguments={"text": text})).text

    assert start(search, ScriptedModel(), "found", tools=[echo]).result(60) == "found"


def test_subgraphs(start):
    def process(text: str) -> str:
        return f"({text})"

    run = start(chain(chain(process, name="sub1"), chain(process, name="sub2")), ScriptedModel(), "x")

    assert (run.result(60), nodes_of(run)) == ("((x))", ["sub1/process", "sub2/process"])


def test_a_task_based_subgraph(start):
    tools = ToolRegistry([echo]) + ToolRegistry([today])
    clarify = subgraph_with_task("clarify", lambda text: f"Clarify the intent: {text}", output=TripPlan, tools=tools)
    model = ScriptedModel().on("Clarify the intent: north", call(today)).on("Monday", call("finish_task", city="Oslo"))

    assert start(chain(clarify, output=TripPlan), model, "north").result(60)["city"] == "Oslo"


def test_error_handling(start):
    def process(ctx: Context, text: str) -> str:
        try:
            return str(1 / len(text))
        except Exception as error:
            ctx.environment.report_problem(error)
            return f"Error: {error}"

    run = start(chain(process), ScriptedModel(), "")

    assert run.result(60) == "Error: division by zero"
    assert [event.message for event in events_of(run, "problem_reported")] == ["ZeroDivisionError: division by zero"]
