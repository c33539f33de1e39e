"""The state of a plan-act-reflect run. Its messages are the run's history, so they are stored once."""

from collections.abc import Iterable, Iterator, MutableSequence
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, WrapSerializer
from pydantic.json_schema import SkipJsonSchema

from agentq import Context, Message

_Messages = SkipJsonSchema[Annotated[list[Message], WrapSerializer(lambda messages, dump: dump(list(messages)))]]


class AgentState(BaseModel):
    """Subclass it to add fields."""

    model_config = ConfigDict(validate_assignment=True, defer_build=True)

    messages: _Messages = Field(default=[], exclude_if=lambda messages: not messages)
    """In a node or a condition, the conversation. Anywhere else, only what has yet to join it: usually nothing."""
    answer: str = ""
    """When the run ends, the text of the last message if that is the model's, unless a node has set it."""
    confidence: float = 0
    """From 0 to 1. `model_reflect` sets it, and `stop_when_confident` reads it."""
    rounds: int = 0
    """How many times REFLECT has finished in this run. Kept by the loop."""
    calls_made: int = 0
    """How many tool calls ACT has made in this run. Kept by the loop."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "messages" and isinstance(self.messages, Conversation):
            self.messages[:] = value
        else:
            super().__setattr__(name, value)


class Conversation(MutableSequence[Message]):
    """`state.messages` inside a node. It holds nothing itself, so it and `ctx.llm` never disagree."""

    def __init__(self, ctx: Context) -> None:
        self._llm = ctx.llm

    def __len__(self) -> int:
        return len(self._llm.history)

    def __iter__(self) -> Iterator[Message]:
        return iter(self._llm.history)

    def __reversed__(self) -> Iterator[Message]:
        return reversed(self._llm.history)

    def __getitem__(self, index: Any) -> Any:
        return self._llm.history[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        messages = self._llm.history
        messages[index] = value
        self._llm.history = messages

    def __delitem__(self, index: Any) -> None:
        messages = self._llm.history
        del messages[index]
        self._llm.history = messages

    def insert(self, index: int, value: Message) -> None:
        self[index:index] = [value]

    def clear(self) -> None:
        del self[:]

    def copy(self) -> list[Message]:
        return list(self)

    def __add__(self, other: Iterable[Message]) -> list[Message]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Message]) -> list[Message]:
        return [*other, *self]

    def __eq__(self, other: object) -> bool:
        return list(self) == other

    def __deepcopy__(self, memo: object) -> "Conversation":
        """A copy of the state still belongs to this conversation."""
        return self

    def __repr__(self) -> str:
        return repr(list(self))


def with_messages(state: AgentState, messages: Iterable[Message]) -> AgentState:
    """A shallow copy. Unlike an assignment, this keeps `messages` as it is given."""
    return state.model_copy(update={"messages": messages})


def open_calls(state: AgentState) -> int:
    """How many tool calls the last message asks for."""
    return len(state.messages[-1].tool_calls) if state.messages else 0
