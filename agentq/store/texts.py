"""Whatever is long is stored once, as a text under its digest, however many documents have it.

A reply passes through the journal, a node's output, the next node's input, the history and the run's output. In each, a
mark takes its place. The mark is a control character, which JSON itself never contains, and the digest. A text is a
long string, or a piece of something large, so that a value which grows from step to step is not stored whole each time.

A value can also be shelved: its marks stand between a tab and a newline, which are white space to a reader that puts
every text back. A worker keeps a stand-in for it instead, and reads it only if the user's code asks for it.
"""

import hashlib
import re
import secrets
from collections.abc import Container, Iterable, Mapping

from pydantic_core import from_json

from agentq.core import allowance, limits, masking
from agentq.core.codec import Json, Stored, encode
from agentq.store.cutting import cut

LARGE = 16384
_LONG = 512
_WORTH_A_MARK = 64
# Redis must parse what a commit has in place, but only copies its texts.
_IN_PLACE = 1_000_000
_VALUE_COPIES = 2

_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_MARK = re.compile("\x01([0-9a-f]{32})")
_SHELVED = re.compile("\t([^\n]*)\n")
# No user's value can pass for a stand-in, since this never leaves the process.
_SECRET = secrets.token_hex(16)
_STAND_IN = re.compile(rf'\{{"json":"{_SECRET}([0-9a-f]+)"\}}')


class Packer:
    """Encodes the documents of one commit, and gathers the texts that Redis may lack.

    Redis has the texts that are named in `stored`. `shelved` has those of the values that were shelved since.
    """

    def __init__(self, stored: Container[str] = (), shelved: Mapping[str, str] = {}) -> None:
        self.texts: dict[str, str] = {}
        self._stored = stored
        self._shelved = shelved
        self._room = _IN_PLACE
        self._last_cut = ("", "")

    def __call__(self, value: Json) -> str:
        """Raises `PastLimit` for a value that is too large."""
        encoded = masking.encode(value)
        limits.check_stored(len(encoded), limits.VALUE_BYTES, "A value")
        document = encoded.decode()
        if _SECRET in document:
            parts = _STAND_IN.split(document)
            parts[::2], parts[1::2] = map(self._shorten, parts[::2]), map(self._shelf_marks, parts[1::2])
            return "".join(parts)
        return self._shorten(document)

    def once(self, value: Json) -> str:
        """For a member of a document that many other documents have too."""
        encoded = masking.encode(value)
        limits.check_stored(len(encoded), limits.VALUE_BYTES, "A value")
        document = encoded.decode()
        return self._marks(document) if len(document) > _WORTH_A_MARK else document

    def _shorten(self, document: str) -> str:
        if len(document) <= _LONG:
            return document
        # Scripts read a document's first character, so each way leaves that in place.
        if document == self._last_cut[0]:  # A dispatcher's cursor is also the input of the node that it starts.
            short = self._last_cut[1]
        elif len(document) > LARGE and _stays_large(document):
            first, *middle, last = cut(document)
            short = first + "".join(map(self._mark, middle)) + last
            self._last_cut = document, short
        elif self._room < 0 and len(document) <= LARGE:
            short = document[0] + self._mark(document[1:])
        else:
            short = _STRING.sub(self._mark_string, document)
        self._room -= len(short)
        return short

    def _mark_string(self, string: re.Match[str]) -> str:
        return text if len(text := string[0]) <= _LONG else self._marks(text)

    def _marks(self, text: str) -> str:
        return "".join(map(self._mark, filter(None, cut(text)))) if len(text) > LARGE else self._mark(text)

    def _mark(self, text: str) -> str:
        if (name := name_of(text)) not in self._stored:
            self.texts[name] = text
        return f"\x01{name}"

    def _shelf_marks(self, joined: str) -> str:
        names = _split(joined)
        self.texts |= {name: self._shelved[name] for name in names if name not in self._stored}
        return "\t\x01" + "\x01".join(names) + "\n"


def _stays_large(document: str) -> bool:
    """Whether it would be large even with marks for its long strings."""
    size, end = 0, 0
    for string in _STRING.finditer(document):
        length = string.end() - string.start()
        # A mark for a long string, and a few dozen at most for a large one.
        size += string.start() - end + (length if length <= _LONG else 33 if length <= LARGE else 330)
        end = string.end()
        if size > LARGE:
            break
    return size > LARGE or size + len(document) - end > LARGE


def name_of(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def marks(document: str) -> list[str]:
    return _MARK.findall(document) if "\x01" in document else []


def unpack(document: str, texts: Mapping[str, str]) -> Json:
    if "\x01" not in document:
        return from_json(document)
    whole = _MARK.sub(lambda mark: texts[mark[1]], document)
    if allowance.applies():  # Only now can the values in its pieces be counted.
        allowance.charge(_VALUE_COPIES * allowance.of_values(whole.encode()))
    return from_json(whole)


def stand_in(names: Iterable[str]) -> Stored:
    """For the shelved value that is made of these texts."""
    return Stored(json=_SECRET + "".join(names))


def stands_for(stored: Stored) -> list[str]:
    """The names of the texts of a shelved value. Empty for anything but a stand-in."""
    text = stored["json"]
    return _split(text.removeprefix(_SECRET)) if isinstance(text, str) and text.startswith(_SECRET) else []


def with_stand_ins(document: str) -> str:
    if "\t" not in document:
        return document
    return _SHELVED.sub(lambda shelved: encode(stand_in(marks(shelved[1]))).decode(), document)


def _split(joined: str) -> list[str]:
    return [joined[start : start + 32] for start in range(0, len(joined), 32)]
