"""Splits a tool's docstring between the tool's description and those of its parameters. No other text is dropped."""

import functools
import inspect
import re
from collections.abc import Callable, Collection
from typing import Any

import docstring_parser

from agentq.core.annotations import defining, layers

# The first line of a parameter's entry in the Google, NumPy, Sphinx or Epytext style, and the lines indented under it.
_ENTRY = r"^( *)(?:{name} *(?:\(.*\))? *:.*|{name}|[:@]\w+ +(?:[^:\n]* )?{name} *:.*)\n(?:\n*\1 +\S.*\n)*"
_TYPE = r"^[:@]type +{name} *:.*\n"
_EMPTY_SECTION = re.compile(
    r"^(?:(?:Args|Arguments|Parameters|Params):\n(?!\n* +\S)|(?:Other )?Parameters\n-+\n(?=\n*(?:\Z|.+\n-+\n)))\n*",
    re.MULTILINE,
)


def read(function: Callable[..., Any], parameters: Collection[str]) -> tuple[str, dict[str, str]]:
    """The docstring without the entries of these parameters, and what those entries say."""
    text = inspect.cleandoc(_docstring(function) or "") + "\n"
    try:
        entries = docstring_parser.parse(text).params
    except (docstring_parser.ParseError, IndexError):  # It follows no style, and goes to the model as it is.
        entries = []
    said = {item.arg_name: item.description for item in entries if item.arg_name in parameters and item.description}
    for name, description in said.items():
        for entry in re.finditer(_ENTRY.format(name=name), text, re.MULTILINE):
            if "".join(description.split()) in "".join(entry[0].split()):
                text = re.sub(_TYPE.format(name=name), "", text[: entry.start()] + text[entry.end() :], flags=re.M)
                break
    return _EMPTY_SECTION.sub("", text).strip(), said


def _docstring(function: Callable[..., Any]) -> str | None:
    for layer in layers(function):
        if inspect.isroutine(layer) and not isinstance(layer, functools.partial):  # Python 3.14 counts it as one.
            text = inspect.getdoc(layer)
        elif "__doc__" in getattr(layer, "__dict__", ()):
            text = layer.__doc__
        else:
            text = None if isinstance(layer, functools.partial) else defining(layer).__doc__ or layer.__doc__
        if text:
            return text
    return None
