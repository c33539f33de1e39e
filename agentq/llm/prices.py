"""What a call costs: by a price that the operator gave, or else by the data of the genai-prices library."""

from __future__ import annotations

import shlex
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, Field
from pydantic_core import from_json

from agentq.llm.messages import Usage
from agentq.settings import Price

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo, Provider

Extra = Literal["web_search", "cache_write_1h"]
FAST = ":fast"
"""Ends the name under which a model's fast mode has its price."""

_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_LISTED_AS: dict[Extra, str] = {"web_search": "web_searches_kcount", "cache_write_1h": "cache_write_1h_mtok"}
_BATCH_FACTOR = Price.model_fields["batch_factor"].default


class Itemized(Usage):
    """Usage with what else decides its price. None of that is stored."""

    hour_cache_tokens: int = Field(default=0, exclude=True)
    """Those of the written tokens that stay cached for an hour."""
    other_models: dict[str, Itemized] = Field(default_factory=dict, exclude=True)
    """The share of models that the provider called on the way, such as an advisor."""
    batched: bool = Field(default=False, exclude=True)
    fast: bool = Field(default=False, exclude=True)


class Need(BaseModel, frozen=True, defer_build=True):
    """A price that an agent's calls depend on."""

    model: str
    seller: str | None = None
    """Who bills the calls, where the model's name does not tell."""
    extras: tuple[Extra, ...] = ()


@dataclass(frozen=True)
class Gap:
    """A price that nobody has given. With no `extras`, the model has none at all."""

    model: str
    extras: tuple[Extra, ...] = ()

    def __str__(self) -> str:
        return f"{' and '.join(self.extras)} for {self.model!r}" if self.extras else repr(self.model)

    @property
    def command(self) -> str:
        flags = "".join(f" --{name.replace('_', '-')} USD" for name in ("input", "output", *self.extras))
        return f"agentq prices set {shlex.quote(self.model)}{flags}"

    @property
    def refusal(self) -> str:
        return (
            f"The price of {self} is not known, so a budget in dollars cannot be kept. Give it to the fleet with "
            f"`agentq prices refresh` or `{self.command}`, add it to the `prices` setting, or use Budget(tokens=...)."
        )


class Book:
    """`given` wins over `refreshed`, which is JSON in the library's form, and that over the installed data."""

    def __init__(self, given: Mapping[str, Price], refreshed: str | None = None) -> None:
        self.given = given
        self._refreshed = refreshed
        self._listed = lru_cache(maxsize=256)(self._look_up)

    def beneath(self, own: Mapping[str, Price]) -> Book:
        """With these prices too, for the models that it gives none."""
        return Book({**own, **self.given}, self._refreshed)

    def cost(self, model: str, usage: Usage, seller: str | None = None) -> float | None:
        """US dollars, or None if any part has no price."""
        if not isinstance(usage, Itemized):
            return self._cost(model, _counts(usage), seller, batched=False)
        shares = [(name, _counts(share)) for name, share in usage.other_models.items()]
        own = _counts(usage) - sum((counts for _, counts in shares), Counter[str]())
        if own or not shares:
            shares.append((model + FAST * usage.fast, own))
        costs = [self._cost(name, counts, seller, usage.batched) for name, counts in shares]
        return None if None in costs else sum(filter(None, costs), 0.0)

    def gaps(self, needs: Iterable[Need]) -> list[Gap]:
        return list(dict.fromkeys(gap for need in needs if (gap := self._gap(need.model, need.seller, need.extras))))

    def listed(self, need: Need) -> tuple[str, Price] | None:
        """Where the data has its price from, and what a short request pays today."""
        if not (found := self._listed(need.model, need.seller)):
            return None
        rates = found.rates()
        names = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
        price = {name: _base(rates, f"{name}_mtok") for name in names}
        price |= {"input": price["input"] or 0, "output": price["output"] or 0}
        return found.source, Price.model_validate(price | {"web_search": _base(rates, _LISTED_AS["web_search"])})

    def _gap(self, model: str, seller: str | None, extras: Iterable[Extra]) -> Gap | None:
        if price := self.given.get(model):
            lacking = tuple(extra for extra in extras if getattr(price, extra) is None)
        elif found := self._listed(model, seller):
            lacking = tuple(extra for extra in extras if _base(found.rates(), _LISTED_AS[extra]) is None)
        else:
            return Gap(model)
        return Gap(model, lacking) if lacking else None

    def _cost(self, model: str, counts: Counter[str], seller: str | None, batched: bool) -> float | None:
        used: dict[Extra, int] = {"web_search": counts["web_searches"], "cache_write_1h": counts["hour_cache_tokens"]}
        if (extras := [extra for extra, count in used.items() if count]) and self._gap(model, seller, extras):
            return None
        if price := self.given.get(model):
            return _given_cost(price, counts, batched)
        found = self._listed(model, seller)
        return found.cost(counts, batched) if found else None

    def _look_up(self, name: str, seller: str | None) -> _Listed | None:
        from genai_prices import data_snapshot  # Slow to import, and few processes need it.

        model = name.removesuffix(FAST)
        variant = {"speed": "fast"} if model != name else {}
        sources = {"refreshed data": _snapshot(self._refreshed)} if self._refreshed else {}
        for source, data in (sources | {"installed data": data_snapshot.get_snapshot()}).items():
            try:
                found = _Listed(source, *data.find_provider_model(model, None, seller, None), variant)
                found.cost(Counter(), batched=False)
            except (LookupError, ValueError):
                continue
            # The library takes a model that is listed with no figures to be free.
            if any(rate is not None for rate in vars(found.rates()).values()) and (not variant or found.has(variant)):
                return found
        return None


