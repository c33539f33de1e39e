"""A tool: a function that the model can call, described by its signature and docstring."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypedDict, TypeVar, Unpack, overload

from agentq.core import limits
from agentq.core.annotations import defining, layers, signature_of
from agentq.core.callables import Callback, check_cache, check_options, name_of
from agentq.core.run_context import RunContext
from agentq.errors import ConfigError
from agentq.llm.model import ToolSpec
from agentq.tools import docstrings, tasks
from agentq.tools.context import ToolContext
from agentq.tools.parameters import Bound, Checked, Parameters

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R", covariant=True)
S = TypeVar("S")

ApprovalRule = bool | Callable[[dict[str, Any]], object] | Callable[[ToolContext, dict[str, Any]], object]
EnabledRule = bool | Callable[[RunContext], object]


class ToolOptions(TypedDict, total=False):
    name: str
    """What the model calls it. By default, the function's name."""
    description: str
    """What the model is told of it. By default, the docstring without the entries for its parameters."""
    queue: str
    """Runs its calls on the workers of this queue, rather than the agent's."""
    timeout: float
    """Seconds for each attempt. By default, the setting `step_timeout_seconds`."""
    retries: int
    """More attempts after an exception or a time-out. A `ToolError` is never retried."""
    approval: ApprovalRule
    """Whether a call waits for a person first: True, or a test of `(arguments)` or `(ctx, arguments)`."""
    approval_timeout: float
    """Seconds after which a call that nobody has approved is not run."""
    at_most_once: bool
    """Never starts a call again, even after a crash. The model is then told that its outcome is unknown."""
    strict: bool
    """Asks the API to enforce the schema."""
    concurrency: int
    """The most calls that run at once, over all workers."""
    enabled: EnabledRule
    """Whether a run is offered it and may call it: False, or a test of `(ctx)`, such as of its tenant."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Tool(Generic[P, R]):
    """A function that a model can call. `@tool` makes one, and says what the options mean.

    Calling it calls the function, as if it had not been decorated: nothing is validated, and nobody is asked.
    """

    name: str
    description: str
    schema: dict[str, Any]
    """The JSON schema of its arguments."""
    function: Callable[P, R]
    bind: Callable[[dict[str, Any]], Bound]
    """Checks a call's arguments, raising `ValueError` if they are wrong, and gives the work to run."""
    queue: str | None = None
    timeout: float | None = None
    retries: int = 0
    approval: ApprovalRule = False
    approval_timeout: float | None = None
    at_most_once: bool = False
    strict: bool = False
    concurrency: int | None = None
    enabled: EnabledRule = True
    agent: Any = None
    """The agent that this tool runs as a child run, which every app with the tool must host too."""
    _task: tasks.TaskCalls | None = None
    """Set if its function is a Celery task, which other workers run."""
    _method: Parameters | None = None
    """Set on a method that has no `self` or `cls` yet."""
    _mocks: list[tuple[object, Callable[[dict[str, Any]], Any]]] = field(default_factory=list)
    """Functions, each with what stands in for it. A method shares the list with all of its bound forms."""

    def __post_init__(self) -> None:
        limits.check_name(self.name, "a tool")
        if self.queue is not None:
            limits.check_name(self.queue, "a queue")
        if self.at_most_once and self.retries:
            raise ConfigError(f"The tool {self.name!r} cannot have both at_most_once and retries. Drop one.")
        owner = f"The tool {self.name!r}"
        limits.check_timeout(owner, "timeout", self.timeout)
        limits.check_timeout(owner, "approval_timeout", self.approval_timeout)
        limits.check_retries(owner, self.retries)
        if self.concurrency is not None:
            wanted = "a whole number above 0"
            limits.check_option(owner, "concurrency", self.concurrency, lambda most: most > 0 and most % 1 == 0, wanted)
        for option, instead in tasks.OWN_OPTIONS.items() if self._task else ():
            if getattr(self, option):
                raise ConfigError(f"The tool {self.name!r} is a Celery task, so it takes no {option}=. Set {instead}.")
        _ = self._approval_test, self._enabled_test  # A test that cannot be called is refused now.

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self: Tool[Concatenate[S, Q], R], instance: S, owner: type | None = None) -> Tool[Q, R]: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if self._method is None or not inspect.ismethod(bound := self.function.__get__(instance, owner)):
            return self
        return replace(self, function=bound, bind=partial(self._method.bind, bound), _method=None)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    @property
    def spec(self) -> ToolSpec:
        """What a model's request says of it."""
        return ToolSpec(self.name, self.description, self.schema, self.strict)

    @cached_property
    def _approval_test(self) -> Callback | None:
        if callable(self.approval):
            return Callback(self.approval, f"The approval test of the tool {self.name!r}", "arguments")
        return None

    @cached_property
    def _enabled_test(self) -> Callback | None:
        if isinstance(self.enabled, bool):
            return None
        return Callback(self.enabled, f"The enabled test of the tool {self.name!r}", plain=True)

    def _is_enabled(self, ctx: RunContext) -> bool:
        return bool(self._enabled_test(ctx) if self._enabled_test else self.enabled)

    def _prepare(self, given: dict[str, Any]) -> Checked:
        """Raises `ValueError` if the arguments are not valid."""
        if not isinstance(call := self.bind(given), Checked):
            properties = _as_dict(self.schema.get("properties")).items()
            defaults = {name: about["default"] for name, about in properties if "default" in _as_dict(about)}
            call = Checked(defaults | given, call)
        for mocked, answer in reversed(self._mocks):
            if getattr(self.function, "__func__", None) == _unwrapped(mocked) or self.function == mocked:
                return replace(call, run=partial(lambda answer, ctx: answer(given), answer))
        return call


