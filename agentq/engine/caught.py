"""An error that a node caught and went on from, kept so that it is raised again when the node is entered again."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticCustomError

from agentq.core.codec import Json
from agentq.errors import encodable, text_of
from agentq.settings import Settings

# Attributes of `OSError`, which `vars` does not show.
_BUILT_IN = ("errno", "strerror", "filename")
_PLAIN = str | int | float | None


def keep(error: Exception, settings: Settings) -> Json:
    def stored(value: Any) -> Json:
        return settings.redact(encodable(value[:100_000])) if isinstance(value, str) else value

    found = {name: getattr(error, name) for name in _BUILT_IN if isinstance(error, OSError)} | vars(error)
    attributes = {name: stored(value) for name, value in found.items() if isinstance(value, _PLAIN)}
    text = text_of(error)
    if all(isinstance(item, _PLAIN) for item in error.args) and error.args != (text,):
        attributes["args"] = list(map(stored, error.args))
    if isinstance(error, ExceptionGroup):
        attributes["message"] = stored(error.message)
        attributes["exceptions"] = [keep(member, settings) for member in error.exceptions]
    kept = {"kinds": [_name(kind) for kind in type(error).__mro__], "text": stored(text), "attributes": attributes}
    if isinstance(error, ValidationError):
        kept["problems"] = [[item["type"], item["loc"], stored(item["msg"])] for item in error.errors()]
    return kept


def rebuild(kinds: list[str], text: str, attributes: dict[str, Json], problems: Json = ()) -> Exception:
    """The same text and plain attributes, in the nearest class that is loaded. Nothing is imported by name."""
    loaded, waiting = {}, [Exception]
    while waiting:
        kind = waiting.pop()
        loaded[_name(kind)] = kind
        waiting += kind.__subclasses__()
    for name in kinds:
        with suppress(Exception):
            error = _instance(_stand_in(loaded[name]), text, attributes, problems)
            error.args = tuple(attributes.get("args", [text]))
            vars(error).update(attributes, _kept_text=text)
            for attribute in attributes.keys() & _BUILT_IN:
                setattr(error, attribute, attributes[attribute])
            return error
    return Exception(text)


def _instance(kind: type[Exception], text: str, attributes: Mapping[str, Json], problems: Json) -> Exception:
    """No `__init__` is called, since its arguments are not known."""
    if issubclass(kind, ValidationError):
        details: Any = [{"type": PydanticCustomError(code, why), "loc": tuple(at)} for code, at, why in problems]
        return kind.from_exception_data("", details)
    if issubclass(kind, ExceptionGroup):
        members = [rebuild(**member) for member in attributes["exceptions"]]
        return ExceptionGroup.__new__(kind, attributes["message"], members)
    return kind.__new__(kind, text)


@cache
def _stand_in(kind: type[Exception]) -> type[Exception]:
    """A subclass that gives the kept text. The class itself would build another, from what was not kept."""
    return type(kind.__name__, (kind,), {"__str__": lambda error: error._kept_text, "__module__": __name__})


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