@dataclass(frozen=True)
class _Listed:
    source: str
    provider: Provider
    model: ModelInfo
    variant: dict[str, str]

    def rates(self) -> object:
        return self.model.get_prices(datetime.now(UTC), self.variant)

    def has(self, variant: dict[str, str]) -> bool:
        now = datetime.now(UTC)
        own = any(model is self.model for model in self.provider.models)
        return own and self.model.get_prices(now, variant) != self.model.get_prices(now)

    def cost(self, counts: Counter[str], batched: bool) -> float:
        import genai_prices

        def total(variant: dict[str, str], **used: int) -> float:
            priced = self.model.calc_price(genai_prices.Usage(**used), self.provider, price_context=variant)
            return float(priced.total_price)

        tokens = {name: counts[name] for name in _TOKENS}
        tokens |= {"cache_write_1h_tokens": counts["hour_cache_tokens"]} if counts["hour_cache_tokens"] else {}
        searches = total(self.variant, web_searches=counts["web_searches"]) if counts["web_searches"] else 0
        if batched and self.has(variant := {"processing": "batch"}):
            return total(self.variant | variant, **tokens) + searches
        return total(self.variant, **tokens) * (_BATCH_FACTOR if batched else 1) + searches


def checked_data(downloaded: bytes) -> tuple[list[dict[str, Any]], int]:
    """The part of the library's download that prices calls, and how many models it has. Raises `ValueError`."""
    match from_json(downloaded):
        case {"providers": list(providers)} | list(providers) if all(isinstance(item, dict) for item in providers):
            kept = [{name: value for name, value in item.items() if name != "extractors"} for item in providers]
        case _:
            raise ValueError("it has no list of providers")
    if not (models := sum(len(provider.models) for provider in _providers(kept))):
        raise ValueError("it lists no model")
    return kept, models


def _providers(raw: object) -> list[Provider]:
    # The library's only public way to read its own format is to download it.
    from genai_prices.types import _providers_from_raw

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _providers_from_raw(raw)


@lru_cache(maxsize=1)
def _snapshot(stored: str) -> DataSnapshot:
    from genai_prices.data_snapshot import DataSnapshot

    try:
        return DataSnapshot(_providers(from_json(stored)), from_auto_update=True)
    except ValueError:  # A newer library has stored it. The installed data still serves.
        return DataSnapshot([], from_auto_update=True)


def _counts(usage: Usage) -> Counter[str]:
    return Counter({name: vars(usage).get(name, 0) for name in (*_TOKENS, "web_searches", "hour_cache_tokens")})


def _given_cost(price: Price, counts: Counter[str], batched: bool) -> float:
    read, written, for_an_hour = counts["cache_read_tokens"], counts["cache_write_tokens"], counts["hour_cache_tokens"]
    tokens = (
        (counts["input_tokens"] - read - written) * price.input
        + read * (price.input if price.cache_read is None else price.cache_read)
        + (written - for_an_hour) * (price.input if price.cache_write is None else price.cache_write)
        + for_an_hour * (price.cache_write_1h or 0)
        + counts["output_tokens"] * price.output
    ) / 1e6
    return tokens * (price.batch_factor if batched else 1) + counts["web_searches"] * (price.web_search or 0) / 1000


def _base(rates: object, name: str) -> float | None:
    """A price that has tiers is that of the first."""
    rate = vars(rates).get(name)
    return None if rate is None else float(getattr(rate, "base", rate))
