"""`ctx.llm`: the conversation, the model's options and the calls to it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import or_
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from pydantic import ValidationError
from pydantic_core import to_json

from agentq.context.base import ReadContext
from agentq.context.definition import Definition
from agentq.context.engine import Engine
from agentq.context.history import History
from agentq.context.scope import Scope
from agentq.core.callables import check_options, name_of
from agentq.core.codec import ValueType, value_type
from agentq.core.loop import offload
from agentq.errors import ConfigError, ModelError, RunFailed, choices, describe
from agentq.llm import endpoints
from agentq.llm.fences import unfenced
from agentq.llm.messages import Content, Message, Part, Reply, passages
from agentq.llm.model import ModelRequest, is_too_long
from agentq.tools.tool import AnyTool, Tool

T = TypeVar("T")
Prompt = Content | Message | None

REMINDERS = 3
_CONTINUATIONS = 20
_REMINDER = "Do not answer in text. Call one of your tools."


class CallOptions(TypedDict, total=False):
    """The options of `ctx.llm.call`."""

    tools: Literal["allowed", "forbidden", "required"]
    """Whether the model may call tools. With `required` and no `output`, it is reminded to, three times at most."""
    parallel_calls: bool
    """Whether one reply may make several calls. The default is True."""
    stream: bool
    """Whether the reply's text joins the run's text stream. By default it does, unless there is an `output`."""
    repairs: int
    """How often the model may correct an answer that is not a valid `output`. The default is 2."""
    on_overflow: Callable[[], object] | None
    """Called if the request is too long for the model. If it changes the history, the call is made once more."""


class LLM:
    """Changes last for the rest of the run, but those to the model, tools and parameters end with the subgraph."""

    def __init__(self, ctx: ReadContext, agent: Definition, engine: Engine, scope: Scope, history: History) -> None:
        self._ctx = ctx
        self._agent = agent
        self._engine = engine
        self._scope = scope
        self._history = history
        self._streams = True
        self._is_session = False

    @property
    def history(self) -> list[Message]:
        """A copy of the conversation. Assign to rewrite it: the full transcript stays in the run's record."""
        return self._history.messages

    @history.setter
    def history(self, messages: Iterable[Message]) -> None:
        self._history.replace(messages)

    def append(self, *messages: Message | str) -> None:
        """Adds to the conversation without calling the model. A string is a user's message."""
        self._history.append(Message.user(item) if isinstance(item, str) else item for item in messages)

    @property
    def system(self) -> str:
        """The system prompt. Changing it voids the prompt cache."""
        return _system(self._agent, self._ctx, self._scope)

    @system.setter
    def system(self, text: str) -> None:
        if not isinstance(text, str | None):
            raise ConfigError(
                f"ctx.llm.system takes text, not {text!r:.100}. Only an Agent's system= takes a function."
            )
        self._scope.system = text

    @property
    def model(self) -> str:
        """The model's name. Assign another name of the same provider, or that of one in its `Fallback`, to switch."""
        return _model(self._agent, self._ctx, self._scope)

    @model.setter
    def model(self, name: str) -> None:
        self._set(model=check_model_name(name, "ctx.llm.model"))

    @property
    def max_tokens(self) -> int:
        """The most that one reply may have. A reply that is cut off there fails with `model_truncated`."""
        return self._scope.options.max_tokens or self._agent.max_tokens

    @max_tokens.setter
    def max_tokens(self, count: int) -> None:
        self._set(max_tokens=count)

    @property
    def effort(self) -> str | None:
        """How deeply the model thinks, such as `low` or `high`. None leaves it to the provider."""
        return self._scope.options.effort or self._agent.effort

    @effort.setter
    def effort(self, level: str | None) -> None:
        self._set(effort=level)

    @property
    def tools(self) -> Sequence[AnyTool]:
        """The tools that the model is offered, which are also the only ones that its calls can run."""
        return _tools(self._agent, self._ctx, self._scope)

    @tools.setter
    def tools(self, tools: Iterable[AnyTool | str | Callable[..., Any]]) -> None:
        known = self._agent.tools_at(self._ctx.node)
        names = list(dict.fromkeys(_tool_name(item, known.values()) for item in tools))
        for name in set(names) - known.keys():
            raise ConfigError(f"The tool {name!r} is not among the agent's or the graph's. {choices(name, known)}")
        self._set(tools=names)

    @contextmanager
    def write_session(self) -> Iterator[LLM]:
        """Changes that are kept together, or dropped together if the block raises."""
        session = self._copy()
        yield session
        self._scope.system, self._scope.options = session._scope.system, session._scope.options
        self.history = session.history

    @contextmanager
    def read_session(self) -> Iterator[LLM]:
        """A copy to change and call freely. Nothing of it is kept, and its calls stay out of the text stream."""
        yield self._copy(streams=False)

    @overload
    def call(self, prompt: Prompt = None, *, output: None = None, **options: Unpack[CallOptions]) -> Reply: ...
    @overload
    def call(self, prompt: Prompt = None, *, output: type[T], **options: Unpack[CallOptions]) -> T: ...
    @overload
    def call(self, prompt: Prompt = None, *, output: Any, **options: Unpack[CallOptions]) -> Any: ...
    def call(self, prompt: Prompt = None, *, output: Any = None, **options: Unpack[CallOptions]) -> Any:
        """Appends the prompt, calls the model and appends its reply. With `output`, gives the validated value.

        `output=Invoice | Reply` lets the model call tools instead, and then gives its reply. `CallOptions`
        describes the options. Raises `ModelError` if the call fails for good, and `RunFailed` with the code
        `invalid_output` or `no_tool_call` if the model does not do as asked.

            invoice = ctx.llm.call(["Read this.", Document.from_path(path)], output=Invoice)
        """
        return self._call(prompt, output, **options)

    @overload
    async def acall(self, prompt: Prompt = None, *, output: None = None, **options: Unpack[CallOptions]) -> Reply: ...
    @overload
    async def acall(self, prompt: Prompt = None, *, output: type[T], **options: Unpack[CallOptions]) -> T: ...
    @overload
    async def acall(self, prompt: Prompt = None, *, output: Any, **options: Unpack[CallOptions]) -> Any: ...
    async def acall(self, prompt: Prompt = None, *, output: Any = None, **options: Unpack[CallOptions]) -> Any:
        """`call`, for async code."""
        return await offload(lambda: self._call(prompt, output, **options))

    def _call(
        self, prompt: Prompt, output: Any, on_overflow: Callable[[], object] | None = None, **options: Any
    ) -> Any:
        check_options(options, CallOptions.__annotations__, "ctx.llm.call")
        try:
            return self._ask(prompt, output, **options)
        except ModelError as error:
            if on_overflow is None or not is_too_long(error):
                raise
            before = self.history
            on_overflow()
            if self.history == before:
                raise
        return self._ask(None, output, **options)

    def _ask(
        self,
        prompt: Prompt,
        output: Any,
        tools: str = "allowed",
        parallel_calls: bool = True,
        stream: bool | None = None,
        repairs: int = 2,
    ) -> Any:
        if tools not in ("allowed", "forbidden", "required"):
            raise ConfigError(f"tools={tools!r} is not a choice. Use 'allowed', 'forbidden' or 'required'.")
        kinds = () if output is None else value_type(output).members
        may_call = output is None or Reply in kinds
        output = reduce(or_, answers) if (answers := [kind for kind in kinds if kind is not Reply]) else None
        if prompt is not None and (message := _as_message(prompt)).parts:
            self.append(message)
        self._take_steers()
        request = ModelRequest(
            model=self.model,
            messages=(),
            system=self.system,
            tools=[tool.spec for tool in self.tools],
            allow_tools=tools != "forbidden" and may_call,
            parallel_calls=parallel_calls,
            output_schema=None if output is None else value_type(output).schema(),
            max_tokens=self.max_tokens,
            effort=self.effort,
        )
        if stream is None:
            stream = self._streams and output is None
        if output is not None:
            return self._structured(request, value_type(output), stream, repairs)
        tries = itertools.count(1)
        while True:
            reply = self._turn(request, stream)
            if tools != "required" or reply.tool_calls:
                return reply
            if (count := next(tries)) % (REMINDERS + 1) == 0:
                problem = f"The model answered in text {count} times where it had to call a tool."
                self._engine.give_up(RunFailed(problem, "no_tool_call"))
            self.append(_REMINDER)
            self._take_steers()

    def _take_steers(self) -> None:
        if not self._is_session:  # What a session is told may be dropped with it.
            self._engine.take_steers()

    def _structured(self, request: ModelRequest, output: ValueType[T], stream: bool, repairs: int) -> T | Reply:
        draft, tries = self._copy(), 0
        while True:
            reply = draft._turn(request, stream and not tries)
            tries += 1
            if reply.tool_calls and request.allow_tools:
                self.append(reply.message)
                return reply
            try:
                value = output.adapter.validate_json(unfenced(passages(reply.message)[-1]))
            except ValidationError as error:
                problem = describe(error)
                if tries == 1:  # Some servers ignore the request's schema, so the model may not have seen it.
                    schema = Message.user(f"The answer must fit this schema: {to_json(request.output_schema).decode()}")
                    # With an id of its own it moves no other, should the node have begun under older code.
                    draft.append(schema.model_copy(update={"id": "schema"}))
                draft.append(f"That is not valid: {problem}\nAnswer again with the corrected JSON alone.")
            else:
                self.append(reply.message)
                return value
            if tries % (max(repairs, 0) + 1) == 0:
                problem = f"The model gave no valid {output.name} in {tries} tries: {problem}"
                self._engine.give_up(RunFailed(problem, "invalid_output"))

    def _turn(self, request: ModelRequest, stream: bool) -> Reply:
        """One reply, however many calls the provider needs for it."""
        parts: list[Part] = []
        for _ in range(_CONTINUATIONS):
            reply = self._engine.call_model(self._ctx, request, self.history, stream)
            self.append(reply.message)
            if not reply.message.paused:
                return _continuing(parts, reply) if parts else reply
            parts += reply.message.parts
        raise RunFailed(f"The model paused its turn {_CONTINUATIONS} times without ending it.", "model_error")

    def _copy(self, streams: bool = True) -> LLM:
        twin = LLM(self._ctx, self._agent, self._engine, self._scope.model_copy(), self._history.copy())
        twin._streams = streams and self._streams
        twin._is_session = True
        return twin

    def _set(self, **changes: Any) -> None:
        self._scope.options = self._scope.options.model_validate(self._scope.options.model_dump() | changes)


