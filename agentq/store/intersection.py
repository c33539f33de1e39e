"""Intersects indexes a page at a time. One ZINTER would keep Redis for a time that grows with them."""

from collections.abc import Iterator, Sequence

from agentq.store.store import Store

PAGE = 2000


def of(store: Store, choices: Sequence[Sequence[str]]) -> list[str]:
    """The runs that are in one index of every choice, oldest first. A run is in at most one of a choice at a time.

    The indexes of a choice are always read in one transaction, so a run that moves between them is found once.
    """
    keys = [[store.key("index", name) for name in names] for names in choices]
    if len(keys) > 1:
        keys.sort(key=lambda choice: sum(store.commands(("ZCARD", key) for key in choice)))
    smallest, *others = keys
    found: list[bytes] = []
    for ids in _pages(store, smallest):
        for choice in others:
            scores = store.commands(("ZMSCORE", key, *ids) for key in choice) if ids else [[]]
            ids = [id for id, *own in zip(ids, *scores, strict=True) if any(own)]
        found += ids
    return [id.decode() for id in found]


def _pages(store: Store, keys: Sequence[str]) -> Iterator[list[bytes]]:
    after = 0
    while True:
        rest = (f"({after}", "+inf", "BYSCORE", "LIMIT", 0, PAGE, "WITHSCORES")
        pages = [
            [(int(float(score)), id) for id, score in zip(flat[::2], flat[1::2], strict=True)]
            for flat in store.commands(("ZRANGE", key, *rest) for key in keys)
        ]
        # An index with a full page may have more before the end of another's.
        end = min((page[-1][0] for page in pages if len(page) == PAGE), default=None)
        yield [id for score, id in sorted(entry for page in pages for entry in page) if end is None or score <= end]
        if end is None:
            return
        after = end
