"""Lists all that a user's program can depend on. `python -m tests.compat.surface` prints it."""

import dataclasses
import enum
import importlib
import inspect
import typing

from pydantic import BaseModel
from typer.main import get_command

from agentq.celery import replies
from agentq.cli.program import program
from agentq.client.batch_views import BatchPage
from agentq.client.erasing import Erased
from agentq.client.files import AsyncRunFiles
from agentq.client.model_calls import ModelCall
from agentq.client.steps import Step, StepAttempt
from agentq.client.usage import UsageRow
from agentq.client.views import AgentInfo, BudgetInfo, Page, ThreadPage, ThreadSummary
from agentq.context.environment import Environment
from agentq.context.llm import LLM
from agentq.context.memory import Memory
from agentq.context.storage import Storage
from agentq.files.handles import Files, RunFiles
from agentq.local.invoking import AsyncStream, Stream
from agentq.server.application import create_app
from agentq.settings import Settings
from agentq.store.outcomes import RunError

MODULES = ("agentq", "agentq.events", "agentq.nodes", "agentq.strategies", "agentq.testing")
# Users reach these through attributes and results, without importing them.
REACHED = (
    Step,
    StepAttempt,
    ModelCall,
    LLM,
    Environment,
    Memory,
    Storage,
    Files,
    RunFiles,
    AsyncRunFiles,
    AgentInfo,
    BudgetInfo,
    Page,
    BatchPage,
    ThreadPage,
    ThreadSummary,
    Stream,
    AsyncStream,
    RunError,
    Erased,
    UsageRow,
)

# Users are given these, or implement them, and do not construct them.
HANDED_OUT = {
    *("Run", "Batch", "Thread", "AsyncRun", "AsyncBatch", "AsyncThread", "Node", "Tool", "ToolMock", "Branch"),
    *("Context", "ReadContext", "RunContext", "ToolContext", "Model", "ReplyStream"),
}


def surface():
    lines = []
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            lines += _described(f"{module.__name__}.{name}", getattr(module, name))
    for kind in REACHED:
        lines += _described(kind.__name__, kind)
    lines += _commands("agentq", get_command(program))
    for path, methods in create_app(Settings()).openapi()["paths"].items():
        for method, operation in methods.items():
            names = [parameter["name"] for parameter in operation.get("parameters", [])]
            lines.append(f"route {method.upper()} {path}({', '.join(names)})")
    # Users give this module to their own workers, whose tasks then reply under these names.
    lines += [f"{replies.__name__} task {task.name}" for task in (replies.reply, replies.reply_error)]
    lines += [f"setting {name}" for name in Settings.model_fields]
    return lines


def _described(name, thing):
    if not inspect.isclass(thing):
        return [name + (_arguments(thing) if inspect.isfunction(thing) else "")]
    if issubclass(thing, enum.Enum):
        return [f"{name}.{member.name} = {member.value}" for member in thing]
    ours = [kind for kind in thing.__mro__ if kind.__module__.startswith("agentq")]
    ours = [kind for kind in ours if not kind.__module__.startswith("agentq.celery")]
    members = {key: value for kind in reversed(ours) for key, value in vars(kind).items() if key != "model_config"}
    if issubclass(thing, BaseModel):
        lines = [f"{name}({', '.join(thing.model_fields)})"]
    else:
        made_by_users = "__init__" in members and thing not in REACHED and thing.__name__ not in HANDED_OUT
        lines = [name + (_arguments(members["__init__"]) if made_by_users else "")]
    fields = [field.name for field in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
    for key in sorted(members.keys() - fields):
        if not key.startswith("_") and not (key in ("of", "model_post_init") and issubclass(thing, BaseModel)):
            member = inspect.unwrap(getattr(members[key], "__func__", members[key]))
            twin = getattr(member, "__name__", "") == "twin"
            lines.append(f"{name}.{key}" + (_arguments(member) if inspect.isfunction(member) and not twin else ""))
    return lines


def _arguments(function):
    names = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            names += [f"{option}=" for option in _options(function, parameter)] or [f"**{parameter.name}"]
        elif parameter.name not in ("self", "cls"):
            star = "*" if parameter.kind is parameter.VAR_POSITIONAL else ""
            names.append(star + parameter.name + ("" if parameter.default is parameter.empty else "="))
    return f"({', '.join(names)})"


def _options(function, parameter):
    """The keys of an `Unpack[SomeOptions]`."""
    hint = parameter.annotation
    if isinstance(hint, str) and hint.startswith("Unpack["):
        name = hint.removeprefix("Unpack[").removesuffix("]")
        client = vars(importlib.import_module("agentq.client.client"))
        return (client | function.__globals__)[name].__annotations__
    return typing.get_args(hint)[0].__annotations__ if typing.get_origin(hint) is typing.Unpack else ()


def _commands(name, command):
    words = [word for parameter in command.params for word in (*parameter.opts, *parameter.secondary_opts)]
    lines = [f"command {name}({', '.join(words)})"]
    for child, inner in getattr(command, "commands", {}).items():
        lines += _commands(f"{name} {child}", inner)
    return lines


if __name__ == "__main__":
    print("\n".join(surface()))
