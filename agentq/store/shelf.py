"""A worker's dealings with a conversation's texts, so that a large value moves only when it changes or is read."""

import threading
from collections.abc import Container, Sequence

from cachetools import LRUCache
from pydantic_core import from_json

from agentq.core import limits, masking
from agentq.core.chunks import chunks
from agentq.core.codec import Json, Stored
from agentq.store import texts
from agentq.store.cutting import cut
from agentq.store.store import Evicted, Store

# A step with no more texts than this has no value in pieces, and the next step is unlikely to want the same ones.
_FEW = 4
_PAGE = 1000
_CACHE_BYTES = 32 * 1024 * 1024

_cache: LRUCache[str, str] = LRUCache(_CACHE_BYTES, getsizeof=len)
_cache_lock = threading.Lock()


class Shelf:
    """What one step has shelved. `stored` names the texts that it was given, which it need not send back."""

    def __init__(self, stored: Container[str] = ()) -> None:
        self._stored = stored
        self._shelved: dict[str, str] = {}

    def packer(self) -> texts.Packer:
        return texts.Packer(self._stored, self._shelved)

    def put(self, value: Stored) -> Stored:
        """Gives a stand-in for a large value, whose texts go with the commit that has it. Any other is given back."""
        encoded = masking.encode(value)
        limits.check_stored(len(encoded), limits.VALUE_BYTES, "A value in the storage")
        if len(encoded) <= texts.LARGE:
            return value
        pieces = [(texts.name_of(piece), piece) for piece in cut(encoded.decode()) if piece]
        self._shelved.update(pieces)
        return texts.stand_in(name for name, _ in pieces)


def unpack(store: Store, space: str, documents: Sequence[str]) -> list[Json]:
    """Decodes what a step was given, with a stand-in for each shelved value."""
    documents = [texts.with_stand_ins(document) for document in documents]
    names = list({name for document in documents for name in texts.marks(document)})
    found = (_cached if len(names) > _FEW else fetch)(store, space, names)
    return [texts.unpack(document, found) for document in documents]


def take(store: Store, space: str, value: Stored) -> Stored:
    """The value that a stand-in stands for. Any other is given back."""
    if not (names := texts.stands_for(value)):
        return value
    found = _cached(store, space, names)
    whole: Stored = from_json("".join(found[name] for name in names))
    return whole


def fetch(store: Store, space: str, names: Sequence[str]) -> dict[str, str]:
    found: list[bytes] = []
    for wanted in chunks(names, _PAGE):
        if None in (page := store.command("HMGET", store.key("texts", space), *wanted)):
            raise Evicted("A part of this conversation")
        found += page
    return {name: text.decode() for name, text in zip(names, found, strict=True)}


def _cached(store: Store, space: str, names: Sequence[str]) -> dict[str, str]:
    with _cache_lock:
        found = {name: _cache[name] for name in names if name in _cache}
    fetched = fetch(store, space, list(set(names) - found.keys()))
    with _cache_lock:
        _cache.update((name, text) for name, text in fetched.items() if len(text) <= _CACHE_BYTES)
    return found | fetched
