"""What a call costs. The figures that a test gives are made up for it, and the others are the installed data's."""

import pytest

from agentq import Usage
from agentq.llm.claude import usage
from agentq.llm.model import DEFAULT_MODEL
from agentq.llm.prices import Book, Gap, Itemized, Need
from agentq.settings import Price

LISTED = "claude-haiku-4-5"  # At 1 and 5 dollars for a million tokens, and 10 for a thousand searches.
MILLION = {"input_tokens": 1_000_000, "output_tokens": 1_000_000}
BOOK = Book({"plain": Price(input=2, output=4), "whole": Price(input=2, output=4, web_search=7, cache_write_1h=5)})


@pytest.mark.parametrize(
    ("model", "used", "cost"),
    [
        (LISTED, Usage(**MILLION), 6),
        (LISTED, Usage(**MILLION, web_searches=100), 7),
        (LISTED, Itemized(**MILLION, web_searches=100, batched=True), 4),
        (LISTED, Itemized(**MILLION, cache_write_tokens=1_000_000, hour_cache_tokens=1_000_000), 7),
        (LISTED, Itemized(**MILLION, fast=True), None),
        ("plain", Itemized(**MILLION, batched=True), 3),
        ("plain", Usage(**MILLION, web_searches=1), None),
        ("plain", Itemized(**MILLION, cache_write_tokens=1, hour_cache_tokens=1), None),
        ("plain", Itemized(**MILLION, fast=True), None),
        ("whole", Itemized(**MILLION, web_searches=1000, batched=True), 10),
        ("whole", Itemized(**MILLION, cache_write_tokens=1_000_000, hour_cache_tokens=1_000_000), 9),
        ("plain", Itemized(**MILLION, other_models={LISTED: Itemized(input_tokens=1_000_000)}), 5),
        ("plain", Itemized(**MILLION, other_models={"unlisted": Itemized(input_tokens=1)}), None),
        ("claude-sonnet-99", Usage(), None),
    ],
)
def test_a_call_costs_the_sum_of_its_parts_or_is_unknown_if_one_has_no_price(model, used, cost):
    assert BOOK.cost(model, used) == (cost and pytest.approx(cost))


def test_the_installed_data_has_every_price_of_the_default_model():
    assert BOOK.gaps([Need(model=DEFAULT_MODEL, extras=("web_search", "cache_write_1h"))]) == []


def test_fast_mode_has_its_own_listed_price():
    assert BOOK.cost("claude-opus-4-8", Itemized(**MILLION, fast=True)) > BOOK.cost("claude-opus-4-8", Usage(**MILLION))


def test_a_model_is_priced_by_whoever_sells_it():
    name = "us.anthropic.claude-haiku-4-5-20251001-v1:0"

    assert BOOK.cost(name, Usage(**MILLION), "aws") == pytest.approx(6.6)
    assert BOOK.gaps([Need(model=name, seller="aws"), Need(model="gpt-4o", seller="ollama")]) == [Gap("gpt-4o")]


def test_the_default_batch_factor_is_that_of_every_claude_model_with_a_listed_batch_price():
    from genai_prices.data import providers

    (anthropic,) = (provider for provider in providers if provider.id == "anthropic")
    names = [model.id for model in anthropic.models if model.price_variants]
    used = {"input_tokens": 3000, "output_tokens": 1000, "cache_read_tokens": 1000}

    shares = [BOOK.cost(name, Itemized(**used, batched=True)) / BOOK.cost(name, Usage(**used)) for name in names]

    assert len(shares) > 10
    assert shares == pytest.approx([Price(input=0, output=0).batch_factor] * len(shares))


def test_compaction_and_an_advisor_are_billed_although_the_replys_own_counts_leave_them_out():
    turns = [
        {"type": "compaction", "input_tokens": 500_000, "output_tokens": 0},
        {"type": "message", "input_tokens": 500_000, "output_tokens": 0},
        {"type": "advisor_message", "model": LISTED, "input_tokens": 0, "output_tokens": 1_000_000},
    ]

    used = usage.of({"usage": {"input_tokens": 500_000, "output_tokens": 0, "iterations": turns}})

    assert used.model_dump() == Usage(**MILLION).model_dump()
    assert BOOK.cost("plain", used) == pytest.approx(2 + 5)
