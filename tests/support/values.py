"""Values that JSON alone would change, each with its type, and an equality that sees what `==` does not."""

import dataclasses
from abc import ABC, abstractmethod
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntFlag, StrEnum
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    Json,
    PrivateAttr,
    RootModel,
    Secret,
    SecretBytes,
    SecretStr,
    computed_field,
    field_serializer,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

T = TypeVar("T")
NAN, INF = float("nan"), float("inf")


def anatomy(value):
    """All that a reader of the value could tell apart."""
    kind = type(value)
    if isinstance(value, BaseModel):
        parts = [dict(value), value.__pydantic_private__, sorted(value.model_fields_set)]
        return kind, anatomy(parts)
    if dataclasses.is_dataclass(value):
        return kind, anatomy(vars(value))
    if isinstance(value, dict):
        return kind, [(anatomy(key), anatomy(item)) for key, item in value.items()]
    if isinstance(value, set | frozenset):
        return kind, sorted(map(anatomy, value), key=repr)
    if isinstance(value, list | tuple | deque):
        return kind, list(map(anatomy, value))
    if isinstance(value, Secret | SecretStr | SecretBytes):
        return kind, value.get_secret_value()
    if isinstance(value, datetime | time):
        return kind, value.isoformat(), getattr(value.tzinfo, "key", None), value.fold
    return kind, repr(value)


class Colour(Enum):
    RED = 1
    BLUE = (0, 0, 1)


class Mood(StrEnum):
    CALM = "calm"


class Right(IntFlag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int
    on: Any


class Refund(BaseModel):
    cents: int = Field(0, validation_alias="amountCents")


class Aliased(BaseModel):
    read: int = Field(validation_alias=AliasChoices("in", "inn"))
    written: int = Field(serialization_alias="out")


class Deep(BaseModel):
    first: int = Field(0, validation_alias=AliasPath("numbers", 0))


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)
    first_name: str


class Mail(BaseModel):
    subject: str

    @field_validator("subject")
    @classmethod
    def as_reply(cls, subject):
        return f"Re: {subject}"


class Tally(BaseModel):
    seen: list[int] = []

    @model_validator(mode="after")
    def count(self):
        self.seen.append(len(self.seen))
        return self


class Area(BaseModel):
    model_config = ConfigDict(extra="forbid")
    side: int

    @computed_field
    @property
    def area(self) -> int:
        return self.side**2


class Quiet(BaseModel):
    note: str = Field("", exclude=True)
    _visits: list[date] = PrivateAttr(default_factory=list)


class Rounded(BaseModel):
    price: float

    @field_serializer("price")
    def to_cents(self, price):
        return round(price, 2)


class Stats(BaseModel):
    mean: float
    most: float | None = None


class Login(BaseModel):
    password: SecretStr = Field(min_length=12)


class Animal(BaseModel):
    name: str


class Dog(Animal):
    tricks: tuple[str, ...]
    born: date | None = None


class Shape(BaseModel, ABC):
    @abstractmethod
    def area(self): ...


class Square(Shape):
    side: int

    def area(self):
        return self.side**2


class Tag(str):
    pass


class Tags(list):
    pass


class Yes(BaseModel):
    note: str = ""


class No(BaseModel):
    note: str = ""


class Home(BaseModel):
    pet: Animal
    verdict: Yes | No
    when: date | str
    rest: Any


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    name: str = Field("", serialization_alias="title")


class Box(BaseModel, Generic[T]):
    item: T


class Key(BaseModel, frozen=True):
    id: int


class Pairs(RootModel[dict[tuple[int, int], float]]):
    pass


class Embedded(BaseModel):
    numbers: Json[list[int]]


@dataclasses.dataclass
class Doubled:
    number: int
    rest: Any = None

    def __post_init__(self):
        self.number *= 2
        self.half = self.number // 2


@pydantic.dataclasses.dataclass(frozen=True)
class Checked:
    text: Annotated[str, AfterValidator(lambda text: f"<{text}>")]


class Row(TypedDict):
    pet: Animal
    rest: Any


Subject = Annotated[str, AfterValidator(lambda subject: f"Re: {subject}")]


def quiet():
    value = Quiet(note="kept")
    value._visits.append(date(2030, 1, 7))
    return value


