"""A scripted model: it gives the answers that a test wrote down, and understands nothing."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import is_dataclass
from typing import Any, Self

from pydantic import BaseModel
from pydantic_core import to_json, to_jsonable_python

from agentq.core.callables import completed, name_of
from agentq.errors import ModelError
from agentq.llm.messages import Message, Part, Reply, Text, ToolCall, Usage
from agentq.llm.model import ModelRequest, ReplyStream
from agentq.tools.tasks import is_task
from agentq.tools.tool import AnyTool

Answer = Any
"""Text, a `call(...)`, a list of those, a model, dataclass or dict to send as JSON, a `Reply`, an exception to raise,
or a function of the request that gives one of these. It may be async."""


def call(tool: AnyTool | Callable[..., object] | str, /, **arguments: Any) -> ToolCall:
    """A tool call for a scripted model to make, as in `call(refund, order="A-17")`."""
    # A task's `name` is Celery's, with its module in front.
    attribute = "__name__" if is_task(tool) else "name"
    name = tool if isinstance(tool, str) else getattr(tool, attribute, None) or name_of(tool)
    return ToolCall(name=name, arguments=to_jsonable_python(arguments))


class ScriptedModel:
    """Answers by the first rule that matches the last message, else with the next of `answers`, else `default`.

    A sequence lives in one process. Across worker processes use rules, or serve the model with `MessagesServer`.
    """

    def __init__(self, *answers: Answer, default: Answer = None, name: str = "scripted") -> None:
        self.name = name
        self.requests: list[ModelRequest] = []
        self._answers = list(answers)
        self._default = default
        self._rules: list[tuple[Callable[[Message], object], Answer]] = []
        self._lock = threading.Lock()

    def on(self, text: str, answer: Answer) -> Self:
        """When the last message, or a tool result in it, is exactly `text`."""
        return self.when(lambda message: text in _texts(message), answer)

    def on_containing(self, text: str, answer: Answer) -> Self:
        """When the last message, or a tool result in it, contains `text`."""
        return self.when(lambda message: any(text in item for item in _texts(message)), answer)

    def when(self, matches: Callable[[Message], object], answer: Answer) -> Self:
        """When `matches` gives a true value for the last message."""
        self._rules.append((matches, answer))
        return self

    def complete(self, request: ModelRequest, stream: ReplyStream) -> Reply:
        """Gives the answer, and adds the request to `requests`. Raises `ModelError` if the script has none."""
        answer = self._choose(request)
        if callable(answer):
            answer = completed(answer(request))
        if isinstance(answer, BaseException):
            raise answer
        reply = answer if isinstance(answer, Reply) else _reply(answer, request)
        if reply.text:
            stream.text(reply.text)
        return reply

    def _choose(self, request: ModelRequest) -> Answer:
        last = request.messages[-1]
        with self._lock:
            self.requests.append(request)
            for matches, answer in self._rules:
                if completed(matches(last)):
                    return answer
            if self._answers:
                return self._answers.pop(0)
        if self._default is None:
            raise ModelError(f"The scripted model has no answer for {_texts(last)!r}. Add a rule or a default.")
        return self._default


def _texts(message: Message) -> list[str]:
    return [text for text in (message.text, *(result.text for result in message.tool_results)) if text]


def _reply(answer: Answer, request: ModelRequest) -> Reply:
    items: Sequence[Any] = answer if isinstance(answer, list | tuple) else [answer]
    parts = [_part(item) for item in items]
    message = Message(role="assistant", parts=parts)
    # About four characters make a token, which is near enough for tests of budgets and rates.
    read = sum(len(text) for earlier in request.messages for text in _texts(earlier))
    usage = Usage(input_tokens=read // 4 + 1, output_tokens=len(message.text) // 4 + 10 * len(message.tool_calls) + 1)
    return Reply(message=message, stop_reason="tool_use" if message.tool_calls else "end_turn", usage=usage)


def _part(item: Any) -> Part:
    if isinstance(item, ToolCall):
        return item
    is_json = isinstance(item, BaseModel | dict) or is_dataclass(item)
    return Text(text=to_json(item).decode() if is_json else str(item))