def next_request(agent: Definition, ctx: ReadContext) -> ModelRequest:
    """What a call from here would carry besides its messages."""
    scope = ctx._scope
    return ModelRequest(
        model=_model(agent, ctx, scope),
        messages=(),
        system=_system(agent, ctx, scope),
        tools=[tool.spec for tool in _tools(agent, ctx, scope)],
    )


def check_model_name(name: str | None, what: str) -> str | None:
    """A run stores its choice of model, so that can only be a name."""
    if not isinstance(name, str | None):
        raise ConfigError(
            f"{what} takes a model's name, not a {type(name).__name__}. "
            "For another provider, list the model in the agent's Fallback(...), and give its name here."
        )
    return name


def _tool_name(item: Any, known: Iterable[AnyTool]) -> str:
    if isinstance(item, str | Tool):
        return item if isinstance(item, str) else item.name
    return next((tool.name for tool in known if tool.function == item), getattr(item, "name", None) or name_of(item))


def _model(agent: Definition, ctx: ReadContext, scope: Scope) -> str:
    return scope.options.model or endpoints.chosen(agent.model, ctx).name


def _system(agent: Definition, ctx: ReadContext, scope: Scope) -> str:
    system = agent.system if scope.system is None else scope.system
    return system(ctx) if callable(system) else system or ""


def _tools(agent: Definition, ctx: ReadContext, scope: Scope) -> list[AnyTool]:
    return list(agent.enabled_tools(ctx, scope.options.tools).values())


def _continuing(earlier: list[Part], reply: Reply) -> Reply:
    message = reply.message.model_copy(update={"parts": [*earlier, *reply.message.parts]})
    return reply.model_copy(update={"message": message})


def _as_message(prompt: Content | Message) -> Message:
    try:
        return prompt if isinstance(prompt, Message) else Message.user(prompt)
    except (TypeError, ValidationError):
        raise ConfigError(
            f"This {type(prompt).__name__} is not a prompt. Pass text, a list of text, Image and Document, or one "
            "Message. For a pydantic model, pass its .model_dump_json()."
        ) from None
