"""Lets a recorded reply stand when a deploy has only reworded the prompt or the question that it answers."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from pydantic_core import from_json

from agentq.core import payloads
from agentq.core.codec import Json, ValueType, digest, with_notes
from agentq.llm.fences import unfenced
from agentq.llm.messages import Reply, passages
from agentq.llm.model import ModelRequest

Fits = Callable[[Json], bool]
"""Whether what a slot has recorded is of the type that the call now asks for."""

_TYPE = "output_type"
_ABOUT = "@"


def about(label: str, subject: str | None) -> str:
    """Adds to a label what no rewording may change, such as which item a child run was given."""
    return label if subject is None else f"{label}{_ABOUT}{subject}"


def request_of(label: str) -> str:
    return label.partition(_ABOUT)[0]


class Rewordings:
    """Those of one replay. A journal has only a digest of each request, so all that is known is that two differ."""

    def __init__(self, recorded: Mapping[int, tuple[str, Json]]) -> None:
        self._recorded = recorded
        self._labels: dict[int, str] = {}
        self._replaced: set[str] = set()
        self._told_with_another: set[int] = set()

    @cached_property
    def _ever_asked(self) -> set[str]:
        return {request_of(label) for label, _ in self._recorded.values()}

    def accept(self, slot: int, asked: str, fits: Fits) -> bool:
        """A request that another slot has is that call in a new place, and its reply is not this one."""
        before, value = self._recorded[slot]
        # An answer that was refused is followed by the same question, and is refused again.
        was_refused = self._recorded.get(slot + 1, ("",))[0] == before
        has_other_subject = asked.partition(_ABOUT)[2] != before.partition(_ABOUT)[2]
        if has_other_subject or request_of(asked) in self._ever_asked or not (was_refused or fits(value)):
            return False
        self._labels[slot] = asked
        self._replaced.add(request_of(before))
        return True

    def tell_as_one(self, slots: Iterable[int]) -> None:
        """These slots are one context call."""
        self._told_with_another.update([slot for slot in slots if slot in self._labels][1:])

    def needs_event(self, slot: int) -> bool:
        return slot not in self._told_with_another

    def has_given_away(self, asked: str) -> bool:
        """Whether this request's reply has been taken for another's, which was then no rewording but a new call."""
        return request_of(asked) in self._replaced

    def take(self) -> dict[int, str]:
        """The new label of each slot that was reworded, once."""
        labels, self._labels, self._replaced = self._labels, {}, set()
        return labels


def type_of(request: ModelRequest) -> dict[str, str]:
    """What to record beside a reply. It is nothing for one in free text."""
    return {} if request.output_schema is None else {_TYPE: digest(request.output_schema, size=6)}


def fits_request(request: ModelRequest, recorded: Json) -> bool:
    if "error" in recorded:
        return True
    reply = Reply.model_validate(recorded)
    if reply.tool_calls:
        return request.allow_tools
    if recorded.get(_TYPE) == type_of(request).get(_TYPE):
        return True
    if request.output_schema is None:
        return False
    try:  # The type may have changed in its descriptions or its defaults alone.
        payloads.checked(from_json(unfenced(passages(reply.message)[-1])), request.output_schema, "reply")
    except ValueError:
        return False
    return True


def fits_answer(answer: ValueType[Json], recorded: Json) -> bool:
    if recorded is None:  # It timed out.
        return True
    try:
        payloads.checked(recorded["value"], answer.schema(), "answer")
        answer.load(with_notes(recorded["value"], recorded.get("notes")))
    except ValueError:
        return False
    return True
