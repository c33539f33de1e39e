import pytest

from agentq import Agent, ConfigError, Context, Graph, McpTools, Message, RunContext, ToolCall, tool
from agentq.core.network import free_port
from agentq.testing import ScriptedModel, call
from tests.support.runs import failure_of, has_results, last_results
from tests.support.waiting import PATIENCE, until


def is_premium(ctx: RunContext) -> bool:
    return ctx.tenant == "premium"


def status() -> str:
    return "fine"


def refund() -> str:
    return "refunded"


def calling(name, **arguments):
    """It calls the tool whether or not it is offered, and answers with what was offered and the result."""

    def answer(request):
        return f"{[spec.name for spec in request.tools]} {last_results(request)}"

    return ScriptedModel(default=call(name, **arguments)).when(has_results, answer)


def use_tools(ctx: Context, text: str) -> str:
    return ctx.llm.call(Message.tool(ctx.environment.execute_tools(ctx.llm.call(text).tool_calls))).text


def outcomes(client):
    return [client.submit("desk", "go", tenant=tenant).result(PATIENCE) for tenant in ("premium", "free")]


def test_a_tool_that_is_not_enabled_is_neither_offered_nor_run_nor_named(local):
    tools = [status, tool(refund, enabled=is_premium), tool(status, name="secret", enabled=False, queue="nobody")]
    assert outcomes(local(Agent("desk", tools=tools, model=calling("refund")))) == [
        "['status', 'refund'] refunded",
        "['status'] There is no tool named 'refund' here. Known: status.",
    ]


def test_a_node_can_neither_offer_nor_run_it(local):
    def insist(ctx: Context, text: str) -> str:
        ctx.llm.tools = ["refund"]
        return f"{len(ctx.llm.tools)} {ctx.environment.execute_tool(ToolCall(id='1', name='refund')).text}"

    premium, free = outcomes(local(Agent("desk", strategy=insist, tools=[tool(refund, enabled=is_premium)])))
    assert (premium, free[:18]) == ("1 refunded", "0 There is no tool")


def test_an_agent_as_a_tool_can_depend_on_the_caller(local):
    expert = Agent("expert", model=ScriptedModel(default="advice")).as_tool(enabled=is_premium)
    premium, free = outcomes(local(Agent("desk", tools=[expert], model=calling("expert", input="help"))))
    assert (premium, free[:19]) == ("['expert'] advice", "[] There is no tool")


@pytest.mark.parametrize("owner", ["agent", "graph"])
def test_a_run_does_not_wait_for_a_server_that_is_not_enabled_for_it(local, owner):
    away = McpTools(f"http://127.0.0.1:{free_port()}/mcp", enabled=is_premium)
    graph = Graph("work", input=str, output=str, tools=[away, status] if owner == "graph" else None)
    graph.start.to(graph.node(use_tools)).to(graph.finish)
    client = local(Agent("desk", strategy=graph, tools=[away, status], model=calling("status")))
    premium = client.submit("desk", "go", tenant="premium")
    assert client.submit("desk", "go", tenant="free").result(PATIENCE) == "['status'] fine"
    until(lambda: "MCP server" in str(premium.info().waiting_for))
    premium.cancel()


def test_a_call_that_has_waited_is_checked_again_before_it_runs(local):
    allowed = {"ann"}
    guarded = tool(refund, approval=True, enabled=lambda ctx: ctx.metadata["user"] in allowed)
    run = local(Agent("desk", tools=[guarded], model=calling("refund"))).submit("desk", "go", metadata={"user": "ann"})
    asked = until(run.pending)[0]
    allowed.clear()
    run.approve(asked.id)
    assert run.result(PATIENCE) == "[] The call was not run: this tool is no longer enabled."


def test_a_test_that_raises_fails_the_run_and_opens_nothing(local):
    guarded = tool(refund, enabled=lambda ctx: ctx.metadata["plan"])
    run = local(Agent("desk", tools=[guarded], model=calling("refund"))).submit("desk", "go")
    assert "KeyError: 'plan'" in failure_of(run).message


async def asks_a_service(ctx): ...


@pytest.mark.parametrize("enabled", ["premium", None, lambda ctx, arguments: True, asks_a_service])
def test_what_cannot_be_a_test_is_refused_at_once(enabled):
    with pytest.raises(ConfigError, match="The enabled test of the tool 'refund'"):
        tool(refund, enabled=enabled)
