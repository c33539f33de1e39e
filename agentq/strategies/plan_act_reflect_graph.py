"""Plan-act-reflect as a graph."""

from collections.abc import Callable, Mapping
from typing import Any, Literal
from weakref import WeakKeyDictionary

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import to_json

from agentq import ConfigError, Context, Graph, Message, ReadContext, Reply, RunFailed
from agentq.core.callables import Callback
from agentq.nodes import Prompt
from agentq.strategies import reviewing
from agentq.strategies.compressing import Compressor
from agentq.strategies.plan_act_reflect_conditions import END, Role
from agentq.strategies.plan_act_reflect_nodes import ToolNode, all_tools
from agentq.strategies.plan_act_reflect_review import review_calls
from agentq.strategies.plan_act_reflect_state import AgentState, Conversation, open_calls, with_messages
from agentq.strategies.planner_calls import call, stands_for

Function = Callable[..., Any]
REVIEW, COMPRESS = "REVIEW", "COMPRESS"


class Turn(BaseModel):
    """A message in the short form that is usual over HTTP."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    role: Literal["user", "assistant"]
    content: str


class Opening(BaseModel):
    """An input with several messages, or with values for the state's fields."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    messages: Prompt | list[Message | Turn]
    state: dict[str, Any] = {}


def build(
    name: str,
    template: AgentState | type[AgentState],
    plan: tuple[Function, str],
    acts: Mapping[str, ToolNode],
    reflect: tuple[Function, str],
    condition: Function,
    review: reviewing.NeedsReview,
    compressor: Compressor,
) -> Graph[Any, Any]:
    kind = template if isinstance(template, type) else type(template)
    graph: Graph[Any, Any] = Graph(name, input=Prompt | Opening, output=kind, tools=all_tools(list(acts.values())))
    types: dict[str, Any] = {"input": kind, "output": kind}
    planning = graph.node(_node(*plan), name=plan[1], **types)
    acting = [graph.node(_node(tools._run, label), name=label, **types) for label, tools in acts.items()]
    reflecting = graph.node(_node(*reflect, rounds=1), name=reflect[1], **types)
    goes_to = _router(condition, list(acts), reflect[1])

    start = graph.start.transform(lambda ctx, given: _first_state(ctx, template, given))
    compressor.detour(graph, COMPRESS, kind, planning, start, reflecting)
    start.to(planning)
    deciding = [planning]
    if review:
        asking = graph.node(_node(review_calls, REVIEW), name=REVIEW, **types)
        planning.to(asking, when=_needs_review(review, [goes_to(label) for label in acts]))
        asking.to(planning, when=_sent_back)
        deciding.append(asking)
    for source in deciding:
        for node in (*acting, reflecting):
            source.to(node, when=goes_to(node.name))
        source.when(goes_to(END)).transform(_answered).to(graph.finish)
    for node in acting:
        node.to(reflecting)
    reflecting.to(planning)
    return graph


def _needs_review(review: reviewing.NeedsReview, acts: list[Callable[..., bool]]) -> Callable[..., bool]:
    is_for_review = reviewing.as_test(review, "state")

    def needs_review(ctx: ReadContext, state: AgentState) -> bool:
        whole = with_messages(state, ctx.history)
        return bool(open_calls(whole)) and any(goes(ctx, state) for goes in acts) and is_for_review(ctx, whole)

    return needs_review


def _sent_back(ctx: ReadContext, state: AgentState) -> bool:
    return ctx.history[-1].role == "tool"


def _first_state(ctx: ReadContext, template: AgentState | type[AgentState], given: Prompt | Opening) -> AgentState:
    opening = given if isinstance(given, Opening) else Opening(messages=given)
    if isinstance(template, type):
        kind, fields = template, {}
    else:
        kind, fields = type(template), template.model_dump(mode="json", by_alias=True, round_trip=True)
    known = [field.alias or name for name, field in kind.model_fields.items() if name != "messages"]
    for name in sorted(opening.state.keys() - set(known)):
        raise RunFailed(f"The input sets {name!r}, but the state's fields are {', '.join(known)}.", "invalid_input")
    try:
        state = kind.model_validate_json(to_json(fields | opening.state))
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
        raise RunFailed(f"The input gives no valid {kind.__name__}: {problems}", "invalid_input") from None
    # The template's messages open a conversation, and a thread's later turns have them already.
    seed = [] if state.messages and ctx.history else state.messages
    return with_messages(state, [*seed, *_messages(opening)])


