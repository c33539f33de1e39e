"""The prices that an operator has given the whole fleet, and the models for which workers found none."""

import threading
import uuid
from collections.abc import Iterable, Mapping, Sequence

from pydantic_core import from_json

from agentq.core import limits
from agentq.core.codec import Json
from agentq.errors import InvalidInput, NotFound, choices
from agentq.llm.prices import Book, Gap, Need
from agentq.settings import Price
from agentq.store.schema import CatalogueEntry, field
from agentq.store.store import Store

_LACKING_MILLISECONDS = 7 * 86_400_000
_MOST_NOTED = 100


class FleetPrices:
    """A worker's copy. Each claim tells the version, so it is read again only after a change."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.own = Book(store.settings.prices)
        """What the worker knows without Redis."""
        self._latest: tuple[str | None, Book] = (None, self.own)
        self._reading = threading.Lock()
        self._noted: set[Need] = set()

    def at(self, version: str | None) -> Book:
        if version is None:
            return self.own
        with self._reading:
            if self._latest[0] != version:
                self._latest = (version, read(self._store, self.own.given))
            return self._latest[1]

    def note_lacking(self, found: Iterable[Need]) -> None:
        """Tells the doctor of models that only a run's own choice has brought up. Each process does so once."""
        if len(self._noted) < _MOST_NOTED and (new := set(found) - self._noted):
            self._noted |= new
            key = self._store.key("unpriced")
            members = (need.model_dump_json(exclude_defaults=True) for need in new)
            self._store.commands([("SADD", key, *members), ("PEXPIRE", key, _LACKING_MILLISECONDS)])


def read(store: Store, own: Mapping[str, Price] = {}) -> Book:
    """The fleet's overrides win over `own`, which are those of a worker's settings."""
    overridden, data = store.commands(
        [("HGETALL", store.key("price_overrides")), ("HGET", store.key("prices"), field("price_data"))]
    )
    return Book({**own, **_decoded(overridden)}, data.decode() if data else None)


def overrides(store: Store) -> dict[str, Price]:
    return _decoded(store.command("HGETALL", store.key("price_overrides")))


def override(store: Store, model: str, price: Price) -> None:
    if not 0 < len(model) <= limits.KEY_LENGTH or not model.isprintable() or model != model.strip():
        raise InvalidInput(f"{model[:100]!r} is not a model's name. Give it as `agentq agents` shows it.", "model")
    _change(store, ["HSET", store.key("price_overrides"), model, price.model_dump_json(exclude_defaults=True)])


def drop_override(store: Store, model: str) -> None:
    if model not in (known := overrides(store)):
        raise NotFound(f"The fleet has no price of its own for {model[:100]!r}. {choices(model[:100], known)}")
    _change(store, ["HDEL", store.key("price_overrides"), model])


def replace_data(store: Store, data: str | None) -> None:
    """With None, each worker goes back to the data that it has installed."""
    key, name = store.key("prices"), field("price_data")
    _change(store, ["HDEL", key, name] if data is None else ["HSET", key, name, data])


def needs(listing: CatalogueEntry) -> list[Need]:
    """Version 0.1 lists only the name."""
    return [Need(model=listing.model)] if listing.price_needs is None else listing.price_needs


def book_of(listing: CatalogueEntry, fleet: Book) -> Book:
    """What the agent's workers go by. Those of version 0.1 do not read the fleet's prices."""
    if listing.price_needs is None:
        return Book({})
    return fleet.beneath({model: _price(price) for model, price in listing.prices.items()})


def gaps(store: Store, listing: CatalogueEntry) -> list[Gap]:
    if listing.priced:
        return []
    if listing.price_needs is None:
        return [Gap(listing.model)]
    return book_of(listing, read(store)).gaps(listing.price_needs)


def noted_as_lacking(store: Store) -> list[Need]:
    return [Need.model_validate_json(need) for need in sorted(store.command("SMEMBERS", store.key("unpriced")))]


def _change(store: Store, command: Sequence[str]) -> None:
    store.commands([command, ("HSET", store.key("prices"), field("prices_version"), uuid.uuid4().hex)])


def _decoded(stored: Mapping[bytes, bytes]) -> dict[str, Price]:
    return {model.decode(): _price(from_json(price)) for model, price in sorted(stored.items())}


def _price(stored: Mapping[str, Json]) -> Price:
    return Price.model_validate(stored, extra="ignore")  # A later version may have added a field.
