import itertools
import json
import subprocess
import sys
import threading
from dataclasses import make_dataclass
from datetime import UTC, date
from pathlib import Path
from typing import Annotated, Any, Literal, Union
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    PositiveInt,
    PrivateAttr,
    SecretStr,
    TypeAdapter,
    create_model,
    field_validator,
)

from agentq.core.codec import ValueType, value_type
from agentq.errors import Unstorable
from tests.support import values
from tests.support.values import NAN, VALUES, Animal, Colour, Dog, Mail, Mood, No, Stats, Yes, anatomy


def through_json(stored):
    return json.loads(json.dumps(stored, allow_nan=False, ensure_ascii=False).encode())


def carried(annotation, value, read_as=None):
    return value_type(read_as or annotation).load(through_json(value_type(annotation).store(value)))


@pytest.mark.parametrize(("annotation", "make"), VALUES.values(), ids=VALUES)
def test_a_value_comes_back_as_it_was_and_is_not_touched(annotation, make):
    value = make()

    assert anatomy(carried(annotation, value)) == anatomy(make()) == anatomy(value)


READER = """
import json, sys
from agentq.core.codec import value_type
from tests.support.values import VALUES, anatomy

for name, stored in json.load(sys.stdin).items():
    annotation, make = VALUES[name]
    assert anatomy(value_type(annotation).load(stored)) == anatomy(make()), name
"""


def test_a_process_that_has_never_stored_these_classes_finds_them():
    stored = json.dumps({name: value_type(annotation).store(make()) for name, (annotation, make) in VALUES.items()})

    reader = subprocess.run(
        [sys.executable, "-c", READER], input=stored, text=True, capture_output=True, cwd=Path(__file__).parents[2]
    )

    assert reader.returncode == 0, reader.stderr


NUMBERS = itertools.count()
ZONES = st.sampled_from([None, UTC, ZoneInfo("Europe/Oslo")])
KEYS = st.sampled_from(
    [
        (int, st.integers()),
        (str, st.text(max_size=5)),
        (bool, st.booleans()),
        (date, st.dates()),
        (Mood, st.sampled_from(Mood)),
        (tuple[int, str], st.tuples(st.integers(), st.text(max_size=3))),
        (int | str, st.sampled_from([1, "1", 2, "a"])),
    ]
)
LEAVES = KEYS | st.sampled_from(
    [
        (None, st.none()),
        (float, st.floats()),
        (bytes, st.text(max_size=5).map(str.encode)),
        (values.Decimal, st.decimals(allow_nan=False, allow_infinity=False)),
        (values.datetime, st.datetimes(timezones=ZONES)),
        (values.timedelta, st.timedeltas()),
        (values.UUID, st.uuids()),
        (Colour, st.sampled_from(Colour)),
        (SecretStr, st.text(max_size=5).map(SecretStr)),
        (Yes | No, st.builds(Yes) | st.builds(No, note=st.text(max_size=3))),
        (Animal, st.builds(Dog, name=st.text(max_size=3), tricks=st.tuples(st.text(max_size=3)))),
        *((annotation, st.builds(make)) for annotation, make in values.MODELS.values()),
    ]
)


def in_model(item, options):
    model = create_model(f"Made{next(NUMBERS)}", part=(item[0], Field(**options)))
    return model, item[1].map(lambda part: model.model_construct(part=part))


def in_dataclass(item):
    made = make_dataclass(f"Made{next(NUMBERS)}", [("part", item[0])])
    return made, item[1].map(made)


