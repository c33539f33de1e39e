"""Reads the types of any callable that can be a tool or a node, and checks its options."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from agentq.errors import ConfigError, choices


def defining(function: Callable[..., Any]) -> Any:
    """The function whose annotations and docstring describe a partial or a callable object."""
    while isinstance(function, functools.partial):
        function = function.func
    plain = inspect.isroutine(function) or inspect.isclass(function) or hasattr(function, "__wrapped__")
    return function if plain else type(function).__call__


def check_options(given: Iterable[str], known: Iterable[str], owner: str) -> None:
    names = list(known)
    for option in given:
        if option not in names:
            raise ConfigError(f"{owner} has no option {option!r}. {choices(option, names)}")
