"""What agentq.testing gives users. Each assertion is shown to fail when it should."""

import subprocess
import sys
from dataclasses import dataclass

import pytest

from agentq import Agent, App, ConfigError, Context, Graph, Hooks, Message, RunFailed, StorageKey, ToolError, tool
from agentq.strategies import single_run
from agentq.testing import Probe, ScriptedModel, call, local_client, mock_tool, next_pending
from tests.support.graphs import failure, line, results

NAME = StorageKey("name", str)


@tool
def stock(sku: str, warehouse: str = "main") -> int:
    raise AssertionError("The real tool ran.")


def test_a_scripted_model_tries_its_rules_then_its_sequence_then_its_default(local):
    model = ScriptedModel("first", "second", default=lambda request: request.messages[-1].text[::-1])
    model.on("Hi", "exact").on_containing("Hi", "part").when(lambda message: message.text.isdigit(), {"a": 1})
    client = local(Agent("a", model=model))

    outputs = [client.submit("a", text).result(60) for text in ("Hi", "x", "Hi there", "42", "y", "abc")]

    assert outputs == ["exact", "first", "part", '{"a":1}', "second", "cba"]


def test_a_scripted_call_may_name_a_plain_function_as_an_agents_tools_may(start):
    def double(number: int) -> int:
        return 2 * number

    model = ScriptedModel(call(double, number=4), "Done.")

    assert [result.text for result in results(start(None, "Go.", tools=[double], model=model))] == ["8"]


def test_a_scripted_models_rules_and_answers_may_be_async(start):
    async def never(message):
        return False

    async def reverse(request):
        return request.messages[-1].text[::-1]

    assert start(None, "abc", model=ScriptedModel(reverse).when(never, "Wrong.")).result(60) == "cba"


def test_a_scripted_dataclass_is_sent_as_json(start):
    @dataclass
    class Count:
        units: int

    assert start(None, "Go.", model=ScriptedModel(Count(7))).result(60) == '{"units":7}'


def test_a_mock_raises_an_exception_that_is_given_as_its_class(start):
    def ping() -> str:
        return "pong"

    with mock_tool(mocked := tool(ping), ConnectionError):
        (result,) = results(start(None, "Go.", tools=[mocked], model=ScriptedModel(call(ping), "Done.")))

    assert result.is_error and result.text.startswith("ConnectionError")


def test_a_scripted_model_with_no_answer_fails_the_run_with_the_message_that_it_got(start):
    assert "no answer for ['Hi.']" in failure(start(None, "Hi.", model=ScriptedModel())).message


def test_a_mock_answers_by_its_rules_behind_the_real_validation_and_is_undone(start):
    async def count(sku):
        return len(sku)

    calls = [call(stock, sku="A", warehouse="north"), *(call(stock, sku=sku) for sku in ("B", "long", "C", 5))]
    with mock_tool(stock, 7) as mock:
        mock.on({"sku": "A"}, 1).on({"sku": "B"}, ToolError("Gone.")).when(lambda it: len(it["sku"]) > 1, count)
        given = results(start(None, "Go.", tools=[stock], model=ScriptedModel(calls, "Done.")))

    assert [result.text[:27] for result in given] == ["1", "Gone.", "4", "7", "The arguments are not valid"]
    assert sorted(arguments["sku"] for arguments in mock.calls) == ["A", "B", "C", "long"]
    (real,) = results(start(None, "Go.", tools=[stock], model=ScriptedModel(calls[1], "Done.")))
    assert "The real tool ran" in real.text


def test_the_model_and_a_mock_reach_a_child_agents_graph_and_leave_the_app_as_it_was():
    child = Agent("child", strategy=line(single_run(), tools=[stock]))
    app = App(Agent("boss", tools=[child.as_tool()]), tool_result_characters=200)
    model = ScriptedModel(call("child", input="Count."), call(stock, sku="A"), "Seven.", "Done.")

    with local_client(app, model=model) as client, mock_tool(stock, "7" * 300):
        assert client.submit("boss", "Go.").result(60) == "Done."

    assert "100 characters left out" in model.requests[2].messages[-1].tool_results[0].text
    assert [agent.model.name for agent in app.runtime.agents.values()] == ["claude-sonnet-5-6"] * 2


def test_mistakes_in_setting_up_a_test_are_named():
    with pytest.raises(ConfigError, match="Decorate the function with @tool"), mock_tool(stock.function):
        pass
    with pytest.raises(ConfigError, match="is not a model"), local_client(Agent("a"), model="An answer."):
        pass


@pytest.mark.parametrize(("enter_twice", "careless"), [(False, 1), (True, 2)])
def test_entering_twice_repeats_only_the_side_effects_outside_once(enter_twice, careless):
    effects = []

    async def notify(ctx: Context, text: str) -> str:
        effects.append("careless")
        await ctx.aonce("careful", lambda: effects.append("careful"))
        return text

    class Counting(Hooks):
        def after_node(self, ctx, output):
            effects.append(ctx.node)

    agent = Agent("a", strategy=line(notify, single_run(name="in")), tools=[stock], hooks=Counting())
    model = ScriptedModel(call(stock, sku="A"), "Done.")
    with local_client(agent, model=model, enter_twice=enter_twice) as client, mock_tool(stock, 7) as mock:
        assert client.submit("a", "Go.").result(60) == "Done."

    assert effects.count("careless") == careless
    assert [item for item in effects if item != "careless"] == ["careful", "notify", "in/ask", "in/execute", "in/send"]
    assert (len(model.requests), len(mock.calls)) == (2, 1)


