import json

import pytest
from pydantic import BaseModel

from agentq.core.codec import value_type


class Yes(BaseModel):
    note: str = ""


class No(BaseModel):
    note: str = ""


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Yes | No, No()),
        (Yes | No | None, None),
        (list[Yes | No], [No(), Yes()]),
        (list[Yes | No] | None, [No()]),
        (dict[int, list[Yes | No]], {1: [Yes(), No()], 2: []}),
        (tuple[int, Yes | No], (1, No())),
        (tuple[Yes | No, ...], (No(), Yes())),
        (str | list[str], ["a"]),
    ],
)
def test_members_of_a_union_with_the_same_json_stay_apart(annotation, value):
    kind = value_type(annotation)

    assert kind.load(json.loads(json.dumps(kind.store(value)))) == value


def test_a_value_stored_under_a_union_loads_under_a_type_that_still_fits_it():
    assert value_type(Yes).load(value_type(Yes | None).store(Yes(note="a"))) == Yes(note="a")
    assert value_type(list[Yes]).load(value_type(list[Yes | None]).store([Yes()])) == [Yes()]


def test_equal_annotations_that_are_spelled_differently_keep_their_own_order():
    assert (value_type(int | str).name, value_type(str | int).name) == ("int | str", "str | int")
    assert repr(value_type(list[int | float]).check(["1"])) == "[1]"
    assert repr(value_type(list[float | int]).check(["1"])) == "[1.0]"
