"""What someone new to agentq gets wrong, and what they are told."""

from datetime import timedelta

import pytest
from pydantic import BaseModel

from agentq import Agent, App, Claude, ConfigError, Context, Graph, Hooks, InvalidInput, McpTools, ToolCall, nodes, tool
from agentq.testing import ScriptedModel, local_client
from tests.support.graphs import failure


class Order(BaseModel):
    sku: str
    count: int


def untyped(ctx, text):
    return text


def untyped_context(ctx, sku: str) -> int:
    return 7


def node_context(ctx: Context, sku: str) -> int:
    return 7


def ship(order: Order) -> str:
    return order.sku


def routing_on(which):
    graph = Graph("g", output=ToolCall)
    graph.start.to(graph.add(nodes.llm_request())).on_tool_call(which).to(graph.finish)
    return graph


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: Agent("a", strategy=untyped), "`def untyped(ctx: Context, text: str) -> str`"),
        (lambda: tool(untyped_context), "`ctx: ToolContext`"),
        (lambda: tool(node_context), "`ctx: ToolContext`"),
        (lambda: Agent("a", tools=["ship"]), "List the function itself"),
        (lambda: Agent("a", tools=[Agent("b")]), ".as_tool()"),
        (lambda: Agent("a", budget=5), "Budget(tokens=...)"),
        (lambda: Agent("a", model=ScriptedModel), "an instance"),
        (lambda: App([Agent("a")]), "App(*agents)"),
        (lambda: Agent("a", max_steps="9"), "max_steps='9'. Use a number"),
        (lambda: tool(ship, timeout=timedelta(hours=1)), "Use a number of seconds"),
        (lambda: tool(ship, retries="3"), "retries='3'. Use a whole number"),
        (lambda: tool(ship, concurrency=1.5), "concurrency=1.5. Use a whole number"),
        (lambda: Graph("g").node(ship, timeout="5"), "Use a number of seconds"),
        (lambda: Graph("g").node(ship, retries="3"), "retries='3'. Use a whole number"),
        (lambda: Graph("g").node(ship, branches=Graph("b")), "a list of graphs"),
        (lambda: Graph("g").node(ship, branches=[ship]), "Graph.of("),
        (lambda: Graph("g", model=Claude("claude-x")), "Fallback"),
        (lambda: McpTools(["server"], approval=lambda arguments: True), "the names of its tools"),
        (lambda: App(Agent("a", strategy=routing_on(ship), tools=[ship])), "Give its name, 'ship'"),
    ],
)
def test_a_mistake_in_a_definition_is_refused_with_its_fix(mistake, advice):
    with pytest.raises(ConfigError) as caught:
        mistake()

    assert advice in str(caught.value)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda ctx: ctx.storage.set("total", 1), "StorageKey('total', Type)"),
        (lambda ctx: ctx.storage.get("total"), "StorageKey('total', Type)"),
        (lambda ctx: ctx.once("send", "sent"), "Put `lambda:` before it"),
        (lambda ctx: ctx.environment.execute_tool(ship), "ToolCall(name="),
        (lambda ctx: ctx.llm.call(Order(sku="A1", count=1)), ".model_dump_json()"),
        (lambda ctx: ctx.llm.call([{"role": "user", "content": "Hi."}]), "This list is not a prompt"),
        (lambda ctx: ctx.llm.call("Hi."), "the reply's .text"),
        (lambda ctx: None, "Is a `return` missing?"),
        (lambda ctx: setattr(ctx.llm, "system", lambda ctx: "Be kind."), "ctx.llm.system takes text"),
        (lambda ctx: setattr(ctx.llm, "model", Claude("claude-x")), "Fallback"),
    ],
)
def test_a_mistake_in_a_node_fails_the_run_with_its_fix(start, mistake, advice):
    def work(ctx: Context, text: str) -> str:
        return mistake(ctx)

    assert advice in failure(start(work, "Go.", model=ScriptedModel("Hello."))).message


def test_a_refused_submit_says_what_it_takes():
    shipper = Agent("shipper", strategy=ship)

    with local_client(shipper, Agent("chat")) as client:
        with pytest.raises(InvalidInput, match="by its name"):
            client.submit(shipper, {})
        with pytest.raises(InvalidInput, match="with the fields sku, count"):
            client.submit("shipper", "A1")
        with pytest.raises(InvalidInput, match="string or array"):
            client.submit("chat", {"messages": ["Hi."]})


@pytest.mark.parametrize(
    ("point", "wanted"),
    [("before_model", "ModelRequest"), ("after_model", "Reply or str"), ("before_tool", "ToolCall")],
)
def test_a_hook_that_returns_another_type_than_its_point_takes_is_named(start, point, wanted):
    def work(ctx: Context, text: str) -> str:
        ctx.llm.call(text)
        raise RuntimeError(ctx.environment.execute_tool(ToolCall(name="ship")).text)

    hooks = Hooks()
    setattr(hooks, point, lambda ctx, value: False)
    run = start(work, "Go.", tools=[ship], hooks=hooks, model=ScriptedModel("Hello."))

    assert f"Hooks.{point} returned a bool. Return a {wanted}, or None" in failure(run).message
