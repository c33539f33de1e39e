"""A tool: a function that the model can call, described by its signature and docstring."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack, get_type_hints, overload

import docstring_parser
from pydantic import ConfigDict, Field, PydanticUserError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import to_json

from agentq.core.callables import check_options, defining
from agentq.core.limits import check_name
from agentq.errors import ConfigError
from agentq.llm.model import ToolSpec
from agentq.tools.context import ToolContext

P = ParamSpec("P")
R = TypeVar("R", covariant=True)

Bound = Callable[[ToolContext], Any]


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    queue: str
    timeout: float
    retries: int
    approval: bool | Callable[[dict[str, Any]], bool]
    approval_timeout: float
    at_most_once: bool
    strict: bool
    concurrency: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Tool(Generic[P, R]):
    """Made by `@tool`. Calling it calls the function, as if it had not been decorated."""

    name: str
    description: str
    schema: dict[str, Any]
    function: Callable[P, R]
    bind: Callable[[dict[str, Any]], Bound]
    """Checks a call's arguments, raising `ValueError` if they are wrong, and gives the work to run."""
    queue: str | None = None
    timeout: float | None = None
    retries: int = 0
    approval: bool | Callable[[dict[str, Any]], bool] = False
    approval_timeout: float | None = None
    at_most_once: bool = False
    strict: bool = False
    concurrency: int | None = None
    agent: Any = None
    """The agent that this tool runs as a child run, which every app with the tool must host too."""

    def __post_init__(self) -> None:
        check_name(self.name, "a tool")
        if self.queue is not None:
            check_name(self.queue, "a queue")
        if self.at_most_once and self.retries:
            raise ConfigError(f"The tool {self.name!r} cannot have both at_most_once and retries. Drop one.")
        for option in ("timeout", "approval_timeout", "concurrency"):
            if (value := getattr(self, option)) is not None and not value > 0:
                raise ConfigError(f"The tool {self.name!r} has {option}={value!r}. Use a number above 0, or none.")

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    @property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.schema, self.strict)


AnyTool = Tool[..., Any]


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[P, R] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Makes a tool of a function. A parameter annotated `ToolContext` gets the call's context."""
    check_options(options, ToolOptions.__annotations__, "A tool")
    if function is None:
        return lambda function: tool(function, **options)
    if not callable(function):
        raise ConfigError(f"{function!r} is not a function. To name a tool, write @tool(name=...).")
    name = options.get("name") or getattr(function, "__name__", "")
    doc = docstring_parser.parse(inspect.getdoc(defining(function)) or "")
    try:
        schema, bind = _parameters(function, name, {item.arg_name: item.description for item in doc.params})
    except (PydanticUserError, NameError) as error:
        raise ConfigError(
            f"The parameters of the tool {name!r} cannot be described as JSON: {str(error).splitlines()[0]}"
        ) from None
    defaults: dict[str, Any] = {"name": name, "description": (doc.description or "").strip()}
    defaults.update(options)
    return Tool(function=function, schema=schema, bind=bind, **defaults)


def _parameters(
    function: Callable[..., Any], name: str, descriptions: dict[str, str | None]
) -> tuple[dict[str, Any], Callable[[dict[str, Any]], Bound]]:
    hints = get_type_hints(defining(function), include_extras=True)
    fields: dict[str, Any] = {}
    contexts: list[str] = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name in getattr(function, "keywords", ()):  # Bound by a partial, so not the model's to set.
            continue
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ConfigError(f"The tool {name!r} cannot take {parameter}: a model passes each argument by name.")
        if parameter.name not in hints:
            example = f"{parameter.name}: {'ToolContext' if parameter.name in ('ctx', 'context') else 'str'}"
            raise ConfigError(f"The tool {name!r} needs a type on {parameter.name!r}, as in `{example}`.")
        if hints[parameter.name] is ToolContext:
            contexts.append(parameter.name)
            continue
        if getattr(hints[parameter.name], "__module__", "").startswith("agentq.context."):
            raise ConfigError(f"The tool {name!r} cannot have a node's context. Write `{parameter.name}: ToolContext`.")
        # The prefix lets a parameter be called `json`, `schema` or `_id`, which a model's field cannot.
        notes: list[FieldInfo] = [Field(alias=parameter.name)]
        if description := descriptions.get(parameter.name):
            notes.append(Field(description=description))
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"p_{parameter.name}"] = (Annotated[hints[parameter.name], *notes], default)
    arguments = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)

    def bind(given: dict[str, Any]) -> Bound:
        values = {field.removeprefix("p_"): value for field, value in arguments.model_validate_json(to_json(given))}
        return lambda ctx: function(**values, **dict.fromkeys(contexts, ctx))

    return arguments.model_json_schema(), bind
