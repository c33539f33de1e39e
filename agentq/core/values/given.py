"""A value from a sender who does not know the type that it will be read as: an input, an answer or a memory.

Its JSON is validated, as that of any other sender is. Only a model that the type declares, which has been validated
already, and a secret, which JSON masks, are then taken from the snapshot.
"""

from collections import deque
from contextlib import suppress
from typing import Any

from agentq.core.values import instances, snapshots
from agentq.core.values.slots import ANY, Slot
from agentq.core.values.snapshots import SECRETS, Snapshot


def refined(snapshot: Snapshot, slot: Slot, loaded: Any) -> Any:
    if not isinstance(snapshot, dict):
        return loaded
    if "secret" in snapshot:
        revealed = snapshots.rebuild(snapshot["secret"], ANY)
        if isinstance(loaded, SECRETS):
            return type(loaded)(revealed)
        return snapshots.rebuild(snapshot, ANY) if slot.is_open else snapshots.rebuild(snapshot["secret"], slot, loaded)
    if "parts" in snapshot:
        if (kind := slot.find(snapshot["class"])) and slot.declares(kind):
            with suppress(ValueError):  # The sender may have other code.
                return snapshots.rebuild(snapshot, slot, loaded)
        return _by_name(snapshot["parts"], slot, loaded)
    if "keys" in snapshot:
        pairs = zip(snapshot["keys"], snapshot["items"], strict=True)
        if isinstance(loaded, dict) and len(loaded) == len(snapshot["keys"]):
            given = dict(zip(loaded, snapshot["items"], strict=True))
            by_text = {key: item for key, item in pairs if isinstance(key, str)}
            return _by_name(by_text if by_text.keys() == loaded.keys() else given, slot, loaded)
        return _by_name({key: item for key, item in pairs if isinstance(key, str)}, slot, loaded)
    if "items" in snapshot and isinstance(loaded, list | tuple | deque) and len(loaded) == len(snapshot["items"]):
        kind, twins = type(loaded), enumerate(zip(snapshot["items"], loaded, strict=True))
        return snapshots.sequence(kind, [refined(item, slot.inside(kind, at), twin) for at, (item, twin) in twins])
    if "items" in snapshot and isinstance(loaded, set | frozenset) and len(loaded) == 1:
        # Secrets all have one mask, so a set of them has become a single item.
        inner, (only,) = slot.inside(type(loaded), 0), loaded
        return type(loaded)(refined(item, inner, only) for item in snapshot["items"])
    if "text" in snapshot and not slot.is_open:
        value = snapshots.rebuild(snapshot, slot, loaded)
        return value if loaded is None or value == loaded else loaded  # JSON drops NaN, and the name of a time zone.
    return loaded


def _by_name(given: dict[Any, Snapshot], slot: Slot, loaded: Any) -> Any:
    kind = type(loaded)
    if isinstance(loaded, dict):
        twin = loaded.copy()
        for key in given.keys() & twin.keys():  # Not `update`, with which a Counter would add.
            twin[key] = refined(given[key], slot.inside(kind, key), twin[key])
        return twin
    if not instances.is_instance(loaded):
        return loaded
    changed = {
        name: refined(given.get(instances.keys(kind, name)[1], given.get(name)), slot.inside(kind, name), part)
        for name, part in instances.parts(loaded).items()
    }
    return instances.updated(loaded, changed)