def test_next_pending_fails_at_once_if_the_run_ends_instead(start):
    with pytest.raises(AssertionError, match="ended with 'x'"):
        next_pending(start(line(), "x"))
    with pytest.raises(RunFailed, match="no answer"):
        next_pending(start(None, "x", model=ScriptedModel()))


USERS_TESTS = """
import sys
import uuid

def test_the_plugin_loads_nothing_heavy():
    assert not {"celery", "pydantic", "redis"} & sys.modules.keys()

def test_a_careless_node(agentq_client):
    from agentq import Agent, Context

    def careless(ctx: Context, text: str) -> None:
        ctx.once(uuid.uuid4().hex, int)

    agentq_client(Agent("a", strategy=careless)).submit("a", "").result(60)
"""


def test_another_project_gets_the_fixture_and_the_flag_with_no_set_up(tmp_path):
    (tmp_path / "test_mine.py").write_text(USERS_TESTS)
    others = [f"-pno:{name}" for name in ("schemathesis", "hypothesispytest", "anyio", "xdist")]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", "--agentq-enter-twice", *others]

    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert "1 failed, 1 passed" in report.stdout and "did not repeat itself" in report.stdout, report


@pytest.fixture
def probe():
    def greet(ctx: Context, text: str) -> str:
        return f"{text} {ctx.storage.get(NAME)} {len(ctx.history)} {ctx.node} {[it.name for it in ctx.llm.tools]}"

    def ask(ctx: Context, text: str) -> str:
        return ctx.ask(text) if text.endswith("?") else ctx.llm.call(text).text

    graph = Graph("test")
    shout = line((str.upper, {"name": "shout", "input": str, "output": str}), name="side")
    inner = graph.add(line((greet, {"branches": [shout]}), tools=[stock]), name="inner")
    asking = graph.node(ask)
    graph.start.to(inner)
    inner.when(lambda ctx, text: ctx.storage.get(NAME) == text).transform(str.title).to(asking).to(graph.finish)
    inner.to(graph.finish, when=str.islower)
    return Probe(Agent("a", strategy=graph), model=ScriptedModel().on("Hi.", "Hello."))


def test_a_probe_finds_nodes_and_follows_edges(probe):
    inner = probe.subgraph("inner", input=str, output=str)

    probe.start.assert_always_goes_to(inner)
    probe.start.assert_reaches("ask")
    inner.start.assert_always_goes_to(probe.node("inner/greet", input=str))
    inner.node("greet").assert_always_goes_to(inner.finish)
    inner.assert_routes("ada", to=probe.finish)
    assert inner.assert_routes("ada", to="ask", storage={NAME: "ada"}) == "Ada"


def test_a_probe_runs_a_node_a_subgraph_a_branch_or_everything(probe):
    given = {"storage": {NAME: "Ada"}, "history": [Message.user("Earlier.")]}

    probe.node("inner/greet").assert_gives("Hi", "Hi Ada 1 inner/greet ['stock']", **given)
    probe.subgraph("inner").assert_gives("Hi", "Hi None 0 inner/greet ['stock']")
    probe.node("inner/greet/side/shout").assert_gives("hi", "HI")
    probe.node("ask").assert_gives("Hi.", "Hello.")
    assert probe.run("hi", storage={NAME: "ada"}).startswith("hi ada 0")


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        (lambda it: it.node("inner/gret"), "'inner' has no node 'gret'. Did you mean 'greet'?"),
        (lambda it: it.node("ask", input=int), "'ask' takes str, not int."),
        (lambda it: it.subgraph("inner", output=str | None), "'inner' gives str, not str | None."),
        (lambda it: it.subgraph("ask"), "'ask' is not a subgraph."),
        (lambda it: it.start.assert_always_goes_to("ask"), "Its edges: 'inner' (no condition)."),
        (lambda it: it.node("inner").assert_always_goes_to("finish"), "Its edges: 'ask' (when), 'finish' (islower)."),
        (lambda it: it.finish.assert_always_goes_to("finish"), "Its edges: none."),
        (lambda it: it.start.assert_always_goes_to("iner"), "Did you mean 'inner'?"),
        (lambda it: it.node("ask").assert_reaches("inner"), "No path leads from 'ask' to 'inner'."),
        (lambda it: it.node("ask").assert_reaches("ask"), "No path leads from 'ask' to 'ask'."),
        (lambda it: it.start.assert_reaches(it.node("inner/greet")), "are not in the same graph"),
        (lambda it: it.node("inner").assert_routes("a", to="ask"), "'a' goes to 'finish', not to 'ask'."),
        (lambda it: it.node("inner").assert_routes("A", to="ask"), "'A' goes nowhere, not to 'ask'."),
        (lambda it: it.node("ask").assert_gives("Hi.", "Bye."), "For 'Hi.', 'ask' gives 'Hello.', not 'Bye.'."),
        (lambda it: it.node("ask").run("Who?"), "'ask' waits for a person (Who?)."),
    ],
)
def test_a_false_claim_fails_and_says_what_is_true(probe, claim, message):
    with pytest.raises(AssertionError) as caught:
        claim(probe)

    assert message in str(caught.value)


def test_a_probe_can_route_from_the_start(probe):
    assert probe.start.assert_routes("x", to="inner") == "x"


def test_a_probe_never_calls_the_agents_own_model():
    with pytest.raises(RunFailed, match="The scripted model has no answer"):
        Probe(Agent("a")).node("ask").run("Hi.")