def containers(items):
    """Each takes pairs of a type and a strategy for its values, and gives such a pair."""
    aliases = st.sampled_from([{}, {"alias": "a"}, {"validation_alias": "v"}, {"serialization_alias": "s"}])
    return st.one_of(
        items.map(lambda item: (list[item[0]], st.lists(item[1], max_size=3))),
        items.map(lambda item: (Any, item[1])),
        KEYS.map(lambda key: (set[key[0]], st.sets(key[1], max_size=3))),
        st.builds(lambda a, b: (tuple[a[0], b[0]], st.tuples(a[1], b[1])), items, items),
        st.builds(lambda key, item: (dict[key[0], item[0]], st.dictionaries(key[1], item[1], max_size=3)), KEYS, items),
        st.builds(lambda a, b: (Union[a[0], b[0]], a[1] | b[1]), items, items),  # noqa: UP007
        st.builds(in_model, items, aliases),
        items.map(in_dataclass),
    )


@seed(20300107)
@settings(max_examples=300)
@given(st.recursive(LEAVES, containers, max_leaves=4), st.data())
def test_any_value_of_any_type_comes_back_as_it_was(typed, data):
    annotation, strategy = typed
    value, kind = data.draw(strategy), ValueType(annotation)
    before = anatomy(value)

    once = kind.load(through_json(kind.keep(value)))
    twice = kind.load(through_json(kind.keep(once)))

    assert anatomy(once) == anatomy(twice) == anatomy(value) == before


class Order(BaseModel):
    id: PositiveInt
    pets: list[Animal]
    mood: Mood
    total: float


def order():
    return Order(id=1, pets=[Animal(name="Tom")], mood="calm", total=2)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (str, "NaN"),
        (dict, {"a": [1, 2.5, None]}),
        (dict[int, tuple[date, bytes]], {1: (date.max, b"x")}),
        (Order, order()),
    ],
)
def test_an_ordinary_value_is_stored_as_its_json_alone(annotation, value):
    assert value_type(annotation).store(value) == {"json": TypeAdapter(annotation).dump_python(value, mode="json")}


def test_a_secret_is_masked_in_the_json_that_others_are_shown():
    assert value_type(values.Login).store(values.Login(password="x" * 12))["json"] == {"password": "**********"}


def test_a_field_that_was_assigned_plain_data_gets_its_declared_type():
    value = order().model_copy(update={"id": "7", "pets": ({"name": "Rex"},), "mood": "calm", "total": 3})

    assert anatomy(carried(Order, value)) == anatomy(Order(id=7, pets=[Animal(name="Rex")], mood=Mood.CALM, total=3.0))


class Thing:
    def __init__(self, size):
        self.size = size

    def __eq__(self, other):
        return self.size == other.size


def holder(read):
    kind = Annotated[Thing, PlainValidator(read), PlainSerializer(lambda thing: thing.size)]
    return create_model("Holder", thing=(kind, ...), rest=(Any, None))


class Tags(BaseModel):
    tags: list[str]

    @field_validator("tags", mode="before")
    @classmethod
    def split(cls, text):
        return text.split(",")


def circle():
    items = []
    items.append(items)
    return items


Twin, Namesake = create_model("Twin"), create_model("Twin")
Nickname = create_model("Nickname", name=(str, None))
Growing = holder(lambda size: Thing(size + 1))


@pytest.mark.parametrize(
    ("annotation", "make", "field", "words"),
    [
        (Any, lambda: {"a": [1, object()]}, "a.1", "the type object has no JSON form. Use plain data"),
        (Animal, lambda: Animal.model_construct(name="half \ud83d"), "name", "lone surrogate.*Clean it"),
        (dict, lambda: {"a": {"\ud83d": 1}}, "a", "lone surrogate"),
        (dict[str, bytes], lambda: {"logo": b"\xff"}, "logo", "not UTF-8. Encode them in base64"),
        (Any, lambda: {"a": {frozenset({1}): 1}}, "a", "frozenset cannot be a key"),
        (list[dict], lambda: [{"shipped": pd.NaT}], "0.shipped", "the type NaTType has no JSON form"),
        (Nickname, Nickname, "name", r"It is None, so add `\| None` to its type"),
        (int, lambda: 10**5000, "", "write a huge number as text"),
        (Any, lambda: [Twin(), Namesake()], "0", "the same name as another"),
        (Any, circle, "0", "contains itself"),
        (Order, lambda: order().model_copy(update={"id": -1}), "id", "greater than 0. Correct the value"),
        (Tags, lambda: Tags(tags="a,b"), "", r"AttributeError.* in split\(\).*accept the values that they give"),
        (Growing, lambda: Growing(thing=1), "thing", "Thing does not come back from JSON as it was"),
    ],
)
def test_a_value_that_cannot_come_back_is_refused_with_its_field_and_the_fix(annotation, make, field, words):
    with pytest.raises(Unstorable, match=words) as refusal:
        value_type(annotation).store(make())

    assert refusal.value.field == field
    assert field in str(refusal.value)


