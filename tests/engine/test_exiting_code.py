"""Code outside a step's time-out that raises what is no `Exception` fails as itself, not as a dead worker."""

import asyncio

import pytest

from agentq import Graph, Hooks
from agentq.testing import ScriptedModel, call
from tests.support.graphs import failure, results

on_each_error = pytest.mark.parametrize("error", [SystemExit(0), asyncio.CancelledError()], ids=repr)


@on_each_error
def test_in_a_hook_after_a_tool_it_is_the_calls_error(start, error):
    def look() -> str:
        return "seen"

    class Leaving(Hooks):
        async def after_tool(self, ctx, result):
            raise error

    run = start(None, "Go.", model=ScriptedModel(call("look"), "Done."), tools=[look], hooks=Leaving())

    (result,) = results(run)
    assert result.is_error and repr(error) in result.text


@on_each_error
def test_in_a_condition_it_fails_the_run(start, error):
    def leave(text):
        raise error

    graph = Graph("leaving", input=str, output=str)
    graph.start.to(graph.finish, when=leave)

    assert repr(error) in failure(start(graph, "")).message
