"""Reads keys of any type as pages of JSON, which `lua/transitions/restore.lua` writes back.

Redis's own DUMP would tie an archive to one version of one server, and would stall Redis on a large key.
"""

import json
from collections.abc import Iterable, Iterator, Sequence

from agentq.store.scripts import KeyPart
from agentq.store.store import Store

Item = tuple[str, str, list[str]]
"""A key without its namespace, its type, and one of its entries."""

_READ_AT_ONCE = 200
_PAGE_ITEMS, _PAGE_BYTES = 1000, 1_000_000


def read(store: Store, keys: Sequence[str]) -> Iterator[Item]:
    types = store.commands(("TYPE", store.key("named", key)) for key in keys)
    for key, kind in zip(keys, map(text, types), strict=True):
        for entry in _entries(store, store.key("named", key), kind):
            yield key, kind, list(map(text, entry))


def pages(items: Iterable[Item]) -> Iterator[list[KeyPart]]:
    """Each is small enough for one script. There is at least one."""
    page: list[KeyPart] = []
    count = size = 0
    for key, kind, entry in items:
        if count >= _PAGE_ITEMS or size >= _PAGE_BYTES:
            yield page
            page, count, size = [], 0, 0
        if not page or page[-1]["key"] != key:
            page.append(KeyPart(key=key, type=kind, items=[]))
        page[-1]["items"].append(entry)
        count, size = count + 1, size + sum(map(len, entry))
    yield page


def encoded(items: Iterable[Item]) -> Iterator[str]:
    return (json.dumps(page, ensure_ascii=False, separators=(",", ":")) for page in pages(items))


def decoded(stored: Iterable[str]) -> Iterator[Item]:
    return (
        (part["key"], part["type"], entry) for page in stored for part in json.loads(page) for entry in part["items"]
    )


def text(value: object) -> str:
    """All that agentq stores is text."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _entries(store: Store, key: str, kind: str) -> Iterator[Sequence[object]]:
    match kind:
        case "hash":
            yield from (pair for page in store.scan("HSCAN", key, _READ_AT_ONCE) for pair in page.items())
        case "set":
            yield from ([member] for page in store.scan("SSCAN", key, _READ_AT_ONCE) for member in page)
        case "zset":
            yield from (pair for page in store.scan("ZSCAN", key, _READ_AT_ONCE) for pair in page)
        case "string":
            yield [store.command("GET", key) or ""]
        case "list":
            start = 0
            while page := store.command("LRANGE", key, start, start + _READ_AT_ONCE - 1):
                yield from enumerate(page, start)
                start += len(page)
        case "stream":
            after = "-"
            while True:
                page = store.command("XRANGE", key, after, "+", "COUNT", _READ_AT_ONCE)
                yield from ([id, *(word for pair in fields.items() for word in pair)] for id, fields in page)
                if len(page) < _READ_AT_ONCE:
                    return
                after = f"({text(page[-1][0])}"
