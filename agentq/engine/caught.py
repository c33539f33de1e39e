"""An error that a node caught and went on from, kept so that it is raised again when the node is entered again."""

from contextlib import suppress

from agentq.settings import Settings
from agentq.values import Json


def keep(error: Exception, settings: Settings) -> Json:
    plain = {name: value for name, value in vars(error).items() if isinstance(value, str | int | float | None)}
    attributes = {name: _text(value, settings) if isinstance(value, str) else value for name, value in plain.items()}
    return {
        "kinds": [_name(kind) for kind in type(error).__mro__],
        "text": _text(str(error), settings),
        "attributes": attributes,
    }


def rebuild(kinds: list[str], text: str, attributes: dict[str, Json]) -> Exception:
    """The same text and plain attributes, in the nearest class that is loaded. Nothing is imported by name."""
    loaded, waiting = {}, [Exception]
    while waiting:
        kind = waiting.pop()
        loaded[_name(kind)] = kind
        waiting += kind.__subclasses__()
    for name in kinds:
        with suppress(Exception):
            error = loaded[name].__new__(loaded[name], text)
            error.args = (text,)
            vars(error).update(attributes)
            str(error)  # A class whose text needs attributes that were not kept cannot stand in.
            return error
    return Exception(text)


def _text(text: str, settings: Settings) -> str:
    return settings.redact(text[:4000].encode(errors="replace").decode())


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
