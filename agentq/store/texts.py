"""Long strings are stored once, under their digest, however many documents hold them.

A reply's text passes through the journal, a node's output, the next node's input, the history and the run's output.
In each, a mark takes its place. The mark is a control character, which JSON itself never contains.
"""

import hashlib
import re
from collections.abc import Mapping

from pydantic_core import from_json

from agentq.core.codec import Json, encode

_LONG = 512
_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_MARK = re.compile("\x01([0-9a-f]{32})")


class Packer:
    """Encodes the documents of one commit, and gathers their long strings."""

    def __init__(self) -> None:
        self.texts: dict[str, str] = {}

    def __call__(self, value: Json) -> str:
        document = encode(value).decode()
        return _STRING.sub(self._mark, document) if len(document) > _LONG else document

    def _mark(self, string: re.Match[str]) -> str:
        if len(text := string[0]) <= _LONG:
            return text
        name = hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
        self.texts[name] = text
        return f"\x01{name}"


def marks(document: str) -> list[str]:
    return _MARK.findall(document) if "\x01" in document else []


def unpack(document: str, texts: Mapping[str, str]) -> Json:
    return from_json(_MARK.sub(lambda mark: texts[mark[1]], document) if "\x01" in document else document)