AnyTool = Tool[..., Any]


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Makes a tool of a function or a method, plain or async, or of a Celery task. Each call runs as its own task.

    The model is told its name, its docstring and the types of its parameters, and its arguments are validated before it
    runs. A parameter of the type `ToolContext` gets the call's context. A generator's result is the list of its items.
    Raise `ToolError` to give the model an error in your own words.

        @tool(retries=2, approval=lambda arguments: arguments["cents"] > 10_000)
        def refund(ctx: ToolContext, order: str, cents: int) -> str:
            '''Pays a customer back.'''

    Args:
        name: What the model calls it. By default, the function's name.
        description: What the model is told of it. By default, the docstring.
        queue: Runs its calls on the workers of this queue.
        timeout: Seconds for each attempt. For a Celery task, how long to wait for its outcome: a day by default.
        retries: More attempts after an exception or a time-out.
        approval: Whether a call waits for a person: True, or a test of `(arguments)` or `(ctx, arguments)`. The test
            gets a dict of the validated values in their JSON form, with the defaults filled in.
        approval_timeout: Seconds after which a call that nobody has approved is not run.
        at_most_once: Never starts a call again, even after a crash.
        strict: Asks the API to enforce the schema.
        concurrency: The most calls that run at once, over all workers.
        enabled: False, or a test of `(ctx)`. A run for which it is false is not offered the tool, and cannot call it.

    Raises:
        ConfigError: If a model could not fill one of its parameters, or an option is wrong.
    """
    check_options(options, ToolOptions.__annotations__, "A tool")
    if function is None:
        return lambda function: tool(function, **options)
    if inspect.ismethod(function) and isinstance(function.__func__, Tool):  # `@classmethod` above `@tool`.
        function = function.__func__.__get__(function.__self__)
    if isinstance(function, Tool):
        return replace(function, _mocks=[], **options) if options else function
    if tasks.is_task(function):
        return _of_task(function, options)
    tasks.check_not_signature(function)
    is_method = isinstance(function, classmethod) or _awaits_self(function)
    if isinstance(function, staticmethod):
        function = function.__func__
    source = _unwrapped(function)
    if not callable(source):
        raise ConfigError(f"{function!r} is not a function. To name a tool, write @tool(name=...).")
    name = options.get("name") or name_of(source)
    signature = _signature(source, name)
    if is_method:
        signature = signature.replace(parameters=list(signature.parameters.values())[1:])
    description, descriptions = docstrings.read(source, signature.parameters)
    parameters = Parameters(name, source, signature, descriptions)
    fields: dict[str, Any] = {"name": name, "description": description, **options}
    return Tool(
        function=function,
        schema=parameters.schema,
        bind=partial(parameters.bind, function),
        _method=parameters if is_method else None,
        **fields,
    )


def _of_task(task: Any, options: ToolOptions) -> AnyTool:
    name = options.get("name") or task.__name__
    calls = tasks.TaskCalls(task, name)
    fields: dict[str, Any] = {"name": name, "description": calls.description, **options}
    return Tool(function=task, schema=calls.schema, bind=calls.bind, _task=calls, **fields)


def _signature(function: Callable[..., Any], name: str) -> inspect.Signature:
    if any(isinstance(layer, Tool) for layer in layers(function)):
        raise ConfigError(
            f"{function!r} wraps a tool, whose options, such as approval, would be lost. "
            "Wrap the plain function, and put @tool outermost."
        )
    if any(map(tasks.is_task, layers(function))):
        raise ConfigError(f"{function!r} wraps a Celery task, which would run in the agent's worker. List the task.")
    if name == "<lambda>":
        raise ConfigError("A lambda has no name and no types for a model to read. Write the tool with `def`.")
    check_cache(function, f"The tool {name!r}")
    try:
        return signature_of(function)
    except (TypeError, ValueError):
        raise ConfigError(f"The tool {name!r} has no signature to read. Call it from a function of yours.") from None


def _awaits_self(function: Any) -> bool:
    """Whether it was written in a class's body, and has yet to be bound to its first parameter."""
    if isinstance(function, staticmethod) or inspect.ismethod(function) or not hasattr(type(function), "__get__"):
        return False
    around = getattr(defining(function), "__qualname__", "").rpartition(".")[0]
    if not around or around.endswith("<locals>"):
        return False
    first = next(iter(_signature(function, name_of(function)).parameters.values()), None)
    return first is not None and first.name in ("self", "cls")


def _unwrapped(function: Any) -> Any:
    return function.__func__ if isinstance(function, classmethod) else function


def _as_dict(schema: object) -> dict[str, Any]:
    """A schema may also be `true` or `false`."""
    return schema if isinstance(schema, dict) else {}
