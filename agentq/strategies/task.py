"""Subgraphs in which the model works on a task until it calls a finish tool."""

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypedDict, Unpack, overload

from pydantic import BaseModel, Field, PydanticUserError, TypeAdapter, create_model
from pydantic_core import to_json
from typing_extensions import TypeForm, TypeVar

from agentq import ConfigError, Context, Graph, Message, Node, ReadContext, StorageKey, Tool, ToolResult, nodes
from agentq.core.callables import Callback, check_options
from agentq.nodes import Prompt
from agentq.strategies.tool_loop import ToolCalls, ToolLoop

A = TypeVar("A", default=str)
B = TypeVar("B", default=str)
T = TypeVar("T")

FINISH = "finish_task"


class TaskOptions(TypedDict, total=False):
    tools: Iterable[Any] | None
    """The tools that the model has for the task. By default, all."""
    choose_tools: bool
    """Has the model first narrow the tools for the task, in one more call."""
    model: str | None
    """The name of the model to use for the task."""
    mode: ToolCalls
    """Whether the calls of one reply run in turn or at once."""


class Verdict(BaseModel):
    """A judgement of some work."""

    successful: bool = Field(description="Whether the work is right and complete.")
    feedback: str = Field(default="", description="What is wrong with it, and how to put that right.")


class Verification(Verdict, Generic[T]):
    """A verdict, with what it is about."""

    input: T


@overload
def subgraph_with_task(
    name: str,
    task: Callable[[A], Prompt],
    *,
    input: TypeForm[A] = ...,
    output: TypeForm[B] = ...,
    **options: Unpack[TaskOptions],
) -> Graph[A, B]: ...
@overload
def subgraph_with_task(
    name: str,
    task: Callable[[ReadContext, A], Prompt],
    *,
    input: TypeForm[A] = ...,
    output: TypeForm[B] = ...,
    **options: Unpack[TaskOptions],
) -> Graph[A, B]: ...
def subgraph_with_task(
    name: str, task: Callable[..., Prompt], *, input: Any = str, output: Any = str, **options: Unpack[TaskOptions]
) -> Graph[Any, Any]:
    """Has the model work on a task, with tools, until it hands in a typed result by calling `finish_task`.

        clarify = subgraph_with_task("clarify", lambda wish: f"Settle on a trip: {wish}", output=Trip)

    Args:
        task: Makes the prompt: a plain function of `(input)` or `(ctx, input)`.
        input: The type that the subgraph takes.
        output: The type of the result, whose fields are the parameters of `finish_task`.
        tools: The tools that the model has for the task. By default, all.
        choose_tools: Has the model first narrow the tools for the task, in one more call.
        model: The name of the model to use for the task.
        mode: Whether the calls of one reply run in turn or at once.
    """
    graph, begin, end = _task_graph(name, task, input, output, output, options)
    graph.start.transform(task).to(begin)
    end.to(graph.finish)
    return graph


@overload
def subgraph_with_verification(
    name: str, task: Callable[[A], Prompt], *, input: TypeForm[A] = ..., **options: Unpack[TaskOptions]
) -> Graph[A, Verification[A]]: ...
@overload
def subgraph_with_verification(
    name: str, task: Callable[[ReadContext, A], Prompt], *, input: TypeForm[A] = ..., **options: Unpack[TaskOptions]
) -> Graph[A, Verification[A]]: ...
def subgraph_with_verification(
    name: str, task: Callable[..., Prompt], *, input: Any = str, **options: Unpack[TaskOptions]
) -> Graph[Any, Any]:
    """A task whose result is the model's verdict on the input. Its arguments are those of `subgraph_with_task`.

    It judges once. To redo work until it passes, loop with an edge, or make it the `check` of `subgraph_with_retry`.
    """
    output, kept = Verification[input], StorageKey(f"agentq.{name}.input", input)
    graph, begin, end = _task_graph(name, task, input, Verdict, output, options)

    def keep(ctx: Context, value: Any) -> Any:
        ctx.storage.set(kept, value)
        return value

    def report(ctx: Context, verdict: Verdict) -> Any:
        value = ctx.storage.get_value(kept)
        ctx.storage.remove(kept)
        return output(successful=verdict.successful, feedback=verdict.feedback, input=value)

    graph.start.to(graph.node(keep, input=input, output=input)).transform(task).to(begin)
    end.to(graph.node(report, output=output)).to(graph.finish)
    return graph


