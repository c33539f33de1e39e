import asyncio
import functools
import itertools
import json
import math
import socket
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Final, Optional

import pytest
from pydantic import AfterValidator, BaseModel, Field

from agentq import Agent, ConfigError, Context, ToolContext, tool
from agentq.testing import call, mock_tool
from tests.tools.calling import results_of, texts_of


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def positional(function):
    return functools.wraps(function)(lambda *args: function(*args))


class Shop:
    __slots__ = ("shelf",)
    town = "Oslo"

    def __init__(self, shelf):
        self.shelf = shelf

    @tool(timeout=5)
    @positional
    def stock(self, ctx: ToolContext, sku: str) -> int:
        return self.shelf[sku]

    @tool
    @logged
    async def size(self) -> int:
        return len(self.shelf)

    @tool
    @classmethod
    def where(cls) -> str:
        return cls.town

    @classmethod
    @tool
    def kind(cls) -> str:
        return cls.__name__

    @tool
    @staticmethod
    def double(number: int) -> int:
        return number * 2

    @staticmethod
    @tool
    def triple(number: int) -> int:
        return number * 3

    @tool
    @functools.cache  # noqa: B019
    def cached(self, sku: str) -> int:
        return self.shelf[sku]


class Branch(Shop):
    town = "Bergen"


def test_a_tool_in_a_class_is_bound_as_its_method_would_be(start):
    shop, other = Branch({"A1": 7}), Shop({"A1": 1})
    tools = [shop.stock, tool(other.stock, name="other"), shop.size, Branch.where, shop.kind, shop.double, Shop.triple]

    given = texts_of(
        start,
        [*tools, shop.cached],
        *(call(name, sku="A1") for name in ("stock", "other", "cached")),
        *(call(name) for name in ("size", "where", "kind")),
        *(call(name, number=2) for name in ("double", "triple")),
    )

    assert given == ["7", "1", "7", "1", "Bergen", "Branch", "4", "6"]
    assert (list(shop.stock.schema["properties"]), tools[1].timeout) == (["sku"], 5)
    assert (shop.stock(None, "A1"), Shop.stock(other, None, "A1"), shop.double(4)) == (7, 1, 8)


def test_a_mock_reaches_one_objects_method_or_that_of_all(start):
    shop, other = Shop({"A1": 7}), Shop({"A1": 1})
    tools, calls = [shop.stock, Shop.double], [call("stock", sku="A1"), call("double", number=1)]

    with mock_tool(other.stock, 0):
        assert texts_of(start, tools, *calls) == ["7", "2"]
    with mock_tool(shop.stock, 8), mock_tool(shop.double, 3):
        assert texts_of(start, tools, *calls) == ["8", "3"]
    with mock_tool(Shop.stock, 9):
        assert texts_of(start, tools, *calls) == ["9", "2"]


def test_a_generator_gives_what_it_yields_and_returns(start):
    def order(sku: str):
        if sku == "none":
            return {"error": "unknown product"}
        yield "reserved"
        if sku == "broken":
            raise OSError("no label")
        return "shipped"

    async def pages(count: int):
        for number in range(count):
            await asyncio.sleep(0)
            yield f"page {number}"

    @tool(retries=3)
    def endless():
        yield from itertools.count()

    calls = [call("order", sku=sku) for sku in ("none", "A1", "broken")]
    given = texts_of(start, [order, pages, endless], *calls, call("pages", count=2), call(endless))

    assert given == [
        *('{"error":"unknown product"}', '["reserved","shipped"]', "OSError: no label", '["page 0","page 1"]'),
        "It yielded more than 100,000 items, which is the limit. Give fewer.",
    ]


def test_a_generator_is_closed_once_its_call_has_timed_out(start):
    closed = threading.Event()

    @tool(timeout=0.1)
    def poll():
        try:
            while True:
                yield closed.wait(0.01)
        finally:
            closed.set()

    assert "time-out" in texts_of(start, [poll], call(poll))[0]
    assert closed.wait(60)


@pytest.mark.parametrize("kind", [ToolContext | None, Optional[ToolContext], Annotated[ToolContext, "x"]])  # noqa: UP045
def test_the_context_is_given_however_its_type_is_written(start, kind):
    def who(word: str, /, context: kind = None) -> str:
        return f"{word} {context.agent}"

    assert list(tool(who).schema["properties"]) == ["word"]
    assert texts_of(start, [who], call("who", word="I am")) == ["I am agent"]


