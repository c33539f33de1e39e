"""PLAN chooses what to do, ACT runs the tools, and REFLECT weighs their results before PLAN goes again."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, Generic

from typing_extensions import TypeVar

from agentq import Agent, ConfigError, Hooks, Message, ModelRequest, ReadContext
from agentq.core.callables import Callback
from agentq.events import Event
from agentq.nodes import Compression
from agentq.strategies.compressing import Compressor, When
from agentq.strategies.plan_act_reflect_conditions import END, Stop, default_condition
from agentq.strategies.plan_act_reflect_graph import COMPRESS, REVIEW, Function, build
from agentq.strategies.plan_act_reflect_nodes import ModelPlan, ModelReflect, ToolNode
from agentq.strategies.plan_act_reflect_state import AgentState
from agentq.strategies.planner_calls import call
from agentq.strategies.reviewing import NeedsReview

State = TypeVar("State", bound=AgentState, default=AgentState)
ContextManager = Callable[[list[Message]], Sequence[Message] | Awaitable[Sequence[Message]]]
Act = ToolNode | tuple[ToolNode, str]


class PlanActReflectAgent(Generic[State]):
    """Builds an agent in which PLAN chooses what to do, ACT runs the tools, and REFLECT weighs their results.

        agent = PlanActReflectAgent().compile(model_plan(), ToolNode([search]), model_reflect())

    Each argument here and in `compile` sets an option or adds a hook that any `Agent` can have.

    Args:
        state: A template that each run copies, or a subclass of `AgentState`.
        context_manager: Takes the messages of a model call and gives those to send. The history stays whole.
        publisher: A function of an event, or an object with such a `publish`.
        id_generator: A function that gives a new id, or an object with such a `generate`.
        container: A mapping from types to objects, or anything with `get(type)`, for `ctx.dependency`.
    """

    def __init__(
        self,
        state: State | type[State] | None = None,
        context_manager: ContextManager | None = None,
        publisher: Any = None,
        id_generator: Any = None,
        container: Any = None,
    ) -> None:
        self._template = _checked_template(AgentState if state is None else state)
        self._hooks: list[Hooks] = []
        if context_manager is not None:
            self._hooks.append(_Shape(context_manager))
        if publisher is not None:
            self._hooks.append(_Publish(_method(publisher, "publisher", "publish", "event")))
        self._new_id = None if id_generator is None else _method(id_generator, "id_generator", "generate", plain=True)
        _check_methods(container, "container", "get")
        self._container = container

    def compile(
        self,
        plan_node: Function | tuple[Function, str],
        tool_node: Act | Sequence[Act],
        reflect_node: Function | tuple[Function, str],
        *,
        condition: Callable[..., str] | None = None,
        checkpointer: float | timedelta | None = None,
        store: Any = None,
        interrupt_before: Sequence[str] | None = None,
        interrupt_after: Sequence[str] | None = None,
        callback_manager: Hooks | Sequence[Hooks] | None = None,
        name: str = "plan_act_reflect",
        review: NeedsReview = False,
        compression: Compression | None = None,
        compress_when: When | None = None,
        **options: Any,
    ) -> Agent[State]:
        """An agent from a prompt to its last state. Other keywords are `Agent`'s, such as `model` and `system`.

        Args:
            plan_node: A function of `(state)` or `(ctx, state)`, or a pair of that and a name.
            tool_node: A `ToolNode`, a pair of one and a name, or a list of such pairs.
            reflect_node: As `plan_node`.
            condition: After PLAN, gives the name of a tool node or the reflect node, or `END`.
            checkpointer: How long an ended run's record is kept. Every step is checkpointed in any case.
            store: Where `ctx.memory` is kept, if not in Redis.
            interrupt_before: The nodes before which a run waits for `run.resume()`.
            interrupt_after: The nodes after which it does.
            callback_manager: Hooks.
            name: The agent's name.
            review: Has a person approve, edit or deny PLAN's calls before ACT runs them. It may be a test of the state.
            compression: How to compress the history before PLAN, once it is too long.
            compress_when: The most tokens that it may have, 100,000 by default, or a test of the messages.
        """
        plan, reflect = _named(plan_node, "PLAN"), _named(reflect_node, "REFLECT")
        acts = _tool_nodes(tool_node)
        compressor = Compressor(compression, compress_when)
        taken = [END, *([REVIEW] if review else []), *([COMPRESS] if compressor.form else [])]
        for label, count in Counter([*(label for _, label in (plan, *acts, reflect)), *taken]).items():
            if count > 1:
                raise ConfigError(f"The name {label!r} is used {count} times. Name each node, as in (node, 'NAME').")
        if isinstance(plan[0], ModelPlan) and isinstance(condition, Stop):
            plan = replace(plan[0], must_stop=condition.reached), plan[1]
        plan, reflect = _compressing(plan, compressor.form), _compressing(reflect, compressor.form)
        if not isinstance(checkpointer, int | float | timedelta | None) or isinstance(checkpointer, bool):
            raise ConfigError(
                f"checkpointer={checkpointer!r} is not a duration. Every step is checkpointed in Redis already: "
                "leave it out, or pass how long to keep the record, such as timedelta(days=30)."
            )
        _check_methods(store, "store", "get", "set", "delete", "keys")
        for option in options.keys() & _RENAMED_OPTIONS.keys():
            raise ConfigError(f"A plan-act-reflect agent takes {option}= as {_RENAMED_OPTIONS[option]}.")
        hooks = callback_manager if isinstance(callback_manager, Sequence) else [callback_manager]
        tools = {label: node for node, label in acts}
        return Agent(
            name,
            strategy=build(
                name, self._template, plan, tools, reflect, condition or default_condition, review, compressor
            ),
            hooks=[*self._hooks, *(hook for hook in hooks if hook is not None)],
            dependencies=self._container,
            id_generator=self._new_id,
            memory=store,
            retention=checkpointer,
            interrupt_before=interrupt_before or (),
            interrupt_after=interrupt_after or (),
            **options,
        )


# An agent's options, each with the way to give it here.
_RENAMED_OPTIONS = {
    "tools": "compile(tool_node=ToolNode([...]))",
    "hooks": "compile(callback_manager=...)",
    "memory": "compile(store=...)",
    "retention": "compile(checkpointer=...)",
    "dependencies": "PlanActReflectAgent(container=...)",
    "id_generator": "PlanActReflectAgent(id_generator=...)",
    "output": "PlanActReflectAgent(state=...)",
}


class _Shape(Hooks):
    def __init__(self, shape: ContextManager) -> None:
        self._shape = Callback(shape, "context_manager", "messages", context="never", yields=True)

    def before_model(self, ctx: ReadContext, request: ModelRequest) -> Any:
        messages = call(self._shape, ctx, list(request.messages))
        if not isinstance(messages, list | tuple) or not all(isinstance(item, Message) for item in messages):
            raise ConfigError(f"The context_manager gave {messages!r:.200}. It must return a list of messages.")
        return replace(request, messages=messages)


class _Publish(Hooks):
    def __init__(self, publish: Function) -> None:
        self._publish = publish

    def on_event(self, event: Event) -> Any:
        return self._publish(event)


def _checked_template(state: Any) -> AgentState | type[AgentState]:
    kind = state if isinstance(state, type) else type(state)
    if not issubclass(kind, AgentState):
        raise ConfigError(f"state={state!r} is not an AgentState. Subclass agentq.strategies.AgentState.")
    template: AgentState | type[AgentState] = state if isinstance(state, type) else state.model_copy(deep=True)
    return template


def _named(node: Any, name: str) -> tuple[Any, str]:
    if not isinstance(node, tuple):
        return node, name
    if len(node) != 2 or not isinstance(node[1], str):
        raise ConfigError(f"{node!r} is not a named node. Write (node, 'NAME').")
    return node


def _compressing(named: tuple[Any, str], form: Compression | None) -> tuple[Any, str]:
    """A ready node also compresses when the model refuses its request as too long."""
    node, name = named
    return (replace(node, compression=form), name) if isinstance(node, ModelPlan | ModelReflect) else named


def _tool_nodes(given: Any) -> list[tuple[ToolNode, str]]:
    several = isinstance(given, list | tuple) and not any(isinstance(item, str) for item in given)
    acts = [_named(node, "ACT") for node in (given if several else [given])]
    if not acts or not all(isinstance(node, ToolNode) for node, _ in acts):
        raise ConfigError(f"tool_node={given!r} is not a ToolNode. Write ToolNode([your, tools]).")
    return acts


def _method(given: Any, option: str, method: str, *values: str, plain: bool = False) -> Function:
    what = f"{option}, or its `{method}` method,"
    return partial(Callback(getattr(given, method, given), what, *values, context="never", plain=plain), None)


def _check_methods(given: Any, option: str, *methods: str) -> None:
    if given is not None and (missing := [name for name in methods if not callable(getattr(given, name, None))]):
        raise ConfigError(f"{option}={given!r} cannot be used: it needs the methods {', '.join(missing)}.")