def _messages(opening: Opening) -> list[Message]:
    said: list[Any] = [opening.messages] if isinstance(opening.messages, str) else opening.messages
    if not all(isinstance(item, Message | Turn) for item in said):
        return [Message.user(said)]
    make: dict[str, Callable[[str], Message]] = {"user": Message.user, "assistant": Message.assistant}
    return [make[item.role](item.content) if isinstance(item, Turn) else item for item in said]


def _node(function: Function, name: str, rounds: int = 0) -> Function:
    work = _of_state(function, f"The node {name!r}")

    @stands_for(function)
    def node(ctx: Context, given: AgentState) -> Any:
        ctx.llm.append(*given.messages)
        state = with_messages(given, Conversation(ctx))
        result = call(work, ctx, state)
        counts = {"rounds": given.rounds + rounds, "calls_made": state.calls_made}
        return _new_state(ctx, state, result).model_copy(update={"messages": [], **counts})

    return node


def _new_state(ctx: Context, state: AgentState, result: Any) -> AgentState:
    """Puts what a node returned into the history, and gives the state to go on with."""
    if isinstance(result, type(state)):
        # A state that was built afresh and given no messages says nothing about them.
        if "messages" in result.model_fields_set and not isinstance(result.messages, Conversation):
            ctx.llm.history = result.messages
        return result
    if isinstance(result, str):
        ctx.llm.append(Message.assistant(result))
    elif isinstance(result, Message):
        ctx.llm.append(result)
    elif isinstance(result, list) and all(isinstance(item, Message) for item in result):
        ctx.llm.append(*result)
    elif result is not None and not isinstance(result, Reply):
        raise RunFailed(
            f"It gave a {type(result).__name__}. Return the {type(state).__name__}, or messages to append.",
            "invalid_output",
        )
    return state


def _router(condition: Function, acts: list[str], reflect: str) -> Callable[[str], Callable[..., bool]]:
    """Turns a condition that names a node into one condition for each edge."""
    choose = _of_state(condition, "The condition", plain=True)
    targets = [*acts, reflect, END]
    # One decision offers the same context to each edge, so the condition is asked once.
    choices: WeakKeyDictionary[ReadContext, str] = WeakKeyDictionary()

    def choice(ctx: ReadContext, state: AgentState) -> str:
        chosen = choose(ctx, with_messages(state, [*ctx.history, *state.messages]))
        if isinstance(chosen, Role):
            return acts[0] if chosen is Role.ACT else reflect
        if not isinstance(chosen, str) or chosen not in targets:
            known = ", ".join(map(repr, targets[:-1]))
            raise RunFailed(f"The condition gave {chosen!r:.200}, which is no node. Return {known} or END.", "no_edge")
        return chosen

    def goes_to(target: str) -> Callable[..., bool]:
        def accepts(ctx: ReadContext, state: AgentState) -> bool:
            if ctx not in choices:
                choices[ctx] = choice(ctx, state)
            return choices[ctx] == target

        accepts.__name__ = "END" if target == END else target
        return accepts

    return goes_to


def _answered(ctx: ReadContext, state: AgentState) -> AgentState:
    last = [*ctx.history, *state.messages][-1:]
    text = "".join(message.text for message in last if message.role == "assistant")
    return state.model_copy(update={"answer": state.answer or text})


def _of_state(function: Function, what: str, plain: bool = False) -> Callback:
    checked = Callback(function, what, "state", plain=plain, yields=not plain)
    # `(state, config)` would be given the context as its state, and `model_plan` without its call has no state at all.
    needs = [item.name for item in checked.parameters if item.default is item.empty]
    if not needs or (len(needs) > 1 and needs[0] == "state"):
        raise ConfigError(
            f"{what} must be a function of (state) or (ctx, state), and {function!r} is not. "
            "The context has the run's metadata, memory and dependencies."
        )
    return checked
