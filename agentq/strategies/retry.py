"""Runs a strategy again, with feedback, until a check accepts its output."""

from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar, overload

from pydantic import BaseModel, StrictBool

from agentq import ConfigError, Context, Graph, Node, StorageKey, Strategy
from agentq.strategies.prompts import tag
from agentq.strategies.subgraphs import input_type, output_type
from agentq.strategies.task import Verdict

A = TypeVar("A")
B = TypeVar("B")

Judgement = bool | Verdict

_REJECTED = "An earlier attempt at the next task was rejected, with this feedback:"


class RetryResult(BaseModel, Generic[B]):
    """What `subgraph_with_retry` gives, also when no attempt was accepted."""

    output: B
    """That of the last attempt, accepted or not."""
    success: bool
    """Whether the check accepted it."""
    attempts: int


@overload
def subgraph_with_retry(
    name: str,
    strategy: "Strategy[A, B]",
    check: Callable[[B], Judgement | Awaitable[Judgement]],
    *,
    max_attempts: int = 3,
) -> Graph[A, RetryResult[B]]: ...
@overload
def subgraph_with_retry(
    name: str,
    strategy: "Strategy[A, B]",
    check: Callable[[Context, B], Judgement | Awaitable[Judgement]] | Graph[B, Any],
    *,
    max_attempts: int = 3,
) -> Graph[A, RetryResult[B]]: ...
def subgraph_with_retry(name: str, strategy: Any, check: Any, *, max_attempts: int = 3) -> Graph[Any, Any]:
    """Runs a strategy until a check accepts its output, and gives a `RetryResult`.

    Each attempt starts from the context before the first, plus the feedback so far, and the last one's is kept. An
    exception is no rejection: it fails the run.

    Args:
        check: Gives a bool or a `Verdict`. It is a function of `(output)` or `(ctx, output)`, which may be async, or
            a graph, such as a verification.
        max_attempts: After this many the result has `success=False`, and the run goes on.
    """
    if not isinstance(max_attempts, int) or max_attempts < 1:
        raise ConfigError(f"The retry {name!r} has max_attempts={max_attempts!r}. Use a whole number from 1.")
    work: Graph[Any, Any] = Graph.of(strategy)
    input, output = input_type(work), output_type(work)
    kept, result = StorageKey(f"agentq.{name}.output", output), RetryResult[output]  # type: ignore[valid-type]
    attempt = _attempt(work, check, kept)

    def retry(ctx: Context, value: Any) -> Any:
        for attempts in range(1, max_attempts + 1):
            (end,) = ctx.branch([(attempt, value)])
            if end.output.successful or attempts == max_attempts:
                break
            if end.output.feedback.strip():
                ctx.llm.append(f"{_REJECTED}\n{tag('feedback', end.output.feedback)}")
        ctx.adopt(end)
        last = ctx.storage.get_value(kept)
        ctx.storage.remove(kept)
        return result(output=last, success=end.output.successful, attempts=attempts)

    graph: Graph[Any, Any] = Graph(name, input=input, output=result)
    graph.start.to(graph.node(retry, input=input, output=result, branches=[attempt])).to(graph.finish)
    return graph


def _attempt(work: Graph[Any, Any], check: Any, kept: StorageKey[Any]) -> Graph[Any, Verdict]:
    """The work and its check share a branch, so that the check sees the attempt's history and storage."""
    output = output_type(work)
    graph: Graph[Any, Verdict] = Graph("attempt", input=input_type(work), output=Verdict)

    def keep(ctx: Context, value: Any) -> Any:
        ctx.storage.set(kept, value)
        return value

    judge: Node[Any, Any]
    if isinstance(check, Graph):
        judge = graph.add(check, name="check")
    else:
        judge = graph.node(check, name="check", input=output, output=StrictBool | Verdict)
    graph.start.to(graph.add(work, name="work")).to(graph.node(keep, input=output, output=output)).to(judge)
    judge.transform(lambda said: Verdict(successful=said) if isinstance(said, bool) else said).to(graph.finish)
    return graph
