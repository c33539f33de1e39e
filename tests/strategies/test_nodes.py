import pytest

from agentq import ConfigError, Context, Graph, RunFailed, ToolResult, nodes, tool
from agentq.strategies import single_run
from agentq.testing import ScriptedModel, call
from tests.strategies.kit import add, chain, echo, offered, results, said
from tests.support.waiting import events_of, until


def asking(**options):
    graph = Graph("main", input=str, output=list[str])
    graph.start.to(graph.add(nodes.llm_request(**options))).transform(lambda r: said([r.message])).to(graph.finish)
    return graph


def test_a_request_with_tools_forbidden_describes_them_and_allows_none(start):
    assert start(asking(tools="forbidden"), ScriptedModel("No."), tools=[add]).result(60) == ["No."]
    (request,) = start.server.requests
    assert (request["tool_choice"], len(request["tools"])) == ({"type": "none"}, 1)


def test_a_request_with_tools_required_reminds_and_asks_again(start):
    model = ScriptedModel("Three.", call(add, a=1, b=2))

    assert start(asking(tools="required"), model, tools=[add]).result(60) == ["add()"]
    assert "Call one of your tools" in model.requests[1].messages[-1].text


def test_execute_nodes_write_no_history_and_a_call_that_was_passed_over_is_told_so(start):
    graph = Graph("main")
    seen = []

    @graph.node
    def look(ctx: Context, result: ToolResult) -> ToolResult:
        seen.extend(said(ctx.history))
        return result

    ask, send = graph.add(nodes.llm_request()), graph.add(nodes.send_result())
    graph.start.to(ask).on_tool_call(add).to(graph.add(nodes.execute_tool())).to(look).to(send)
    send.on_text().to(graph.finish)
    model = ScriptedModel([call(echo, text="x"), call(add, a=1, b=2)], "Done.")

    assert start(graph, model, tools=[add, echo]).result(60) == "Done."
    assert seen == ["Go.", "echo() add()"]
    passed_over, ran = results(model.requests[1])
    assert ("not run" in passed_over.text, ran.text) == (True, "3")


def test_a_fixed_tool_runs_as_a_task_though_the_model_does_not_have_it(start):
    graph = Graph("main", input=int, output=str)
    send = graph.add(nodes.send_result())
    graph.start.transform(lambda number: {"a": number, "b": 1}).to(graph.add(nodes.call_tool(add))).to(send)
    send.on_text().to(graph.finish)
    model = ScriptedModel("Noted.")

    run = start(graph, model, 41, tools=[echo])

    assert run.result(60) == "Noted."
    assert [(event.node, event.tool) for event in events_of(run, "tool_finished")] == [("add", "add")]
    assert (offered(model.requests[0]), said(model.requests[0].messages)) == (["echo"], ["Result of the tool add: 42"])


def test_a_fixed_tool_keeps_its_approval_and_gives_bad_arguments_an_error_result(start):
    @tool(approval=True)
    def refund(amount: int) -> str:
        return f"refunded {amount}"

    graph = chain(nodes.call_tool(refund), input=dict, output=ToolResult)

    run = start(graph, ScriptedModel(), {"amount": 5})
    run.approve(until(run.pending)[0].id)

    assert run.result(60)["text"] == "refunded 5"
    assert start.client.submit("agent", {"amount": "lots"}).result(60)["is_error"]


def test_appending_to_the_prompt_calls_no_model_and_passes_the_input_on(start):
    append = nodes.append_prompt(str, user=lambda text: f"I will say {text}", system="Be brief.")
    again = nodes.append_prompt(str, "again", system="Be brief.")
    model = ScriptedModel("Ok.")

    run = start(chain(append, again, single_run()), model, "hello", system="You help.")

    assert run.result(60) == "Ok."
    assert [request.system for request in model.requests] == ["You help.\n\nBe brief."]
    assert said(run.history()) == ["I will say hello", "hello", "Ok."]


def test_a_structured_request_gives_up_after_its_repairs(start):
    model = ScriptedModel(default="many")

    with pytest.raises(RunFailed, match="no valid int in 2 tries"):
        start(chain(nodes.llm_request_structured(int, repairs=1), output=int), model).result(60)


@pytest.mark.parametrize(
    ("build", "advice"),
    [
        (lambda: nodes.call_tool(len), "@tool"),
        (lambda: nodes.append_prompt(str), "user=, system="),
        (lambda: nodes.append_prompt("Be brief.", user="x"), "type of the value"),
        (lambda: nodes.compress_history(nodes.WholeHistory()), "type of the value"),
        (lambda: nodes.compress_history(str, form=nodes.WholeHistory), r"nodes.WholeHistory\(\)"),
    ],
)
def test_a_node_that_is_built_wrongly_says_how_to_build_it(build, advice):
    with pytest.raises(ConfigError, match=advice):
        build()
