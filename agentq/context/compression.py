"""The ways to make a long conversation short. `agentq.nodes` exports them."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from pydantic import Field, create_model

from agentq.context.base import ReadContext
from agentq.context.context import Context
from agentq.errors import ConfigError, ModelError
from agentq.llm import omissions, pieces
from agentq.llm.messages import Message, ToolCall
from agentq.llm.model import is_too_long
from agentq.llm.openings import is_steer
from agentq.llm.tokens import TYPICAL

T = TypeVar("T")

_SUMMARISE = (
    "Summarise the conversation above. Your summary will take its place, so keep all that is needed to go on: "
    "what was asked, what was done and found, exact names, ids and figures, and what is left to do."
)
_FIND_FACTS = "List the facts that the conversation above gives on each concept, and none that it does not give."
_NO_ROOM = (
    "The history cannot be compressed: beside the system prompt and the tools, the model has no room for even a small "
    "piece of it. Shorten those, or use a model with a larger context."
)
_HEADING = "My notes on the conversation so far:"
# This fits a context of 200,000 tokens even where the estimate is low. A smaller context shows in a refusal.
_REQUEST_TOKENS = 140_000
_SMALLEST_PIECE_TOKENS = 64


class Compression(ABC):
    """Subclass it and write `summarise` for a form of your own."""

    @abstractmethod
    def summarise(self, ctx: Context, messages: list[Message]) -> str:
        """The text that takes the place of `messages`.

        If a model call in it fails because the request is too long, it is called again for smaller pieces.
        """

    def apply(self, ctx: Context) -> None:
        """Leaves the first user message, the summary, a request that is still open, and unanswered calls."""
        messages, unanswered = _set_aside_unanswered(omissions.without(ctx.history))
        first = [message for message in messages if message.role == "user"][:1]
        request = [message for message in _open_request(messages) if message not in first]
        if len(messages) == len(first) + len(request):
            return
        if summary := _joined(_in_pieces(partial(self.summarise, ctx), messages, sys.maxsize)).strip():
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
    """A summary of every `size` messages, which keeps more detail than one of everything."""

    size: int

    def __post_init__(self) -> None:
        _check_count(self.size, "Chunks")

    def summarise(self, ctx: Context, messages: list[Message]) -> str:
        chunks: list[list[Message]] = [[]]
        for message in messages:
            if len(chunks[-1]) >= self.size and not message.tool_results:
                chunks.append([])
            chunks[-1].append(message)
        return _joined([_summary(ctx, chunk) for chunk in chunks])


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

        def find(piece: list[Message]) -> dict[str, list[str]]:
            with ctx.llm.read_session() as llm:
                llm.history = piece
                return dict(llm.call(f"{_FIND_FACTS}\n{concepts}", output=self._form).model_dump(by_alias=True))

        found = _in_pieces(find, messages, _room(ctx))
        sections = []
        for name, about in self._concepts.items():
            facts = dict.fromkeys(fact for piece in found for fact in piece[name])
            sections.append("\n- ".join([f"{name} ({about}):", *(facts or ["Nothing is known."])]))
        return "\n\n".join(sections)


def estimate_tokens(messages: Iterable[Message], ctx: ReadContext | None = None) -> int:
    """A rough size, with no call to the model: four bytes make a token, and an image or a PDF is 2,000.

    With `ctx` it counts the whole request that these messages would make there, the system prompt and the tools too:

        execute.to(compress, when=lambda ctx, results: estimate_tokens(ctx.history, ctx) > 50_000)
    """
    sent = omissions.without(list(messages))
    if ctx is None:
        return TYPICAL.of_parts(part for message in sent for part in message.parts)
    return TYPICAL.of_request(replace(ctx._next_request(ctx), messages=sent))


def _summary(ctx: Context, messages: list[Message]) -> str:
    def summarise(piece: list[Message]) -> str:
        with ctx.llm.read_session() as llm:
            llm.history = piece
            return llm.call(_SUMMARISE, tools="forbidden").text.strip()

    room = _room(ctx)
    summaries = _in_pieces(summarise, messages, room)
    # The summaries of many pieces can be too long themselves, so they are summarised while that makes them fewer.
    while len(summaries) > 1 and (notes := _joined(summaries)):
        fewer = _in_pieces(summarise, [Message.user(f"{_HEADING}\n\n{notes}")], room)
        if len(fewer) >= len(summaries):
            break
        summaries = fewer
    return _joined(summaries)


def _in_pieces(read: Callable[[list[Message]], T], messages: list[Message], room: int) -> list[T]:
    """Reads the messages whole if they fit `room` tokens and the model takes them, and else a piece at a time."""
    found: list[T] = []
    whole = estimate_tokens(messages) <= room
    limit, left = room, messages if whole else pieces.as_prose(messages)
    while left:
        piece, rest = (left, []) if whole else pieces.take(left, limit)
        try:
            found.append(read(piece))
            left = rest
        except ModelError as error:
            if not is_too_long(error):
                raise
            limit = estimate_tokens(piece) // 2
            if whole:
                whole, left = False, pieces.as_prose(messages)
            elif len(piece) == 1 and not piece[0].text:  # An image or a PDF cannot be cut.
                limit, left = room, [Message.user(omissions.note(omissions.TOO_LONG)), *rest]
            if limit < _SMALLEST_PIECE_TOKENS:
                raise ModelError(_NO_ROOM, error.code) from error
    return found


def _room(ctx: Context) -> int:
    """What the system prompt and the tools leave of a request. If they fill it, the model's context is larger."""
    return max(_REQUEST_TOKENS - estimate_tokens([], ctx), _REQUEST_TOKENS // 10)


def _joined(summaries: list[str]) -> str:
    """Nothing if one is empty, since that piece would be lost."""
    return "\n\n".join(summaries) if all(summary.strip() for summary in summaries) else ""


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
    """The last user message and the steers since, if unanswered. In a thread it is the work in hand, not the first."""
    request: list[Message] = []
    for message in reversed(messages):
        if message.role == "user":
            request.insert(0, message)
            if not is_steer(message):
                break
        elif message.role == "assistant" and not message.tool_calls:
            break
    return request


def _check_count(count: int, form: str) -> None:
    if not isinstance(count, int) or count < 1:
        raise ConfigError(f"{form}({count!r}) is not a number of messages. Use a whole number from 1.")
