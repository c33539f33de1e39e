"""An agent: a strategy, a model and tools, under a name."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Generic, TypedDict, Union, Unpack, overload

from pydantic import create_model
from pydantic_core import to_json
from typing_extensions import TypeVar

from agentq.context.base import ReadContext
from agentq.context.memory import MemoryStore
from agentq.core import limits
from agentq.core.budget import Budget
from agentq.core.callables import Callback, check_options
from agentq.core.run_context import Dependencies
from agentq.errors import ConfigError, choices
from agentq.graph import checks
from agentq.graph.blueprint import Blueprint, reachable
from agentq.graph.graph import AsyncStrategy, Graph, Strategy
from agentq.graph.hooks import HookChain, Hooks
from agentq.llm import endpoints
from agentq.llm.endpoints import Fallback
from agentq.llm.model import DEFAULT_MODEL, Model, ModelRequest
from agentq.local import invoking
from agentq.local.invoking import AsyncStream, Stream
from agentq.nodes import Prompt
from agentq.settings import Settings
from agentq.tools.context import run_agent
from agentq.tools.handoff import handoff_tool
from agentq.tools.parameters import Checked
from agentq.tools.registry import ToolRegistry, Tools
from agentq.tools.tool import AnyTool, ApprovalRule, EnabledRule, Tool

if TYPE_CHECKING:
    from agentq.client.options import SubmitOptions
    from agentq.client.run import Run
    from agentq.local.session import Session

Out = TypeVar("Out", default=Any)
Text = str | Awaitable[str]
AnyModel = str | Model | Fallback


class AgentOptions(TypedDict, total=False):
    """`Agent` says what each means."""

    description: str
    system: str | Callable[[ReadContext], Text] | Callable[[], Text] | None
    model: AnyModel | Callable[[ReadContext], AnyModel | Awaitable[AnyModel]]
    tools: Tools
    handoffs: Sequence[Agent[Any] | str]
    hooks: Hooks | Sequence[Hooks]
    max_steps: int
    max_tokens: int
    effort: str | None
    dependencies: Dependencies | None
    memory: MemoryStore | None
    budget: Budget | None
    retention: float | timedelta | None
    interrupt_before: Sequence[str]
    interrupt_after: Sequence[str]
    interrupt_timeout: float | timedelta | None
    id_generator: Callable[[], object] | None


class Agent(Generic[Out]):
    """A strategy, a model and tools, under a name. Host it with `App(agent)`, or run it here with `invoke`.

    With no `strategy`, it calls the model and runs the tools that each reply asks for, all at once, until a reply
    asks for none. Tools that share state need `strategy=single_run(ToolCalls.SEQUENTIAL)`.

        clerk = Agent("clerk", system="You answer for a shop.", tools=[in_stock])
        clerk.invoke("Do you have A1?")

    Args:
        name: Names it to clients, and names its queue: up to 64 letters, digits, `_` or `-`.
        strategy: What it does: a `Graph`, a function of `(ctx, input)`, or an object with such an `execute`.
        output: The type of its answer, if it has no `strategy`. By default, text.
        description: What it does, for the catalogue and for a model that has this agent as a tool.
        system: The system prompt: text, or a function of `()` or `(ctx)` that is called for each request and may be
            async.
        model: The name of a Claude model, a `Model` such as `Claude(...)`, a `Fallback`, or a function of `(ctx)` that
            gives one of these for each run.
        tools: What the model may call: tools, plain functions, `agent.as_tool()` and MCP servers.
        handoffs: The agents that the model may pass the conversation to. The run goes on as that agent, on its queue,
            and so do the later runs of its thread. A name stands for another agent of the same app.
        hooks: One `Hooks` instance, or several, which are applied in order.
        max_steps: The most nodes that one run may take, 200 by default. Past it, the run fails with `max_steps`.
        max_tokens: The most tokens in one reply, 16,000 by default.
        effort: How hard the model thinks, such as "low" or "high". By default, the model decides.
        dependencies: What `ctx.dependency(Type)` gives: a dict from types to objects, or a container with
            `get(type)`.
        memory: Where `ctx.memory` is kept, if not in Redis.
        budget: Each run's cap on tokens or dollars. A run that reaches it waits for a top-up.
        retention: How long an ended run is kept, in seconds. By default, the setting `run_retention_seconds`.
        interrupt_before: The paths of the nodes before which a run waits for `run.resume()`.
        interrupt_after: The paths of the nodes after which it does.
        interrupt_timeout: Seconds after which a run that nobody has resumed is cancelled.
        id_generator: A plain function that makes the ids of messages, and of runs in this process, such as
            `uuid.uuid4`.

    Raises:
        ConfigError: If an option is unknown or cannot be used. Its graph is checked when it is hosted or first run.
    """

    @overload
    def __init__(self, name: str, *, strategy: AsyncStrategy[Any, Out], **options: Unpack[AgentOptions]) -> None: ...
    @overload
    def __init__(self, name: str, *, strategy: Strategy[Any, Out], **options: Unpack[AgentOptions]) -> None: ...
    @overload
    def __init__(self, name: str, *, output: type[Out], **options: Unpack[AgentOptions]) -> None: ...
    @overload
    def __init__(self: Agent[str], name: str, **options: Unpack[AgentOptions]) -> None: ...
    @overload
    def __init__(self: Agent[Any], name: str, *, output: Any, **options: Unpack[AgentOptions]) -> None: ...
    def __init__(self, name: str, *, strategy: Any = None, output: Any = str, **options: Unpack[AgentOptions]) -> None:
        self.name = limits.check_name(name, "an agent")
        if strategy is not None and output is not str:
            raise ConfigError(f"The agent {name!r} has a strategy, which sets its output type. Drop output=.")
        if strategy is None:
            from agentq.strategies import ToolCalls, single_run  # Strategies are built on this module.

            strategy = single_run(ToolCalls.PARALLEL, output=output)
        self.graph: Graph[Any, Out] = Graph.of(strategy)
        self._options = options
        self._blueprint = _blueprint(name, self.graph, options)
        self._handoffs = _handoffs(name, options.get("handoffs", ()))
        self._session: Session | None = None
        self._output: Any = self.graph.finish.output.annotation
        self._opening = threading.Lock()

    def __repr__(self) -> str:
        return f"<Agent {self.name}>"

    def replace(self, **options: Unpack[AgentOptions]) -> Agent[Out]:
        """The same agent with some options changed, such as a scripted model for a test."""
        return Agent(self.name, strategy=self.graph, **(self._options | options))

    def as_tool(
        self,
        *,
        name: str | None = None,
        description: str | None = None,
        approval: ApprovalRule = False,
        enabled: EnabledRule = True,
    ) -> AnyTool:
        """A tool that runs this agent as a child run, which is cancelled with its parent and counted in its usage.

        The tool has one parameter, `input`. The child has a history of its own, and its failure is an error result.

        Args:
            name: What the model calls it. By default, the agent's name.
            description: What the model is told of it. By default, the agent's description.
            approval: Whether a call waits for a person first, as for `@tool`.
            enabled: Whether a run is offered it and may call it, as for `@tool`.
        """
        kind = self.graph.start.input
        arguments = create_model(self.name, input=(kind.annotation, ...))

        def bind(given: dict[str, Any]) -> Checked:
            # The child is given the model's own JSON, or its validators would be applied to their own results.
            values = dict(arguments.model_validate_json(to_json(given)))
            return Checked(values, lambda ctx: run_agent(ctx, self.name, given["input"]))

        return Tool(
            name=name or self.name,
            description=description or self._blueprint.description or f"Hands a task to the agent {self.name}.",
            schema=arguments.model_json_schema(),
            function=self.invoke,
            bind=bind,
            approval=approval,
            enabled=enabled,
            agent=self,
        )

    def invoke(self, input: Any, *, timeout: float | None = None, **options: Unpack[SubmitOptions]) -> Out:
        """Runs it to its end in this process, on a private Redis, and gives its output. For scripts and tests.

        Args:
            input: A prompt, or whatever its strategy takes.
            timeout: Seconds to wait. By default, there is no limit.
            options: Those of `Client.submit`, such as `thread` and `tenant`.

        Raises:
            InvalidInput: If the input does not fit its type.
            RunFailed: If the run fails. Its `code` says how.
            RunWaiting: If the run needs a person or a top-up. Its `run` can give either.
            TimeoutError: After `timeout`. The run is cancelled.
        """
        return invoking.result(self._submit(input, options), timeout)

    async def ainvoke(self, input: Any, *, timeout: float | None = None, **options: Unpack[SubmitOptions]) -> Out:
        """`invoke`, for async code. Cancelling the task cancels the run."""
        return await invoking.aresult(await asyncio.to_thread(self._submit, input, options), timeout)

    def stream(
        self, input: Any, *, timeout: float | None = None, children: bool = False, **options: Unpack[SubmitOptions]
    ) -> Stream[Out]:
        """Starts it as `invoke` does. Iterate for the events, and use `.run` to answer it or to get its result.

        ```python
        for event in agent.stream("Tell me a story."):
            if event.type == "text_delta":
                print(event.text, end="")
        ```
        """
        return Stream(self._submit(input, options), timeout, children)

    def astream(
        self, input: Any, *, timeout: float | None = None, children: bool = False, **options: Unpack[SubmitOptions]
    ) -> AsyncStream[Out]:
        """`stream`, for async code. The run starts when the stream is first iterated or awaited.

        With `children`, the events of its child runs come too.

            async for event in agent.astream("Tell me a story."):
                if event.type == "text_delta":
                    print(event.text, end="")
        """
        return AsyncStream(lambda: self._submit(input, options), timeout, children)

    def _submit(self, input: Any, options: SubmitOptions) -> Run[Out]:
        from agentq.local.session import Session  # Celery is slow to import, and defining an agent needs none of it.

        with self._opening:
            if self._session is None:
                agents = {agent.name: agent for agent in hosted([self])}
                settings = Settings()
                if "://" in (settings.files_url or ""):  # This session ends at exit, too late to empty a bucket.
                    settings = settings.model_copy(update={"files_url": None})
                self._session = Session(list(agents.values()), settings)
                if self._handoffs:  # Its output is that of whichever agent ends the run.
                    outputs = [agents[name].graph.finish.output.annotation for name in reachable(agents, self.name)]
                    self._output = Union[*outputs]
            self._session.host_children(lambda child: hosted([child]))
        return self._session.client.submit(self.name, input, output=self._output, **options)


def hosted(agents: Sequence[Agent[Any]]) -> list[Blueprint]:
    """These agents and those that they use as tools or hand off to, checked."""
    found: dict[str, Agent[Any]] = {}
    waiting = list(agents)
    while waiting:
        agent = waiting.pop(0)
        if isinstance(agent, list | tuple):
            raise ConfigError("An app takes its agents one by one. Write App(first, second), or App(*agents).")
        if not isinstance(agent, Agent):
            raise ConfigError(f"An app hosts agents, and {agent!r} is not one. Write App(Agent('name', strategy=...)).")
        if agent.name not in found:
            found[agent.name] = agent
            checks.check(agent.graph)
            agent._blueprint.check()
            waiting += [tool.agent for tool in agent._blueprint.declared_tools() if tool.agent]
            waiting += [other for other in agent._handoffs if not isinstance(other, str)]
        # Only an agent that is listed may stand in for a tool's, as one with a scripted model does in a test.
        elif (first := found[agent.name]) is not agent and (
            first.graph is not agent.graph or first not in agents or agent in agents
        ):
            raise ConfigError(f"Two agents are named {agent.name!r}. Give each its own name.")
    return [_with_handoffs(agent, found) for agent in found.values()]


def _handoffs(name: str, given: object) -> list[Agent[Any] | str]:
    if not isinstance(given, list | tuple) or not all(isinstance(item, Agent | str) for item in given):
        raise ConfigError(f"The agent {name!r} has handoffs={given!r:.200}. Give a list of agents, or of their names.")
    names = [item if isinstance(item, str) else item.name for item in given]
    if len({name, *names}) <= len(names):
        raise ConfigError(f"The handoffs of the agent {name!r} must be other agents, each listed once: {names}.")
    return list(given)


def _with_handoffs(agent: Agent[Any], found: dict[str, Agent[Any]]) -> Blueprint:
    tools = {}
    for name in (other if isinstance(other, str) else other.name for other in agent._handoffs):
        if name not in found:
            raise ConfigError(
                f"The agent {agent.name!r} hands off to {name!r}, which is not hosted with it. "
                f"List both in App(...). {choices(name, found)}"
            )
        input = found[name].graph.start.input.annotation
        tools[name] = handoff_tool(name, found[name]._blueprint.description, None if input == Prompt else input)
    own, handoffs = agent._blueprint, {tool.name: name for name, tool in tools.items()}
    return replace(own, tools=own.tools + list(tools.values()), handoffs=handoffs) if tools else own


def _blueprint(name: str, graph: Graph[Any, Any], options: AgentOptions) -> Blueprint:
    check_options(options, [*AgentOptions.__annotations__, "strategy", "output"], "An agent")
    model, hooks = endpoints.choice(options.get("model", DEFAULT_MODEL), name), options.get("hooks", ())
    if not isinstance(budget := options.get("budget"), Budget | None):
        raise ConfigError(f"The agent {name!r} has budget={budget!r}. Write Budget(tokens=...) or Budget(usd=...).")
    given: dict[str, Any] = {option: value for option, value in options.items() if value is not None}
    if not isinstance(description := given.get("description", ""), str):
        raise ConfigError(f"The agent {name!r} has description={description!r:.200}. Give text.")
    return Blueprint(
        name=name,
        description=description,
        graph=graph,
        system=_system(name, options.get("system")),
        model=model,
        tools=ToolRegistry(given.get("tools", ())),
        hooks=HookChain(hooks if isinstance(hooks, Sequence) else [hooks]),
        effort=options.get("effort"),
        dependencies=given.get("dependencies", {}),
        memory=options.get("memory"),
        budget=budget,
        interrupt_before=_names(given.get("interrupt_before", ())),
        interrupt_after=_names(given.get("interrupt_after", ())),
        id_generator=_ids(name, options.get("id_generator")),
        max_steps=_count(name, "max_steps", given.get("max_steps", 200)),
        max_tokens=_count(name, "max_tokens", given.get("max_tokens", ModelRequest.max_tokens)),
        retention=_seconds(name, "retention", given.get("retention")),
        interrupt_timeout=_seconds(name, "interrupt_timeout", given.get("interrupt_timeout")),
    )


def _count(agent: str, option: str, value: Any) -> int:
    wanted = f"a number from 1 to {limits.SECONDS:,}, with no fraction"
    limits.check_option(f"The agent {agent!r}", option, value, lambda n: 0 < n <= limits.SECONDS and n % 1 == 0, wanted)
    return int(value)


def _seconds(agent: str, option: str, value: float | timedelta | None) -> float | None:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if seconds is not None:
        wanted = f"a number of seconds above 0 and up to {limits.SECONDS:,}, or a timedelta"
        limits.check_option(f"The agent {agent!r}", option, seconds, lambda n: 0 < n <= limits.SECONDS, wanted)
    return seconds


def _system(agent: str, system: object) -> str | Callable[[ReadContext], str] | None:
    if isinstance(system, str | None):
        return system
    what = f"The system prompt of the agent {agent!r}"
    if not callable(system):
        raise ConfigError(f"{what} must be text, or a function that gives text, not {system!r:.200}.")
    write = Callback(system, what)

    def written(ctx: ReadContext) -> str:
        if not isinstance(text := write(ctx), str | None):
            raise ConfigError(f"{what} must be text, but its function gave {text!r:.200}.")
        return text or ""

    return written


def _ids(agent: str, generate: object) -> Callable[[], str] | None:
    if generate is None:
        return None
    # Plain, since an async node that appends a message calls it on the event loop.
    new_id = Callback(generate, f"The id_generator of the agent {agent!r}", context="never", plain=True)
    return lambda: str(new_id(None))


def _names(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
