"""Refreshes the fleet's price data, and says which price each of its models goes by."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pydantic_core import to_json

from agentq.core import limits
from agentq.errors import InvalidInput, Unavailable, describe
from agentq.llm.prices import Book, Gap, Need, checked_data
from agentq.settings import Price
from agentq.store import catalogue, prices
from agentq.store.store import Store

_WAIT_SECONDS = 30


@dataclass
class Quote:
    model: str
    source: str | None
    price: Price | None
    gap: Gap | None = None
    agents: list[str] = field(default_factory=list)


def refresh(store: Store, source: str | None) -> int:
    """Gives how many models the new data has. The fleet keeps what it had unless that is sound."""
    from genai_prices.update_prices import DEFAULT_UPDATE_URL

    source = source or DEFAULT_UPDATE_URL
    downloaded = bytearray()
    for piece in _download(source) if source.startswith(("http://", "https://")) else _read(Path(source)):
        if len(downloaded := downloaded + piece) > limits.PRICE_DATA_BYTES:
            raise InvalidInput(f"The price data is over the limit of {limits.PRICE_DATA_BYTES:,} bytes.", "source")
    try:
        providers, models = checked_data(bytes(downloaded))
    except (ValueError, TypeError, AssertionError) as error:
        raise InvalidInput(
            f"That is not price data which the installed genai-prices can read ({describe(error)[:300]}). "
            "The fleet keeps its prices. Check the source, upgrade genai-prices, or use `agentq prices set`.",
            "source",
        ) from None
    prices.replace_data(store, to_json(providers).decode())
    return models


def quotes(store: Store) -> list[Quote]:
    """For the models of the published agents, those that calls found no price for, and the fleet's own prices."""
    fleet, found = prices.read(store), []
    for listing in catalogue.read_all(store):
        book = prices.book_of(listing, fleet)
        for need in prices.needs(listing):
            quote = _quote(need, book, fleet)
            if listing.priced and quote.gap:  # Its workers know more than this process does.
                quote = Quote(need.model, "its workers", None)
            found.append((quote, [listing.name]))
    found += [
        (_quote(need, fleet.beneath(store.settings.prices), fleet), []) for need in prices.noted_as_lacking(store)
    ]
    listed = {quote.model for quote, _ in found}
    found += [(_quote(Need(model=model), fleet, fleet), []) for model in fleet.given if model not in listed]
    merged: dict[object, Quote] = {}
    for quote, agents in found:
        merged.setdefault((quote.model, quote.source, quote.price, quote.gap), quote).agents += agents
    return sorted(merged.values(), key=lambda quote: quote.model)


def fix(gap: Gap) -> str:
    return f"Run `agentq prices refresh`, or `{gap.command}` with the provider's figures. Either reaches every worker."


def _quote(need: Need, book: Book, fleet: Book) -> Quote:
    gap = next(iter(book.gaps([need])), None)
    if need.model in book.given:
        source = "set for the fleet" if need.model in fleet.given else "the prices setting"
        return Quote(need.model, source, book.given[need.model], gap)
    listed_in, price = book.listed(need) or (None, None)
    return Quote(need.model, listed_in, price, gap)


def _read(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield file.read(limits.PRICE_DATA_BYTES + 1)


def _download(url: str) -> Iterator[bytes]:
    import httpx2

    try:
        with httpx2.stream("GET", url, timeout=_WAIT_SECONDS, follow_redirects=True) as response:
            if response.is_success:
                yield from response.iter_bytes(2**20)
                return
            problem = f"the server answered {response.status_code}"
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        problem = describe(error)
    raise Unavailable(
        f"The price data could not be downloaded: {problem}. The fleet keeps its prices. "
        "Download it elsewhere and give the file, or use `agentq prices set`."
    )
