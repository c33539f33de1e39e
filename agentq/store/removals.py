"""Who deleted or erased what. Nothing of that is left to say so, so the namespace keeps the last of them."""

from collections.abc import Iterator
from dataclasses import dataclass

from agentq.core.codec import digest
from agentq.store.store import Store

_KEPT, _PAGE = 10_000, 1000


@dataclass(frozen=True)
class Removal:
    time: int
    by: str
    what: str


def note(store: Store, by: str | None, what: str, tenant: str | None = None, thread: str | None = None) -> None:
    """A tenant's or a thread's name may be the very thing that had to go, so only its digest is kept."""
    if by:
        fields = ("by", by, "what", what, "tenant", _digest(tenant), "thread", _digest(thread))
        store.command("XADD", store.key("removals"), "MAXLEN", _KEPT, "*", *fields)


def read(store: Store, tenant: str | None = None, thread: str | None = None) -> Iterator[Removal]:
    """The newest first: all of them, or those of this tenant and thread."""
    wanted = {name: _digest(value) for name, value in (("tenant", tenant), ("thread", thread)) if value is not None}
    newest = "+"
    while page := store.command("XREVRANGE", store.key("removals"), newest, "-", "COUNT", _PAGE):
        for cursor, stored in page:
            fields = {name.decode(): value.decode() for name, value in stored.items()}
            if wanted.items() <= fields.items():
                yield Removal(int(cursor.partition(b"-")[0]), fields["by"], fields["what"])
        newest = f"({page[-1][0].decode()}"


def _digest(name: str | None) -> str:
    return "" if name is None else digest(name, size=16)
