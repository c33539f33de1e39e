"""Keeps the secrets of the run that a step serves out of all that the step stores and logs.

The mask travels in a context variable, and so reaches every thread and coroutine that runs the step's code.
"""

import base64
import html
import json
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from urllib.parse import quote, quote_plus

from pydantic_core import from_json, to_json

from agentq.core import codec
from agentq.core.codec import Json

STARS = "***"
SHORTEST = 6
"""Masking a shorter secret would garble ordinary words, and so reveal it."""
_SHORTEST_PIECE = 16
# What gives a stored document its shape: its keys, and the values of these, all of which are words in lower case.
_TAGS = ("type", "kind", "role", "phase", "stop_reason")
_WORD = re.compile("[a-z_]+")

_current: ContextVar["Mask | None"] = ContextVar("mask", default=None)


class Mask:
    """`names` are those of the agent's nodes and tools. A secret such as a user's name may be part of one by chance."""

    def __init__(self, secrets: Iterable[str], names: Container[str] = ()) -> None:
        forms = {form for secret in secrets for form in _forms(secret) if len(form) >= SHORTEST}
        self._forms = sorted(forms, key=len, reverse=True)
        self._as_json = [to_json(form)[1:-1] for form in forms]
        self._names = names

    def text(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, STARS)
        return text

    def document(self, encoded: bytes) -> bytes:
        if not any(form in encoded for form in self._as_json):
            return encoded
        return to_json(self._value(from_json(encoded)))

    def undecided(self, text: str) -> int:
        """Where the end of a text begins that more text could make a secret of."""
        start = len(text)
        for form in self._forms:
            at = text.find(form[0], max(len(text) - len(form), 0))
            while at >= 0 and not form.startswith(text[at:]):
                at = text.find(form[0], at + 1)
            start = start if at < 0 else min(start, at)
        # That end may overlap a whole secret, which must not be cut.
        while overlapping := [
            at
            for form in self._forms
            if 0 <= (at := text.find(form, max(start - len(form) + 1, 0), start + len(form) - 1)) < start
        ]:
            start = min(overlapping)
        return start

    def _value(self, value: Json, key: str = "") -> Json:
        if isinstance(value, dict):
            return {
                name if _WORD.fullmatch(name) else self.text(name): self._value(item, name)
                for name, item in value.items()
            }
        if isinstance(value, list):
            return [self._value(item) for item in value]
        if not isinstance(value, str) or value in self._names or (key in _TAGS and _WORD.fullmatch(value)):
            return value
        return self.text(value)


@contextmanager
def applied(mask: Mask) -> Iterator[None]:
    token = _current.set(mask)
    try:
        yield
    finally:
        _current.reset(token)


def current() -> Mask | None:
    return _current.get()


def text(text: str) -> str:
    return mask.text(text) if (mask := _current.get()) else text


def encode(value: Json) -> bytes:
    """`codec.encode`, for what is about to be stored."""
    encoded = codec.encode(value)
    return mask.document(encoded) if (mask := _current.get()) else encoded


def value(value: Json) -> Json:
    """The value as it will be read back. One with no secret in it is given back as it is."""
    if not (mask := _current.get()):
        return value
    encoded = codec.encode(value)
    return value if (masked := mask.document(encoded)) == encoded else from_json(masked)


def _forms(secret: str) -> Iterator[str]:
    """The ways in which a secret is usually quoted: in JSON, a `repr`, HTML, a URL, a header, or line by line."""
    if len(secret) < SHORTEST:
        return
    for whole in {secret, secret.strip()}:
        once = {*_escaped(whole), html.escape(whole), quote(whole), quote(whole, safe=""), quote_plus(whole)}
        # Text that quotes it may itself be quoted, as when a tool's result is made JSON.
        yield from {twice for form in once for twice in _escaped(form)}
        for before in range(3):
            # Inside longer base64, the characters at either end depend on what stands beside the secret.
            data = bytes(before) + whole.encode()
            part = base64.b64encode(data).decode()[-(-before * 4 // 3) : len(data) * 4 // 3]
            yield from (part, part.replace("+", "-").replace("/", "_"))
    yield from (line for line in map(str.strip, secret.splitlines()) if len(line) >= _SHORTEST_PIECE)


def _escaped(text: str) -> Iterator[str]:
    yield from (text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1])
    # Whether `repr` escapes an apostrophe depends on the text around it.
    yield from (repr(text)[1:-1], repr(f'"{text}')[2:-1], repr(text.encode())[2:-1])
