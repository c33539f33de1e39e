"""Every function that a user gives us is called rightly, or refused where it is given."""

import functools
import uuid
from collections.abc import AsyncIterator, Awaitable, Iterator
from unittest.mock import Mock

import pytest

from agentq import Agent, ConfigError, Context, Graph, Hooks, Message, ReadContext, Reply, nodes
from agentq.strategies import Action, goap, single_run_with_history_compression
from agentq.testing import ScriptedModel, call
from tests.support.graphs import failure, line


async def never(value):
    return False


async def never_later(value):
    return never(value)


class Never:
    async def __call__(self, value):
        return False


def hidden(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


def by_type(context: ReadContext, value: str = ""):
    return context.agent != "agent" or value != "x"


def by_keyword(value, *, ctx):
    return ctx.agent != "agent" or value != "x"


@pytest.mark.parametrize(
    "condition",
    [
        lambda value: never(value),
        lambda value: never_later(value),
        hidden(never),
        functools.partial(Never()),
        by_type,
        by_keyword,
        lambda ctx, value=None: ctx.agent != "agent" or value != "x",
        lambda value, wanted="x": value != wanted,
        "y".__eq__,
        str.isdigit,
        Mock(return_value=False),
    ],
)
def test_a_condition_that_is_false_is_false_however_it_is_written(start, condition):
    graph = Graph("choose", input=str, output=str)
    graph.start.when(condition).transform(lambda value: "taken").to(graph.finish)
    graph.start.to(graph.finish)

    assert start(graph, "x").result(60) == "x"


def test_a_test_of_a_tool_call_is_awaited_too(start):
    graph = Graph("choose", input=Reply, output=str)
    graph.start.on_tool_call(lambda made: never(made)).transform(lambda made: "taken").to(graph.finish)
    graph.start.on_tool_call(lambda ctx, made: ctx.agent).transform(lambda made: made.name).to(graph.finish)

    assert start(graph, Reply(message=Message.assistant(tool_calls=[call("look")]))).result(60) == "look"


def words(text: str) -> Iterator[str]:
    yield from text.split()


async def lengths(ctx: Context, items: list[str]) -> AsyncIterator[int]:
    for item in items:
        await ctx.asleep(0)
        yield len(item)


async def add(numbers: list[int], start: int) -> int:
    return sum(numbers, start)


class Show:
    def __call__(self, number: int, /, *, ctx: Context) -> Awaitable[str]:
        return ctx.aonce("show", lambda: f"{ctx.node} {number}")


def test_a_node_may_be_a_generator_a_partial_or_an_object(start):
    assert start(line(words, lengths, functools.partial(add, start=100), Show()), "a bcd").result(60) == "Show 104"


async def async_system(ctx):
    return f"For {ctx.agent}."


async def ask_async(ctx: Context, text: str) -> str:
    return (await ctx.llm.acall(text)).text


@pytest.mark.parametrize("strategy", [None, ask_async])
@pytest.mark.parametrize("system", [async_system, lambda: "For agent.", lambda ctx=None: f"For {ctx.agent}."])
def test_a_system_prompt_may_be_async_or_take_no_context(start, strategy, system):
    model = ScriptedModel(default=lambda request: request.system)

    assert start(strategy, "Hi.", system=system, model=model).result(60) == "For agent."


def test_a_system_prompt_that_cannot_be_had_fails_the_run_with_the_cause(start):
    async def read(ctx: Context, text: str) -> str:
        return ctx.llm.system

    assert "async code cannot wait for it here" in failure(start(read, "", system=async_system)).message
    assert "its function gave ['a']" in failure(start(None, "Hi.", system=lambda: ["a"])).message


def test_an_id_generator_may_give_any_object(start):
    run = start(None, "Hi.", model=ScriptedModel("Hello."), id_generator=uuid.uuid4)
    run.result(60)

    assert [uuid.UUID(id).version for id in (run.id, *(message.id for message in run.history()))] == [4, 4, 4]


def test_hooks_may_be_set_on_the_instance_static_or_given_arguments_by_a_decorator(start):
    def with_mark(method):
        @functools.wraps(method)
        def wrapper(*args):
            return method(*args, "!")

        return wrapper

    class Marks(Hooks):
        def __init__(self):
            self.before_run = lambda ctx, text: f"{text}a"

        @staticmethod
        async def after_node(ctx, text):
            return f"{text}b"

        @with_mark
        def after_run(self, ctx, text, mark):
            return text + mark

    assert start(line((str, {"name": "same", "input": str})), "", hooks=Marks()).result(60) == "ab!"


def test_the_ready_nodes_and_strategies_await_their_callbacks(start):
    async def greeting(name):
        return f"I am {name}."

    model = ScriptedModel(default=lambda request: f"{request.system} {request.messages[0].text}")
    append = nodes.append_prompt(str, user=greeting, system=lambda ctx, name: greeting(ctx.agent))
    graph = line(append, single_run_with_history_compression(when=never))
    step = Action("up", effect=lambda number: number + 1, execute=lambda ctx, number: number + 1)
    free = Action("jump", precondition=hidden(never), effect=lambda number: 2, execute=lambda ctx, number: 99, cost=0)

    assert (start(graph, "Ann", model=model).result(60), len(model.requests)) == ("I am agent. I am Ann.", 1)
    assert start(goap([free, step], state=int, goal=lambda number: number >= 2), 0).result(60) == 2


class NoContext(Hooks):
    def before_tool(self, call): ...


class EventWithContext(Hooks):
    def on_event(self, ctx, event): ...


def only_context(ctx: ReadContext): ...


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda graph: graph.start.when(Never()), "must be a plain function"),
        (lambda graph: graph.start.when(words), "yields"),
        (lambda graph: graph.start.when(lambda: True), r"condition must be a function of \(value\) or \(ctx, value\)"),
        (lambda graph: graph.start.when(lambda value, ctx: True), "has the context where its value belongs"),
        (lambda graph: graph.start.when(only_context), "has the context where its value belongs"),
        (lambda graph: graph.start.transform(lambda a, b, c: a), "transform must be a function of"),
        (
            lambda graph: graph.node(lambda value, *, extra: 1, name="n", input=str, output=int),
            "'n' must be a function",
        ),
        (lambda graph: graph.node(functools.cache(ask_async)), "functools cannot cache that"),
        (lambda graph: Agent("a", system=lambda ctx, more: ""), r"system prompt .* \(\) or \(ctx\)"),
        (lambda graph: Agent("a", system=["Be brief."]), "must be text"),
        (lambda graph: Agent("a", id_generator="abc"), r"id_generator .* must be a function of \(\)"),
        (lambda graph: Agent("a", id_generator=functools.partial(never, 1)), "must be a plain function"),
        (lambda graph: Agent("a", hooks=NoContext()), r"NoContext.before_tool must be a function of \(ctx, call\)"),
        (lambda graph: Agent("a", hooks=EventWithContext()), r"on_event must be a function of \(event\)"),
        (lambda graph: nodes.append_prompt(str, user=lambda: "Hi."), "user= of the node 'append' must be a function"),
        (lambda graph: nodes.choose_tools(str, task=words), "task= of the node 'choose_tools' must return"),
        (lambda graph: single_run_with_history_compression(when=lambda: True), "when= must be a function"),
    ],
)
def test_a_callback_that_could_not_be_called_is_refused_where_it_is_given(mistake, message):
    with pytest.raises(ConfigError, match=message):
        mistake(Graph("g"))


def test_an_object_may_give_its_methods_before_it_is_whole(start):
    class Flow:
        def __init__(self):
            self.graph = line(self.mark)
            self.sign = "!"

        def __repr__(self):
            return self.sign

        def mark(self, text: str) -> str:
            return text + self.sign

    assert start(Flow().graph, "a").result(60) == "a!"
