"""An exported run, as the things that it asked for and what it got, each of which a replay may use once."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Generic, TypeVar

from pydantic import ValidationError

from agentq.client.exporting import Answer, Call, Recording, Remembered
from agentq.client.steps import Step
from agentq.core.codec import Json
from agentq.errors import InvalidInput, describe
from agentq.llm.messages import Message
from agentq.llm.model import ModelRequest
from agentq.store.schema import StepRecord

T = TypeVar("T")


@dataclass(frozen=True)
class Exchange:
    """One context call to a model, which may have taken several requests."""

    request: ModelRequest
    """The first that went to the model which had the last word."""
    last: Call
    left_out: dict[str, str]
    steers: list[Message]
    """Those that joined just before it, until they have joined the replay."""


@dataclass
class _Item(Generic[T]):
    step: str
    node: str
    value: T
    user: tuple[str, int] | None = None


@dataclass
class Pool(Generic[T]):
    """Items are found by their content, since today's code may number its steps otherwise, and branches race."""

    items: list[_Item[T]] = field(default_factory=list)

    def add(self, step: str, node: str, value: T) -> None:
        self.items.append(_Item(step, node, value))

    def unused(self) -> list[T]:
        return [item.value for item in self.items if not item.user]

    def likeliest(self, step: StepRecord, slot: int) -> list[T]:
        return [item.value for item in self._for(step, slot)]

    def take(self, step: StepRecord, slot: int, fits: Callable[[T], bool]) -> T | None:
        """A step that is tried again gets the same."""
        for item in self._for(step, slot):
            if fits(item.value):
                item.user = step.id, slot
                return item.value
        return None

    def _for(self, step: StepRecord, slot: int) -> list[_Item[T]]:
        free = (item for item in self.items if item.user in (None, (step.id, slot)))
        return sorted(free, key=lambda item: (not item.user, item.node != step.node, item.step != step.id))


class PastRun:
    def __init__(self, export: Mapping[str, Json]) -> None:
        try:
            self.record = Recording.model_validate(export["record"])
            self.id: str = export["id"]
            self.agent: str = (export.get("handed_by") or [export["agent"]])[0]
            self.status: str = export["status"]
            self.error: Json = export["error"]
            self.children = [PastRun(child) for child in export["children"]]
            requests = list(self.record.requests())
        except (KeyError, TypeError, ValidationError) as error:
            problem = f"it has no {error}" if isinstance(error, KeyError) else describe(error)
            raise InvalidInput(
                f"This export cannot be replayed: {problem}. Pass what `run.export()` or `agentq export` gives for "
                "one run, in a version after 0.1.",
                "export",
            ) from None
        self.is_taken = False
        self.played_tools: set[str] = set()
        self.exchanges, self.tools = Pool[Exchange](), Pool[Step]()
        self.answers, self.remembered = Pool[Answer](), Pool[Remembered]()
        for exchange in self._exchanges(requests):
            self.exchanges.add(exchange.last.step, exchange.last.node, exchange)
        for step in self.record.steps:
            if step.arguments is not None:
                self.tools.add(step.id, step.node, step)
        for answer in self.record.answers:
            self.answers.add(answer.step.rpartition(".")[0], answer.node, answer)
        # A call that raised and was made again counts as it last ended.
        for kept in {(kept.step, kept.slot): kept for kept in self.record.remembered}.values():
            self.remembered.add(kept.step, kept.node, kept)

    def tree(self) -> Iterator["PastRun"]:
        yield self
        for child in self.children:
            yield from child.tree()

    def _exchanges(self, requests: list[ModelRequest | None]) -> Iterator[Exchange]:
        slots: dict[tuple[str, int], list[tuple[Call, ModelRequest]]] = {}
        for call, request in zip(self.record.model_calls, requests, strict=True):
            if request is None or call.slot is None:
                raise InvalidInput(
                    f"The run {self.id} cannot be replayed, since the request of its model call {call.number} is not "
                    "on record. Version 0.1 kept none: replay a run that later workers made.",
                    "export",
                )
            slots.setdefault((call.step, call.slot), []).append((call, request))
        steers = {(kept.step, kept.slot): kept.value for kept in self.record.remembered if kept.asked == "steer"}
        for (step, slot), sent in slots.items():
            if (step, slot) in steers:  # It failed, and was made again behind a steer that had come meanwhile.
                continue
            joined: list[Message] = []
            while steer := steers.get((step, slot := slot - 1)):
                joined[:0] = map(Message.model_validate, steer["messages"])
            *_, last_round = (list(group) for _, group in groupby(sent, lambda pair: (pair[0].attempt, pair[0].model)))
            (_, first), (last, resent) = last_round[0], last_round[-1]
            yield Exchange(first, last, {} if resent == first else _left_out(requests), joined)


def _left_out(requests: list[ModelRequest | None]) -> dict[str, str]:
    """Later requests have the reply, which names what had to be left out for it."""
    messages = (message for request in requests if request for message in request.messages)
    return {name: reason for message in messages for name, reason in message.left_out.items()}
