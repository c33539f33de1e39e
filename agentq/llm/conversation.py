"""Makes a valid request out of any history."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from agentq.llm.messages import Message, Part, ProviderBlock, Text, ToolCall, ToolResult

NOT_RUN = "This call has no result: it was not run, or its run ended before the result came back."
_CONTINUE = Message.user("Continue.")


def well_formed(history: Sequence[Message]) -> list[Message]:
    """The history with every call answered in the next turn, and a user's turn first, last and between replies.

    What this adds depends only on what came before, so a longer history keeps the same prefix.
    """
    messages: list[Message] = []
    calls: list[ToolCall] = []
    spoken = (message for message in map(_without_blank_text, history) if message.parts)
    for from_model, group in groupby(spoken, key=lambda message: message.role == "assistant"):
        if not from_model:
            messages += _user_turn(calls, list(group))
            calls = []
            continue
        for message in group:
            messages += _bridge(messages, calls)
            messages.append(message)
            calls = message.tool_calls
    return messages + _bridge(messages, calls)


def sequel(added: Sequence[Message]) -> list[Message] | None:
    """What these messages add to `well_formed` of any history. None unless they begin with a reply."""
    first, *rest = well_formed(added)
    return rest if first is _CONTINUE else None


def with_parts(message: Message, parts: list[Part]) -> Message:
    """The message with other parts. A change before one of its thinking blocks voids that block."""
    if parts == message.parts:
        return message
    last = max((index + 1 for index, part in enumerate(parts) if isinstance(part, ProviderBlock)), default=0)
    prefix = message.prefix if parts[:last] == message.parts[:last] else None
    return message.model_copy(update={"parts": parts, "prefix": prefix})


def _without_blank_text(message: Message) -> Message:
    parts = [part for part in message.parts if part.type != "text" or part.text.strip()]
    return message if len(parts) == len(message.parts) else with_parts(message, parts)


def _bridge(messages: list[Message], calls: list[ToolCall]) -> list[Message]:
    """What must come between `messages` and a reply."""
    if calls:
        return list(_user_turn(calls, []))
    if not messages or (messages[-1].role == "assistant" and not messages[-1].paused):
        return [_CONTINUE]
    return []


def _user_turn(calls: list[ToolCall], turn: list[Message]) -> Iterable[Message]:
    """Every request passes over all turns, so the two usual kinds take a short way."""
    parts = [part for message in turn for part in message.parts]
    results = [part for part in parts if part.type == "tool_result"]
    if not calls and not results:
        return turn
    if len(results) == len(parts) and [result.call_id for result in results] == [call.id for call in calls]:
        return [Message.tool(results)]
    return _mended_turn(calls, turn)


def _mended_turn(calls: list[ToolCall], turn: list[Message]) -> Iterator[Message]:
    results: dict[str, list[ToolResult]] = {}
    for result in (result for message in turn for result in message.tool_results):
        results.setdefault(result.call_id, []).append(result)
    # The latest result answers a call. Calls that share an id take the latest few, in order.
    latest = {id: iter(results.get(id, [])[-count:]) for id, count in Counter(call.id for call in calls).items()}
    answers = [
        next(latest[call.id], None) or ToolResult(call_id=call.id, name=call.name, text=NOT_RUN, is_error=True)
        for call in calls
    ]
    if answers:
        yield Message.tool(answers)
    used, notes = set(map(id, answers)), [Text(text=answer.note) for answer in answers if answer.note]
    for message in turn:
        if not message.tool_results:
            yield message
        elif rest := [part for part in message.parts if id(part) not in used and part not in notes]:
            yield Message(role="user", parts=[plain for part in rest for plain in _as_plain(part)], id=message.id)


def _as_plain(part: Part) -> list[Part]:
    """A result that answers no call can only be sent as text."""
    if isinstance(part, ToolResult):
        return [Text(text=f"Result of the tool {part.name}: {part.text}"), *part.media]
    return [part]