def test_a_partial_a_callable_object_and_a_class_have_names_and_descriptions(start):
    def fetch(connection: socket.socket, path: str, *, token: str) -> str:
        """Fetches."""
        return f"{connection} {path} {token}"

    class Negate:
        """Negates."""

        async def __call__(self, number: int) -> int:
            return -number

    @dataclass
    class Point:
        """A point."""

        x: int

    tools = [tool(functools.partial(logged(fetch), "open", token="t")), tool(Negate()), tool(Point)]

    assert [(item.name, item.description, *item.schema["properties"]) for item in tools] == [
        *(("fetch", "Fetches.", "path"), ("Negate", "Negates.", "number"), ("Point", "A point.", "x"))
    ]
    given = texts_of(start, tools, call("fetch", path="/"), call("Negate", number=1), call("Point", x=1))
    assert given == ["open / t", "-1", '{"x":1}']


class Unset:
    pass


MISSING, UNSET = object(), Unset()


class Limits(BaseModel):
    most: float = math.inf


def test_odd_defaults_reach_the_function_and_leave_the_schema_valid_json(start):
    def odd(
        sixth: Annotated[int, Field(default=6)],
        first: Final[str] = MISSING,
        second: int | Unset | None = UNSET,
        third: float = math.inf,
        fourth: list[int] = [],  # noqa: B006
        fifth: list[int] = Field(default_factory=lambda: [5]),  # noqa: B008
        seventh: Limits = Limits(),  # noqa: B008
        eighth: bytes = b"\xff",
    ) -> list:
        fourth.append(1)
        return [first is MISSING, second is UNSET, third > 1e300, fourth, fifth, sixth, seventh.most > 1e300, eighth[0]]

    json.dumps(tool(odd).schema, allow_nan=False)
    assert "required" not in tool(odd).schema
    assert texts_of(start, [odd], call("odd"), call("odd", second=None)) == [
        *("[true,true,true,[1],[5],6,true,255]", "[true,false,true,[1],[5],6,true,255]")
    ]


def test_annotated_gives_descriptions_and_validators_that_see_the_other_arguments(start):
    def after_first(last, info):
        assert last >= info.data["first"], "it comes before first"
        return last

    def span(
        first: Annotated[int, "Where it begins."],
        last: Annotated[int, AfterValidator(after_first)],
        _id: Iterable[int] = (),
        model_name: str = Field(),
    ) -> list:
        return [first, last, *_id, *_id, model_name]

    assert tool(span).schema["properties"]["first"]["description"] == "Where it begins."
    calls = [call("span", first=1, last=last, _id=[9], model_name="m") for last in (2, 0)]
    right, wrong = results_of(start, [span], *calls)
    assert right.text == '[1,2,9,9,"m"]'
    assert wrong.is_error and "last: Assertion failed, it comes before first" in wrong.text


@tool(approval=True)
def wipe(disk: str) -> None: ...
async def later(sku: str): ...
def lines(sku: str):
    yield sku


def unjson(sku: str, connection: socket.socket): ...
def node_context(ctx: Context | None = None): ...
def not_a_type(sku: "the code"): ...  # noqa: F722


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Agent("a", tools=[Shop.stock]), "'stock' is a method, and needs its object"),
        (lambda: tool(functools.cache(later)), "functools cannot cache that"),
        (lambda: tool(functools.cache(lines)), "functools cannot cache that"),
        (lambda: tool(functools.partial(wipe, disk="a")), "options, such as approval, would be lost"),
        (lambda: Agent("a", tools=[logged(wipe)]), "options, such as approval, would be lost"),
        (lambda: tool(lambda: 1), "Write the tool with `def`"),
        (lambda: tool(max), "no signature"),
        (lambda: tool(unjson), "parameter 'connection' of the tool 'unjson' cannot be described as JSON.*partial"),
        (lambda: tool(node_context), "`ctx: ToolContext`"),
        (lambda: tool(not_a_type), "'the code' is not a type"),
        (lambda: tool(later, approval=lambda: True), r"approval test .* \(arguments\) or \(ctx, arguments\)"),
        (lambda: tool(later, approval=lines), "yields"),
    ],
)
def test_what_cannot_be_a_tool_is_refused_where_it_is_given(mistake, message):
    with pytest.raises(ConfigError, match=message):
        mistake()
