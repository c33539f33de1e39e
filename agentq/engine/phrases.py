"""Tells the words that a node's code writes into a child run's input from the values that it fills in.

A deploy may change the words. The values say which item the child worked on. Whatever is not found in the code counts
as a value, so a miss holds a run and never gives it another item's result.
"""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType

from agentq.core.annotations import defining
from agentq.core.codec import Json
from agentq.graph.blueprint import LIBRARIES

_HELPERS_DEEP = 3
_TEMPLATES = 100
_PUNCTUATION = ".,:;?!\"'`()"
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%(?:\(\w+\))?[sdr]")


class Phrases:
    """The pieces of sentences in a function, and in the constants and helpers that it names."""

    def __init__(self, function: Callable[..., object] | None) -> None:
        texts = filter(_is_prose, _texts(function and defining(function), _HELPERS_DEEP, set()))
        lines = (line for text in texts for piece in _PLACEHOLDER.split(text) for line in piece.splitlines())
        found = {line.strip(_PUNCTUATION + " \t") for line in lines} - {""}
        self._longest_first = sorted(found, key=lambda phrase: (-len(phrase), phrase))

    def taken_from(self, value: Json) -> Json:
        """The value, with each text in it cut down to the words that the code did not write."""
        if isinstance(value, dict):
            return {name: self.taken_from(part) for name, part in value.items()}
        if isinstance(value, list):
            return [self.taken_from(part) for part in value]
        if not isinstance(value, str):
            return value
        for phrase in self._longest_first:
            if phrase in value:
                value = re.sub(rf"(?<!\S)[{_PUNCTUATION}]*{re.escape(phrase)}(?![^\s{_PUNCTUATION}])", " ", value)
        return " ".join(filter(None, (word.lstrip("\"'`(").rstrip(_PUNCTUATION) for word in value.split())))


def _is_prose(text: str) -> bool:
    """Not so a name, such as `a.pdf` or `New York`."""
    words = text.split()
    is_open = text != text.strip() or text.endswith((".", ":", "?", "!")) or _is_template(text)
    return is_open or (len(words) > 2 and any(map(str.islower, words)))


def _is_template(text: object) -> bool:
    return isinstance(text, str) and len(text.split()) > 1 and bool(_PLACEHOLDER.search(text))


def _texts(function: object, depth: int, seen: set[object]) -> Iterator[str]:
    function = getattr(function, "__func__", function)
    if not inspect.isfunction(function) or function in seen or not depth:
        return
    seen.add(function)
    named: list[object] = [*(function.__defaults__ or ())]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is empty.
            named.append(cell.cell_contents)
    if not function.__code__.co_filename.startswith(LIBRARIES):
        blocks = list(_blocks(function.__code__))
        names = sorted({name for block in blocks for name in block.co_names})
        named += [constant for block in blocks for constant in block.co_consts]
        named += [function.__globals__.get(name) for name in names]
        holders = [vars(item) for item in named if issubclass(type(item), ModuleType | type)]
        named += [holder.get(name) for holder in holders for name in names]
    for item in named:  # By `type`, since `isinstance` would set up a lazy proxy, such as Django's settings.
        if type(item) is str:
            yield item
        elif type(item) is dict:  # Its other values, like those of a list, may be the items themselves.
            yield from filter(_is_template, list(item.values())[:_TEMPLATES])
        elif type(item) in (FunctionType, staticmethod, classmethod):
            yield from _texts(item, depth - 1, seen)


def _blocks(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the comprehensions and functions in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _blocks(constant)
