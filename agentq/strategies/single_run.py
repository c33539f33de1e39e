"""Call the model, run the tools it asks for, and repeat until it answers."""

from enum import StrEnum
from typing import Any

from agentq import Context, Graph, Node, nodes
from agentq.nodes import Prompt


class ToolCalls(StrEnum):
    SEQUENTIAL = "sequential"
    """All calls of a reply, one after another."""
    PARALLEL = "parallel"
    """All calls of a reply at once. The tools must not share state."""
    SINGLE_RUN_SEQUENTIAL = "single_run_sequential"
    """One call a turn."""


def single_run(
    mode: ToolCalls = ToolCalls.SEQUENTIAL, *, output: Any = str, name: str = "single_run"
) -> Graph[Any, Any]:
    graph: Graph[Any, Any] = Graph(name, input=Prompt, output=output)
    one_at_a_time = mode == ToolCalls.SINGLE_RUN_SEQUENTIAL
    ask = graph.add(nodes.llm_request(parallel_calls=not one_at_a_time))
    execute = graph.add(nodes.execute_tools(parallel=mode == ToolCalls.PARALLEL))
    send = graph.add(nodes.send_results(parallel_calls=not one_at_a_time))
    end: Node[Any, Any] = graph.finish
    if output is not str:

        def shape(ctx: Context, text: str) -> Any:
            return ctx.llm.call("Give your final answer in the required form.", output=output)

        end = graph.node(shape, output=output)
        end.to(graph.finish)
    graph.start.to(ask)
    execute.to(send)
    for request in (ask, send):
        request.on_tool_calls().transform(lambda calls: calls[:1] if one_at_a_time else calls).to(execute)
        request.on_text().to(end)
    return graph
