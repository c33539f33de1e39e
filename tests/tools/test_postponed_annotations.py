from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import pytest
from pydantic import BaseModel, Field

from agentq import ConfigError, Graph, tool
from agentq.testing import call
from tests.tools.calling import texts_of

if TYPE_CHECKING:
    import decimal
    from collections.abc import Sequence

    from not_installed import Frame

    from agentq import Context, ReadContext, ToolContext


def test_names_that_only_a_type_checker_imports_work_in_parameters_and_are_not_needed_in_a_result(start):
    def total(ctx: ToolContext | None, prices: Sequence[decimal.Decimal]) -> Frame:
        return f"{ctx.agent} {sum(prices)!r}"

    assert texts_of(start, [total], call("total", prices=["0.1", "0.2"])) == ["agent Decimal('0.3')"]


def test_a_parameter_whose_type_cannot_be_imported_is_refused_by_name():
    def show(table: Frame) -> str: ...

    with pytest.raises(ConfigError, match="'table' that cannot be found: name 'Frame' is not defined"):
        tool(show)


def test_local_and_nested_classes_are_found(start):
    most = 3

    @dataclass
    class Street:
        name: str

    @dataclass
    class Address:
        street: Street

    @tool
    @functools.singledispatch
    def ship(to: Address, count: Annotated[int, Field(le=most)] = 1) -> str:
        return to.street.name

    class Shop:
        class Item(BaseModel):
            sku: str

        def list(self): ...

        @tool
        def add(self, items: list[Item], to: Address | None = None) -> str:
            return items[0].sku

        def remove(self, item: Item) -> str:
            return item.sku

    calls = (
        call(ship, to={"street": {"name": "High"}}),
        call("add", items=[{"sku": "A"}]),
        call("remove", item={"sku": "B"}),
    )
    assert texts_of(start, [ship, Shop().add, Shop().remove], *calls) == ["High", "A", "B"]
    assert ship.schema["properties"]["count"]["maximum"] == 3


def test_nodes_and_conditions_take_local_classes_and_contexts_that_only_a_type_checker_imports(start):
    class Order(BaseModel):
        sku: str

    graph = Graph("orders", input=str, output=str)

    @graph.node
    def make(ctx: Context, sku: str = "", unused: Frame = None) -> Order:
        return Order(sku=f"{ctx.agent} {sku}")

    def is_ours(order: Frame, *, context: ReadContext) -> bool:
        return order.sku.startswith(context.agent)

    graph.start.to(make).when(is_ours).transform(lambda order: order.sku).to(graph.finish)

    assert start(graph, "A1").result(60) == "agent A1"


def test_a_users_own_class_called_context_is_a_value(start):
    class Context(BaseModel):
        passage: str

    def quote(context: Context, length: int = 2) -> str:
        return context.passage[:length]

    assert start(quote, {"passage": "abc"}).result(60) == "ab"
    assert texts_of(start, [quote], call("quote", context={"passage": "abc"})) == ["ab"]


def test_once_gives_a_local_class_or_one_that_only_a_type_checker_imports(start):
    def work(ctx: Context, text: str) -> str:
        @dataclass
        class Quote:
            cents: int

        def quote() -> Quote:
            return {"cents": "5"}

        def price() -> decimal.Decimal:
            return "1.10"

        return repr((ctx.once("quote", quote).cents, ctx.once("price", price)))

    assert start(work, "Go.").result(60) == "(5, Decimal('1.10'))"
