"""A Celery task of the user's own project as a tool. The engine sends it, so this imports no Celery."""

import sys
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from inspect import Parameter
from typing import Any

from agentq.core.annotations import signature_of
from agentq.core.callables import names_context
from agentq.errors import ConfigError
from agentq.tools import docstrings
from agentq.tools.context import TaskCall
from agentq.tools.parameters import Checked, Parameters

TIMEOUT_SECONDS = 86400
"""How long a call waits by default. On Redis, Celery takes an hour to redeliver a killed worker's task."""

OWN_OPTIONS = {"retries": "autoretry_for", "queue": "its queue, or task_routes", "concurrency": "rate_limit"}
"""The options of a tool that are the task's own business, and what a task has in their place."""


def is_task(item: object) -> bool:
    """It imports Celery only where that is in use. A shared task loads its own class only once it is looked at."""
    return "celery.app" in sys.modules and isinstance(item, import_module("celery.app.task").Task)


def check_not_signature(item: object) -> None:
    """It is callable, but a call would run its task in the agent's worker."""
    if "celery.canvas" in sys.modules and isinstance(item, sys.modules["celery.canvas"].Signature):
        raise ConfigError(f"{item!r} is a signature. List the task itself, without .s(), or send it from a tool.")


def _documented(text: str | None) -> Callable[[], None]:
    def stand_in() -> None: ...

    stand_in.__doc__ = text
    return stand_in


class TaskCalls:
    """What a tool needs of a task: its description, its schema, and its calls."""

    def __init__(self, task: Any, name: str) -> None:
        self._task, self._app = task, task.app
        function: Callable[..., Any] = task.run
        signature = signature_of(function)
        # A task is taken as it stands, so a parameter needs no type, and *args and **kwargs are left empty.
        self._listed = [
            item.replace(annotation=Any) if item.annotation is Parameter.empty else item
            for item in signature.parameters.values()
            if item.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        ]
        for item in self._listed:
            if names_context(item.annotation):
                raise ConfigError(f"The task {task.name!r} runs on other workers, which have no {item.name!r} to give.")
        # Without a docstring of its own, a task would inherit the one that Celery gives every task.
        documented = function if function.__doc__ else _documented(vars(task.__class__).get("__doc__"))
        self.description, descriptions = docstrings.read(documented, signature.parameters)
        self._parameters = Parameters(name, function, signature.replace(parameters=self._listed), descriptions)
        self.schema = self._parameters.schema

    def bind(self, given: dict[str, Any]) -> Checked:
        """Raises `ValueError` if the arguments are not valid."""
        checked = self._parameters.bind(dict, given)
        call = TaskCall(self._task, self._app, [], {}, {})
        for item, (name, value) in zip(self._listed, checked.values.items(), strict=True):
            by_position = item.kind is Parameter.POSITIONAL_ONLY
            if name in given:
                call.given[len(call.args) if by_position else item.name] = given[name]
            if by_position:
                call.args.append(value)
            elif name in given:
                call.kwargs[item.name] = value
        return replace(checked, run=lambda ctx: ctx._deferral.call_task(call))

    def awaited(self, task_id: str) -> str:
        return f"the Celery task {self._task.name}[{task_id}]"
