"""Branches that run at once, on any worker, each on its own copy of the context."""

from collections.abc import Awaitable, Callable, Sequence
from functools import reduce
from operator import or_
from typing import Any, overload

from pydantic import StrictInt
from typing_extensions import TypeForm, TypeVar

from agentq import ConfigError, Context, Graph, RunFailed, Strategy
from agentq.strategies.subgraphs import input_type, output_type

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")


@overload
def parallel_select(
    name: str, branches: "Sequence[Strategy[A, B]]", select: Callable[[list[B]], int | Awaitable[int]]
) -> Graph[A, B]: ...
@overload
def parallel_select(
    name: str, branches: "Sequence[Strategy[A, B]]", select: Callable[[Context, list[B]], int | Awaitable[int]]
) -> Graph[A, B]: ...
def parallel_select(name: str, branches: Sequence[Any], select: Callable[..., Any]) -> Graph[Any, Any]:
    """Runs several strategies at once on one input, and goes on with the output and the context of one of them.

        parallel_select("best", [writer] * 3, lambda drafts: drafts.index(min(drafts, key=len)))

    Args:
        branches: Each gets its own copy of the history and storage. If one fails, so does the run.
        select: Gives the winner's index. It is a node of `(outputs)` or `(ctx, outputs)`, and may call the model.
    """
    graphs, input, output = _prepared(name, branches)
    # As a branch, `select` is a task that may call the model, and its choice is recorded.
    # The underscore keeps its name apart from those of the other branches.
    judge: Graph[Any, Any] = Graph("_judge", input=_list_of(output), output=int)
    judge.start.to(judge.node(select, name="select", input=_list_of(output), output=StrictInt)).to(judge.finish)

    def fork(ctx: Context, value: Any) -> Any:
        ends = ctx.branch([(branch, value) for branch in graphs])
        index = ctx.branch([(judge, [end.output for end in ends])])[0].output
        if index not in range(len(ends)):
            raise RunFailed(f"Its select gave {index}, and must give an index from 0 to {len(ends) - 1}.")
        ctx.adopt(ends[index])
        return ends[index].output

    graph: Graph[Any, Any] = Graph(name, input=input, output=output)
    graph.start.to(graph.node(fork, input=input, output=output, branches=[*graphs, judge])).to(graph.finish)
    return graph


@overload
def parallel_fold(
    name: str, branches: "Sequence[Strategy[A, B]]", fold: Callable[[list[B]], C | Awaitable[C]], *, output: TypeForm[C]
) -> Graph[A, C]: ...
@overload
def parallel_fold(
    name: str,
    branches: "Sequence[Strategy[A, B]]",
    fold: Callable[[Context, list[B]], C | Awaitable[C]],
    *,
    output: TypeForm[C],
) -> Graph[A, C]: ...
def parallel_fold(name: str, branches: Sequence[Any], fold: Callable[..., Any], *, output: Any) -> Graph[Any, Any]:
    """Runs several strategies at once on one input, and merges their outputs. Their changes to the context are dropped.

    Args:
        branches: Each gets its own copy of the history and storage. If one fails, so does the run.
        fold: Merges them. It is a node of `(outputs)` or `(ctx, outputs)`, and may call the model.
        output: The type that `fold` gives.
    """
    graphs, input, each = _prepared(name, branches)

    def fork(ctx: Context, value: Any) -> Any:
        return [end.output for end in ctx.branch([(branch, value) for branch in graphs])]

    graph: Graph[Any, Any] = Graph(name, input=input, output=output)
    forked = graph.start.to(graph.node(fork, input=input, output=_list_of(each), branches=graphs))
    forked.to(graph.node(fold, name="fold", input=_list_of(each), output=output)).to(graph.finish)
    return graph


def parallel_map(name: str, strategy: "Strategy[A, B]") -> Graph[list[A], list[B]]:
    """Runs a strategy on each item of a list, all at once, and gives the outputs in the items' order.

    The context stays as it was. There may be 1,000 items, and every branch's nodes count towards `max_steps`.
    """
    branch = Graph.of(strategy)
    input, output = _list_of(input_type(branch)), _list_of(output_type(branch))

    def fork(ctx: Context, items: list[A]) -> list[B]:
        return [end.output for end in ctx.branch([(branch, item) for item in items])]

    graph: Graph[list[A], list[B]] = Graph(name, input=input, output=output)
    graph.start.to(graph.node(fork, input=input, output=output, branches=[branch])).to(graph.finish)
    return graph


def _prepared(name: str, branches: Sequence[Any]) -> tuple[list[Graph[Any, Any]], Any, Any]:
    """The branches as graphs, the input type of the first, and the union of their output types."""
    if not isinstance(branches, Sequence) or not branches:
        raise ConfigError(f"{name!r} needs a list of branches with at least one strategy in it.")
    # A strategy that is listed twice must be one graph, since a branch's name is its path.
    made: dict[int, Graph[Any, Any]] = {id(branch): Graph.of(branch) for branch in branches}
    graphs = [made[id(branch)] for branch in branches]
    return graphs, input_type(graphs[0]), reduce(or_, map(output_type, graphs))


def _list_of(item: Any) -> Any:
    return list[item]
