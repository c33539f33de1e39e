"""A question's fields, and the answer that their text makes."""

import datetime
import enum
from decimal import Decimal
from typing import Any, Literal

import pytest
from pydantic import BaseModel, SecretStr

from agentq.core.codec import value_type
from agentq.errors import InvalidInput
from agentq.server.viewer import fields


class Size(enum.Enum):
    SMALL = 1
    LARGE = 2


class Part(BaseModel):
    size: Size | None
    parts: list["Part"] = []


def fields_of(type):
    return fields.of(value_type(type).schema())


@pytest.mark.parametrize(
    ("type", "kind", "text", "answer"),
    [
        (str, "text", " 5\r\n", " 5\n"),
        (str, "text", "", ""),
        (int, "integer", " -12345678901234567890 ", -12345678901234567890),
        (int | None, "integer", "", None),
        (float, "number", "2.50", 2.5),
        (Decimal, "line", "0.10", "0.10"),
        (datetime.time, "time", "09:30", "09:30"),
        (datetime.datetime, "line", "2030-01-31T09:00Z", "2030-01-31T09:00Z"),
        (SecretStr, "password", " a ", " a "),
        (Literal["a", 1], "choice", "1", 1),
        (int | str, "json", "5", 5),
        (int | str, "json", "five", "five"),
        (Any, "json", "plain words", "plain words"),
        (list[int], "json", "[1]", [1]),
    ],
)
def test_text_becomes_the_answer_that_its_type_takes(type, kind, text, answer):
    found = fields_of(type)

    assert ([field.kind for field in found], fields.answer(found, {"text": text})) == ([kind], answer)


@pytest.mark.parametrize(
    ("type", "text"), [(int, "1.5"), (int, "1,000"), (int, ""), (float, "nan"), (float, "1e999"), (list[int], "one")]
)
def test_text_that_could_only_be_guessed_at_is_refused(type, text):
    with pytest.raises(InvalidInput, match=r"^Answer "):
        fields.answer(fields_of(type), {"text": text})


def test_a_model_that_contains_itself_has_its_fields_and_leaves_empty_ones_to_their_defaults():
    found = fields_of(Part)

    assert [(field.kind, field.options) for field in found] == [("choice", [1, 2]), ("json", [])]
    assert fields.answer(found, {}) == {"size": None}


def test_a_refused_secret_is_not_put_back_in_its_field():
    assert fields_of(SecretStr)[0].text_of("hunter2") == ""
