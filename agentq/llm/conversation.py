"""Makes a valid request out of any history."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from agentq.llm.messages import Message, Part, Text, ToolCall, ToolResult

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


def _without_blank_text(message: Message) -> Message:
    parts = [part for part in message.parts if not isinstance(part, Text) or part.text.strip()]
    return message if len(parts) == len(message.parts) else message.model_copy(update={"parts": parts})


def _bridge(messages: list[Message], calls: list[ToolCall]) -> list[Message]:
    """What must come between `messages` and a reply."""
    if calls:
        return list(_user_turn(calls, []))
    if not messages or (messages[-1].role == "assistant" and not messages[-1].paused):
        return [_CONTINUE]
    return []


def _user_turn(calls: list[ToolCall], turn: list[Message]) -> Iterator[Message]:
    results = {result.call_id: result for message in turn for result in message.tool_results}
    answers = [
        results.get(call.id) or ToolResult(call_id=call.id, name=call.name, text=NOT_RUN, is_error=True)
        for call in calls
    ]
    if answers:
        yield Message.tool(answers)
    used = set(map(id, answers))
    for message in turn:
        if not message.tool_results:
            yield message
        elif parts := [plain for part in message.parts if id(part) not in used for plain in _as_plain(part)]:
            yield Message(role="user", parts=parts)


def _as_plain(part: Part) -> list[Part]:
    """A result that answers no call can only be sent as text."""
    if isinstance(part, ToolResult):
        return [Text(text=f"Result of the tool {part.name}: {part.text}"), *part.media]
    return [part]