def _task_graph(
    name: str, task: object, input: Any, result: Any, output: Any, options: TaskOptions
) -> tuple[Graph[Any, Any], Node[Prompt, Any], Node[Any, Any]]:
    """A graph with both ends open: the node that takes the task's prompt, and the one that gives its `result`."""
    check_options(options, TaskOptions.__annotations__, f"The task {name!r}")
    if not callable(task):
        raise ConfigError(
            f"The task {name!r} needs a plain function that makes a prompt: lambda input: f'Do {{input}}'."
        )
    Callback(task, f"The task {name!r}", "input", plain=True, yields=True)  # An edge calls it, but would not name it.
    finish, tools, model = _Finish(name, result), options.get("tools"), options.get("model")
    graph: Graph[Any, Any] = Graph(
        name, input=input, output=output, tools=tools, extra_tools=[finish.tool], model=model
    )
    loop = ToolLoop(graph, options.get("mode", ToolCalls.SEQUENTIAL), calls_only=True)
    begin = loop.request("ask", Prompt, Message.user)
    if options.get("choose_tools"):
        choose = graph.add(nodes.choose_tools(Prompt, task=lambda prompt: prompt, keep=[FINISH]))
        choose.to(begin)
        begin = choose

    def finished(ctx: ReadContext, results: list[ToolResult]) -> bool:
        return bool(finish.accepted(ctx, results))

    def conclude(ctx: Context, results: list[ToolResult]) -> Any:
        value = finish.accepted(ctx, results)[0]
        ctx.llm.append(Message.tool(results))
        return value

    end = loop.execute.to(graph.node(conclude, output=result), when=finished)
    loop.execute.to(loop.request("send", list[ToolResult], Message.tool))
    return graph, begin, end


class _Finish:
    """The finish tool. A tool's parameters are an object, so any other type of result goes inside one."""

    def __init__(self, task: str, result: Any) -> None:
        try:
            self._arguments: TypeAdapter[Any] = TypeAdapter(result)
            self._wrapped = "properties" not in self._arguments.json_schema()
        except PydanticUserError:
            raise ConfigError(f"The task {task!r} gives {result!r}, which is not JSON. Use a pydantic model.") from None
        if self._wrapped:
            self._arguments = TypeAdapter(create_model(FINISH, result=(result, ...)))
        self.tool: Tool[..., Any] = Tool(
            name=FINISH,
            description="Ends the task and hands in its result. Call it once the task is done: text ends nothing.",
            schema=self._arguments.json_schema(),
            function=self._parse,
            bind=self._bind,
        )

    def accepted(self, ctx: ReadContext, results: list[ToolResult]) -> list[Any]:
        """What the finish calls that succeeded handed in. A result's text may be cut short, so this reads the calls."""
        ids = {result.call_id for result in results if result.name == FINISH and not result.is_error}
        values = []
        for call in ctx.history[-1].tool_calls if ids else []:
            if call.id in ids:
                try:
                    values.append(self._parse(call.arguments))
                except ValueError:  # An error hook made a success of the call.
                    continue
        return values

    def _parse(self, arguments: dict[str, Any]) -> Any:
        parsed = self._arguments.validate_json(to_json(arguments))
        return parsed.result if self._wrapped else parsed

    def _bind(self, arguments: dict[str, Any]) -> Callable[[object], str]:
        self._parse(arguments)
        return lambda ctx: "The task is finished."
