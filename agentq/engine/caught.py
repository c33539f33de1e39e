"""An error that a node caught and went on from, kept so that it is raised again when the node is entered again."""

from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticCustomError

from agentq.core.codec import Json
from agentq.errors import encodable
from agentq.settings import Settings

# Attributes of `OSError`, which `vars` does not show.
_BUILT_IN = ("errno", "strerror", "filename")


def keep(error: Exception, settings: Settings) -> Json:
    found = {name: getattr(error, name) for name in _BUILT_IN if isinstance(error, OSError)} | vars(error)
    plain = {name: value for name, value in found.items() if isinstance(value, str | int | float | None)}
    attributes = {name: _text(value, settings) if isinstance(value, str) else value for name, value in plain.items()}
    kept: dict[str, Json] = {
        "kinds": [_name(kind) for kind in type(error).__mro__],
        "text": _text(str(error), settings),
        "attributes": attributes,
    }
    if isinstance(error, ValidationError):
        kept["problems"] = [[item["type"], item["loc"], _text(item["msg"], settings)] for item in error.errors()]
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
            stand_in = _stand_in(loaded[name])
            if issubclass(stand_in, ValidationError):
                details: Any = [
                    {"type": PydanticCustomError(code, why), "loc": tuple(at)} for code, at, why in problems
                ]
                error: Exception = stand_in.from_exception_data("", details)
            else:
                error = stand_in.__new__(stand_in, text)
            error.args = (text,)
            vars(error).update(attributes, _kept_text=text)
            for attribute in attributes.keys() & _BUILT_IN:
                setattr(error, attribute, attributes[attribute])
            return error
    return Exception(text)


@cache
def _stand_in(kind: type[Exception]) -> type[Exception]:
    """A subclass that gives the kept text. The class itself would build another, from what was not kept."""
    return type(kind.__name__, (kind,), {"__str__": lambda error: error._kept_text, "__module__": __name__})


def _text(text: str, settings: Settings) -> str:
    return settings.redact(encodable(text[:100_000]))


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
