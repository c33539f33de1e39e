"""The ways to make a long conversation short. `agentq.nodes` exports them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import Field, create_model
from pydantic_core import to_json

from agentq.context.context import Context
from agentq.errors import ConfigError
from agentq.llm.messages import Document, Image, Message, ToolCall, ToolResult

_SUMMARISE = (
    "Summarise the conversation above. Your summary will take its place, so keep all that is needed to go on: "
    "what was asked, what was done and found, exact names, ids and figures, and what is left to do."
)
_FIND_FACTS = "List the facts that the conversation above gives on each concept, and none that it does not give."
_HEADING = "My notes on the conversation so far:"
_BYTES_PER_TOKEN = 4
_MEDIA_TOKENS = 2000


class Compression(ABC):
    """Subclass it and write `summarise` for a form of your own."""

    @abstractmethod
    def summarise(self, ctx: Context, messages: list[Message]) -> str:
        """The text that takes the place of `messages`."""

    def apply(self, ctx: Context) -> None:
        """Leaves the first user message, the summary, a request that is still open, and unanswered calls."""
        messages, unanswered = _set_aside_unanswered(ctx.history)
        first = [message for message in messages if message.role == "user"][:1]
        request = [message for message in _open_request(messages) if message not in first]
        if len(messages) == len(first) + len(request):
            return
        if summary := self.summarise(ctx, messages).strip():
            ctx.llm.history = [*first, Message.assistant(f"{_HEADING}\n\n{summary}"), *request, *unanswered]
        else:
            ctx.environment.report_problem("The summary came back empty, so the history was not compressed.")


@dataclass(frozen=True)
class WholeHistory(Compression):
    """One summary of everything."""

    def summarise(self, ctx: Context, messages: list[Message]) -> str:
        return _summary(ctx, messages)


@dataclass(frozen=True)
class LastMessages(Compression):
    """One summary of the last `count` messages. What came before them is dropped."""

    count: int

    def __post_init__(self) -> None:
        _check_count(self.count, "LastMessages")

    def summarise(self, ctx: Context, messages: list[Message]) -> str:
        start = max(len(messages) - self.count, 0)
        while start and messages[start].tool_results:
            start -= 1
        return _summary(ctx, messages[start:])


@dataclass(frozen=True)
class Chunks(Compression):
    """A summary of every `size` messages, for a history that is too long for one request."""

    size: int

    def __post_init__(self) -> None:
        _check_count(self.size, "Chunks")

    def summarise(self, ctx: Context, messages: list[Message]) -> str:
        chunks: list[list[Message]] = [[]]
        for message in messages:
            if len(chunks[-1]) >= self.size and not message.tool_results:
                chunks.append([])
            chunks[-1].append(message)
        summaries = [_summary(ctx, chunk) for chunk in chunks]
        return "\n\n".join(summaries) if all(summaries) else ""


class Facts(Compression):
    """Only the facts on some concepts, each with a description: `Facts(budget="What the traveller can spend")`."""

    def __init__(self, /, **concepts: str) -> None:
        if not concepts:
            raise ConfigError('Facts needs a concept, as in Facts(budget="What the traveller can spend").')
        # The prefix lets a concept be called `json` or `schema`, which a model's field cannot.
        fields: dict[str, Any] = {
            f"c_{name}": (list[str], Field(alias=name, description=about)) for name, about in concepts.items()
        }
        self._concepts = concepts
        self._form = create_model("Facts", **fields)

    def summarise(self, ctx: Context, messages: list[Message]) -> str:
        concepts = "\n".join(f"- {name}: {about}" for name, about in self._concepts.items())
        with ctx.llm.read_session() as llm:
            llm.history = messages
            found = llm.call(f"{_FIND_FACTS}\n{concepts}", output=self._form).model_dump(by_alias=True)
        return "\n\n".join(
            "\n- ".join([f"{name} ({self._concepts[name]}):", *(facts or ["Nothing is known."])])
            for name, facts in found.items()
        )


def estimate_tokens(messages: Iterable[Message]) -> int:
    """A rough size, with no call to the model: four bytes make a token, and an image or a document is 2,000."""
    size = media = 0
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, Image | Document):
            media += 1
        else:
            media += len(part.media) if isinstance(part, ToolResult) else 0
            size += len(to_json(part, exclude={"media"}))
    return size // _BYTES_PER_TOKEN + media * _MEDIA_TOKENS


def _summary(ctx: Context, messages: list[Message]) -> str:
    with ctx.llm.read_session() as llm:
        llm.history = messages
        return llm.call(_SUMMARISE, tools="forbidden").text.strip()


def _set_aside_unanswered(history: Sequence[Message]) -> tuple[list[Message], list[Message]]:
    """The history without the last reply's unanswered calls, and a message with those calls if there are any."""
    last = max((index for index, message in enumerate(history) if message.role == "assistant"), default=None)
    if last is None:
        return list(history), []
    reply, after = history[last], history[last + 1 :]
    answered = {result.call_id for message in after for result in message.tool_results}
    calls = [call for call in reply.tool_calls if call.id not in answered]
    if not calls:
        return list(history), []
    if len(calls) == len(reply.tool_calls):
        return [*history[:last], *after], [reply]
    parts = [part for part in reply.parts if not isinstance(part, ToolCall) or part.id in answered]
    return [*history[:last], reply.model_copy(update={"parts": parts}), *after], [Message.assistant("", calls)]


def _open_request(messages: Sequence[Message]) -> list[Message]:
    """The last user message, unless the model has answered it. In a thread it is the work in hand, not the first."""
    for message in reversed(messages):
        if message.role == "user":
            return [message]
        if message.role == "assistant" and not message.tool_calls:
            break
    return []


def _check_count(count: int, form: str) -> None:
    if not isinstance(count, int) or count < 1:
        raise ConfigError(f"{form}({count!r}) is not a number of messages. Use a whole number from 1.")
