"""Packs the items of a map as texts, so that a script reads only those it starts. See `lua/lib/child_runs.lua`."""

from collections.abc import Sequence

from pydantic_core import to_json

from agentq.core.codec import Json, notes
from agentq.store.records import Child
from agentq.store.texts import Packer, name_of

_PAGE = 20
_PAGE_CHARACTERS = 16384


def pack_items(children: Sequence[Child], pack: Packer) -> str:
    """Gives the name of the first page. Each page names the next, and has the record that all the runs begin as."""
    first = children[0]
    assert first.run
    page: dict[str, Json] = {"run": to_json(first.run.for_lua()).decode(), "node": first.step.node}
    if first.budget:
        page["budget"] = first.budget
    items: list[dict[str, Json]] = []
    size = 0
    for child in reversed(children):
        items.insert(0, item := _item(child, pack))
        size += len(item["input"]) + len(item.get("notes", ""))
        if len(items) == _PAGE or size > _PAGE_CHARACTERS or child is first:
            text = to_json(page | {"items": items}).decode()
            page["next"], items, size = name_of(text), [], 0
            pack.texts[page["next"]] = text
    name: str = page["next"]
    return name


def _item(child: Child, pack: Packer) -> dict[str, Json]:
    item = {"slot": child.step.slot, "asked": child.step.asked, "input": pack(child.input["json"])}
    if kept := notes(child.input):
        item["notes"] = pack(kept)
    if child.key:
        item["key"] = child.key
    return item
