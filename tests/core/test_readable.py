import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

import pytest
from pydantic import BaseModel, Field, SecretStr

from agentq.core.codec import readable


class Odd:
    def __str__(self):
        return "odd"


class Login(BaseModel):
    user: str = Field(serialization_alias="userName")
    password: SecretStr
    note: Any = None


@dataclass
class Box:
    item: Any


def circle():
    items = [1]
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"a": (1, {2}), 3: None, (1, 2): True}, {"a": [1, [2]], "3": None, "[1,2]": True}),
        ([float("nan"), float("-inf"), 1.5], ["NaN", "-Infinity", 1.5]),
        ([b"text", b"\xff\x00"], ["text", "/wA="]),
        ({"half \ud83d": "half \ud83d"}, {"half ?": "half ?"}),
        ({date(2020, 1, 2): Decimal("1.10")}, {"2020-01-02": "1.10"}),
        (Login(user="ann", password="x", note=Odd()), {"userName": "ann", "password": "**********", "note": "odd"}),
        (Login(user="ann", password="x", note=b"\xff"), {"userName": "ann", "password": "**********", "note": "/w=="}),
        (Box(["\ud83d", Odd()]), {"item": ["?", "odd"]}),
        (iter([1, Odd()]), [1, "odd"]),
        (circle(), [1, "..."]),
    ],
)
def test_any_value_becomes_plain_json(value, expected):
    assert json.loads(json.dumps(readable(value), allow_nan=False, ensure_ascii=False).encode()) == expected


def test_what_a_fallback_gives_is_converted_in_turn():
    assert readable([Odd()], lambda odd: {1: date(2020, 1, 2)}) == [{"1": "2020-01-02"}]
