"""Goes through a run's events, by themselves or merged with those of its descendants."""

import re

from agentq.errors import InvalidInput
from agentq.events import Event
from agentq.store import event_log, runs, tree_log
from agentq.store.schema import RunRecord
from agentq.store.store import Store

_CURSOR = re.compile(r"([0-9]{1,15}-[0-9]{1,15})(?:\.([0-9]{1,15}-[0-9]{1,15}))?")


class EventReader:
    """With `children`, a cursor has two places: one in the run's own events, and one in its descendants'.

    The events of a steer that has joined a run are that run's, from the moment that it joined.
    """

    def __init__(self, store: Store, run_id: str, after: str | None, children: bool = False) -> None:
        self.caught_up = False
        """The last page reached the end of what was stored."""
        self.channel = store.key("has_events", run_id)
        self.more_channels = _channels(store, run_id, children)
        """Where the store says that there may be more."""
        self._store = store
        self._run_id = run_id
        self._after = after
        self._tree = tree_log.Tree(store) if children else None

    def read(self, count: int = event_log.PAGE) -> tuple[RunRecord, list[Event]]:
        """The run, and up to `count` more events. If it raises, the reader stays where it was."""
        place = _place(self._after)
        run = runs.load(self._store, self._run_id)  # Read first, so that an ended run's last events are all there.
        source = run
        if run.joined and run.joined_at and (joined := runs.load_many(self._store, [run.joined])):
            source, place = joined[0], place.not_before(run.joined_at)
            self.more_channels |= _channels(self._store, source.id, bool(self._tree))
        if self._tree:
            events, place, caught_up = self._tree.read(source, place, count)
            after = str(place)
        else:
            events = event_log.read(self._store, source.id, run.space, place.own, count)
            after, caught_up = events[-1].cursor if events else place.own, len(events) < count
        if not events and run.status.ended:
            runs.check_has_events(self._store, run)
        self._after, self.caught_up = after, caught_up
        return run, events


def _channels(store: Store, run_id: str, children: bool) -> set[str]:
    return {store.key("has_events", run_id)} | ({store.key("has_tree_events", run_id)} if children else set())


def _place(cursor: str | None) -> tree_log.Place:
    if not (found := _CURSOR.fullmatch("0-0" if cursor is None else str(cursor))):
        raise InvalidInput(f"{str(cursor)[:40]!r} is not a cursor. Pass the `cursor` of the last event read.", "after")
    # A cursor from a stream without children goes on from the same moment.
    return tree_log.Place(found[1], found[2] or found[1])