def dog():
    return Dog(name="Rex", tricks=("sit",))


def home():
    return Home(pet=dog(), verdict=No(), when="2030-01-07", rest={1: (Mood.CALM, b"x")})


MODELS = {
    "validation alias": (Refund, lambda: Refund(amountCents=500)),
    "both aliases": (Aliased, lambda: Aliased(inn=1, written=2)),
    "alias path": (Deep, lambda: Deep(numbers=[7])),
    "alias generator": (Camel, lambda: Camel(firstName="Ann")),
    "field validator": (Mail, lambda: Mail(subject="hello")),
    "model validator": (Tally, Tally),
    "model validator in a list": (list[Tally | None], lambda: [Tally(), None]),
    "computed field": (Area, lambda: Area(side=3)),
    "excluded and private": (Quiet, quiet),
    "serializer": (Rounded, lambda: Rounded(price=1.2345)),
    "optional infinity": (Stats, lambda: Stats(mean=1, most=INF)),
    "secret": (Login, lambda: Login(password="correct horse battery")),
    "subclass, unions and any in a model": (Home, home),
    "extra fields": (Open, lambda: Open(name="a", more=(1, 2))),
    "generic model": (Box[Any], lambda: Box[Any](item=Box[date](item=date(2030, 1, 7)))),
    "dataclass": (Doubled, lambda: Doubled(2, {3})),
    "pydantic dataclass": (Checked, lambda: Checked("a")),
}

ODDS = [
    (1, [2]),
    {1, "a"},
    frozenset({(1, 2)}),
    b"bytes",
    bytearray(b"x"),
    Decimal("1.10"),
    Fraction(1, 3),
    1 + 2j,
    UUID(int=7),
    Path("a/b"),
    date(2030, 1, 7),
    time(1, 2, tzinfo=UTC),
    datetime(2030, 10, 27, 2, 30, tzinfo=ZoneInfo("Europe/Oslo"), fold=1),
    timedelta(days=-1, microseconds=1),
    Colour.BLUE,
    Mood.CALM,
    Right.READ | Right.WRITE,
    Point(1, (2,)),
    OrderedDict(b=1, a=2),
    Counter("aab"),
    defaultdict(list, a=[1]),
    deque([1], maxlen=3),
    {1: "a", "1": "b", None: "c", (1, 2): "d", True + 1: "e"},
    [NAN, -INF, -0.0, 10**30],
    SecretBytes(b"key"),
    Tags([Tag("a"), {Tag("b"): 1}]),
    {".a": (1,), "a": [1]},
]

VALUES = MODELS | {
    "unset fields": (list[Stats], lambda: [Stats(mean=1), Stats(mean=1, most=None)]),
    "nan": (Stats, lambda: Stats(mean=NAN)),
    "bare nan": (float, lambda: NAN),
    "bare secret": (SecretStr, lambda: SecretStr("key")),
    "subclass": (Animal, dog),
    "subclasses in containers": (dict[str, Sequence[Animal]], lambda: {"a": (dog(), Animal(name="Tom"))}),
    "abstract class": (list[Shape], lambda: [Square(side=2)]),
    "typed dict": (Row, lambda: Row(pet=dog(), rest={2})),
    "root model with tuple keys": (Pairs, lambda: Pairs({(1, 2): INF})),
    "json field": (Embedded, lambda: Embedded(numbers="[1]")),
    "keys of a union": (dict[int | str, bool], lambda: {1: True, "1": False}),
    "frozen models in a set": (frozenset[Key], lambda: frozenset({Key(id=1), Key(id=2)})),
    "enum with tuples": (Colour, lambda: Colour.BLUE),
    "literal enum": (list[Literal[Mood.CALM, 1]], lambda: [Mood.CALM, 1]),
    "zone": (datetime, lambda: datetime(2030, 1, 7, tzinfo=ZoneInfo("Europe/Oslo"))),
    "any in a list": (
        list[Any],
        lambda: [*ODDS, home(), Mail(subject="hello"), Tally(), Doubled(1), Checked("a"), quiet()],
    ),
    "bare dict": (dict, lambda: dict(enumerate(ODDS))),
    "bare list": (list, lambda: list(ODDS)),
}
