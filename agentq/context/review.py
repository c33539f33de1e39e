"""Puts a value before a person as an approval, so that every door can show, edit and deny it."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from agentq.context.engine import Engine
from agentq.core import masking
from agentq.core.codec import Json, Stored, ValueType
from agentq.errors import describe
from agentq.store.schema import Question
from agentq.tools.values import rebased

T = TypeVar("T")

_CHANGED = "It is asked again, since it is no longer what was shown."


@dataclass(frozen=True)
class Review(Generic[T]):
    """What a person made of the value that `ctx.review` showed them."""

    approved: bool
    value: T
    """With their edits, if they approved it with any."""
    edited: bool = False
    reason: str = ""
    """Why they sent it back, if they said."""


def review(engine: Engine, name: str, value: T, kind: ValueType[T], timeout: float | None) -> Review[T]:
    stored, schema, note = kind.store(value), _schema(name, kind), ""
    shown = {name: masking.value(stored["json"])}
    while True:
        question = Question(id="review", kind="approval", name=name, arguments=shown, answer_schema=schema, note=note)
        if (decision := engine.consult(question, timeout)) is None:
            raise TimeoutError(f"Nobody reviewed {name!r} within {timeout:g} s.")
        if not decision["approved"]:
            return Review(False, value, reason=decision["reason"])
        # A client of version 0.1 does not say what it showed.
        seen = decision["question"]["arguments"] if "question" in decision else shown
        if decision["arguments"] not in (None, seen):
            try:
                return Review(True, _edited(kind, value, stored, decision["arguments"][name]), edited=True)
            except ValueError as error:  # A client checks the schema, but cannot run the type's validators.
                note = f"The edit is not valid: {describe(error)}"
        elif seen == shown or _is_same_value(kind, seen[name], shown[name]):
            return Review(True, value)
        else:
            note = _CHANGED


def _schema(name: str, kind: ValueType[T]) -> dict[str, Json]:
    inner = kind.schema()
    shared = {"$defs": inner.pop("$defs")} if "$defs" in inner else {}
    return {"type": "object", "properties": {name: inner}, "required": [name], "additionalProperties": False} | shared


def _is_same_value(kind: ValueType[T], one: Json, other: Json) -> bool:
    """A set is written in an order that differs from process to process."""
    try:
        return kind.from_json(one) == kind.from_json(other)
    except ValueError:
        return False


def _edited(kind: ValueType[T], value: T, stored: Stored, edit: Json) -> T:
    if not stored.keys() & {"changes", "whole"}:
        return kind.from_json(edit)
    # The JSON did not say all, as for a secret. What the person left as it was keeps its real value.
    real = kind.adapter.dump_python(value, by_alias=True, round_trip=True)
    return kind.adapter.validate_python(rebased(edit, stored["json"], real), strict=False)