def test_an_object_with_a_serializer_and_a_validator_travels_beside_what_json_changes():
    model = holder(Thing)
    loaded = carried(model, model(thing=3, rest=(1,)))

    assert (loaded.thing.size, loaded.rest) == (3, (1,))


def test_binary_data_travels_under_the_setting_that_the_refusal_names():
    config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    model = create_model("Logo", data=(bytes, ...), __config__=config)

    assert carried(model, model(data=b"\xff")).data == b"\xff"


def test_what_belongs_to_the_process_stays_behind_if_the_class_hides_it():
    class Session(BaseModel):
        connection: Any = Field(None, exclude=True)
        _lock = PrivateAttr(default_factory=threading.Lock)
        _owner = PrivateAttr(None)

    session = Session(connection=object())
    session._owner = session
    loaded = carried(Session, session)

    assert (loaded.connection, loaded._owner, loaded._lock.locked()) == (None, None, False)


def test_an_iterator_and_a_built_in_type_with_attributes_of_its_own_arrive_as_plain_data():
    scraped = values.Tag("a")
    scraped.page = object()

    assert anatomy(carried(Any, [iter([1]), scraped, (scraped,)])) == anatomy([[1], "a", ("a",)])


@pytest.mark.parametrize("mean", [1.0, NAN])
def test_a_deploy_may_move_the_class_and_add_and_remove_fields(mean):
    old = create_model("State", __base__=Mail, mean=(float, ...), gone=(Any, ...))
    new = create_model("State", __base__=Mail, mean=(float, ...), added=(int, 7))
    stored = json.dumps(value_type(old).store(old(subject="hello", mean=mean, gone=(1,))))

    loaded = value_type(new).load(json.loads(stored.replace(f"{old.__module__}:State", "before:State")))

    assert repr(loaded) == f"State(subject='Re: hello', mean={mean}, added=7)"


@pytest.mark.parametrize("changed", [{"count": (int, ...)}, {"mean": (Literal["low"], ...)}])
def test_a_value_with_a_snapshot_still_has_to_fit_a_new_type(changed):
    with pytest.raises(ValueError, match=next(iter(changed))):
        carried(Stats, Stats(mean=NAN), create_model("Stats", __base__=Stats, **changed))


@pytest.mark.parametrize("annotation", [Any, Animal])
def test_a_class_that_is_not_loaded_is_never_imported(annotation):
    stored = json.dumps(value_type(annotation).store(values.dog()))
    stored = json.loads(stored.replace("tests.support.values:Dog", "absent_module:Dog"))

    with pytest.raises(ValueError, match=r"absent_module\.Dog is not loaded in this process"):
        value_type(annotation).load(stored)
    assert value_type(Animal).load(stored, strict=False) == Animal(name="Rex")


@pytest.mark.parametrize(
    "snapshot", [{"class": "threading:Thread", "items": []}, {"class": "pydantic.types:ImportString", "json": "math"}]
)
def test_a_stored_name_cannot_have_any_other_class_called(snapshot):
    stored = {"json": None, "changes": [{"at": [], "value": snapshot}]}

    with pytest.raises(ValueError, match="no longer the kind of class"):
        value_type(Any).load(stored)
