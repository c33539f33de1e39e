"""What a call costs: from the `prices` setting, or else from the genai-prices library."""

from collections.abc import Mapping
from functools import lru_cache

from agentq.llm.messages import Usage
from agentq.settings import Price


def cost(model: str, usage: Usage, prices: Mapping[str, Price]) -> float | None:
    """US dollars, or None for a model whose price is not known."""
    if price := prices.get(model):
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        return (
            (usage.input_tokens - read - written) * price.input
            + read * (price.input if price.cache_read is None else price.cache_read)
            + written * (price.input if price.cache_write is None else price.cache_write)
            + usage.output_tokens * price.output
        ) / 1e6
    return _listed_cost(model, usage) if _is_listed(model) else None


@lru_cache(maxsize=256)
def _is_listed(model: str) -> bool:
    try:
        _listed_cost(model, Usage())
    except LookupError:
        return False
    return True


def _listed_cost(model: str, usage: Usage) -> float:
    import genai_prices  # Slow to import, and only workers need it.

    return float(genai_prices.calc_price(genai_prices.Usage(**usage.model_dump()), model).total_price)
