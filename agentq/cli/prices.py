"""`agentq prices`: what the whole fleet reckons its model calls to cost."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import agentq
from agentq.cli import options, terminal
from agentq.cli.exits import Stop

if TYPE_CHECKING:
    from agentq.store.store import Store

Model = Annotated[str, Argument(metavar="MODEL", help="The model's name, as `agentq prices list` shows it.")]
_COLUMNS = ("input", "output", "cache_read", "cache_write", "web_search")


def show(json: options.Json = False) -> None:
    """Show the price that each model goes by."""
    with agentq.Client() as client:
        _show(client._core.store, json)


def override(
    model: Model,
    input: Annotated[float, Option(metavar="USD", help="For a million input tokens.")],
    output: Annotated[float, Option(metavar="USD", help="For a million output tokens.")],
    cache_read: Annotated[float | None, Option(metavar="USD", help="By default, as input.")] = None,
    cache_write: Annotated[float | None, Option(metavar="USD", help="By default, as input.")] = None,
    cache_write_1h: Annotated[float | None, Option(metavar="USD", help="Needed to cache for an hour.")] = None,
    web_search: Annotated[float | None, Option(metavar="USD", help="For a thousand searches.")] = None,
    batch_factor: Annotated[
        float | None, Option(metavar="SHARE", help="What a call in a Message Batch pays. By default, 0.5.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Give every worker a model's price."""
    from pydantic import ValidationError

    from agentq.errors import describe
    from agentq.settings import Price
    from agentq.store import prices

    given = {
        "input": input,
        "output": output,
        "cache_read": cache_read,
        "cache_write": cache_write,
        "cache_write_1h": cache_write_1h,
        "web_search": web_search,
        "batch_factor": batch_factor,
    }
    try:
        price = Price.model_validate({name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        raise Stop(f"That is not a price. {describe(error)}.") from None
    with agentq.Client() as client:
        prices.override(client._core.store, model, price)
        _show(client._core.store, json)


def unset(model: Model, json: options.Json = False) -> None:
    """Take back a price that was set."""
    from agentq.store import prices

    with agentq.Client() as client:
        prices.drop_override(client._core.store, model)
        _show(client._core.store, json)


def refresh(
    source: Annotated[
        str | None, Argument(metavar="[URL|FILE]", help="By default, where genai-prices publishes its data.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Give every worker the newest price data."""
    from agentq.operations import pricing

    with agentq.Client() as client:
        models = pricing.refresh(client._core.store, source)
        terminal.note(f"The fleet now has the prices of {terminal.counted(models, 'model')}.")
        _show(client._core.store, json)


def reset(json: options.Json = False) -> None:
    """Drop the refreshed data, and go by the installed."""
    from agentq.store import prices

    with agentq.Client() as client:
        prices.replace_data(client._core.store, None)
        _show(client._core.store, json)


def _show(store: Store, json: bool) -> None:
    from agentq.operations import pricing

    quotes = pricing.quotes(store)
    if json:
        return terminal.show_json(quotes)
    if not quotes:
        return terminal.note("No worker has published an agent here, and no price is set.")
    rows = []
    for quote in quotes:
        figures = (getattr(quote.price, name, None) for name in _COLUMNS)
        shown = ("-" if figure is None else f"{figure:g}" for figure in figures)
        rows.append((quote.model, *shown, quote.source or "no price", ",".join(quote.agents)))
    terminal.show_table(rows, ("MODEL", *map(str.upper, _COLUMNS), "FROM", "AGENTS"))
    for gap in dict.fromkeys(quote.gap for quote in quotes if quote.gap):
        terminal.note(f"The price of {gap} is not known. {pricing.fix(gap)}")
    return None


COMMANDS: dict[str, Callable[..., None]] = {
    "list": show,
    "set": override,
    "unset": unset,
    "refresh": refresh,
    "reset": reset,
}
