"""The UI message stream of Vercel's AI SDK, version 7. A run is one assistant's message, which has the run's id."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import ClassVar, Literal

import jiter
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from agentq.core.codec import Json
from agentq.llm.messages import Message
from agentq.server.frontends import attachments
from agentq.server.frontends.attachments import File, Prompt
from agentq.server.frontends.conversation import Answer, Page
from agentq.server.frontends.items import QUESTION, Call, ChildRun, Handoff, Heard, Item, Said
from agentq.server.frontends.stream import Asks, ChatProtocol, Chunks
from agentq.server.frontends.turn import Turn
from agentq.store.schema import RunRecord, Status

Document = dict[str, Json]


class _Sent(BaseModel):
    """The SDK has no Python types. These have only the fields that are read."""

    model_config = ConfigDict(alias_generator=to_camel)


class Approval(_Sent):
    id: str
    approved: bool | None = Field(None, strict=True)
    reason: str | None = None


class Part(_Sent):
    type: str
    id: str | None = None
    text: str = ""
    media_type: str = ""
    url: str = ""
    tool_call_id: str | None = None
    state: str | None = None
    output: Json = None
    approval: Approval | None = None


class UIMessage(_Sent):
    id: str
    role: str
    parts: list[Part]

    def prompt(self) -> Prompt:
        sent = (part for part in self.parts if part.type in ("text", "file"))
        return attachments.prompt([p.text if p.type == "text" else File(p.media_type, p.url) for p in sent])

    def answers(self) -> dict[str, Answer]:
        found = {}
        for part in self.parts:
            if part.state == "approval-responded" and part.approval:
                found[part.approval.id] = Answer(bool(part.approval.approved), part.approval.reason or "")
            elif part.type == f"tool-{QUESTION}" and part.state in ("output-available", "output-error"):
                id = (part.tool_call_id or "").replace(":ask:", ":", 1)
                found[id] = Answer(part.state == "output-available", value=part.output)
        return found


class ChatRequest(_Sent):
    id: str
    messages: list[UIMessage] = Field(min_length=1)
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None


class AiSdk(ChatProtocol):
    """Only a whole step can be taken back, so a step lasts while any model call in it may yet be discarded."""

    headers: ClassVar[dict[str, str]] = {"x-vercel-ai-ui-message-stream": "v1"}

    def __init__(self, turn: Turn, had: Sequence[Part] = ()) -> None:
        """`had` is the message so far, for a response that continues it."""
        super().__init__(turn)
        self._had_passages = Counter(part.type for part in had)
        self._had_calls = {part.tool_call_id: part for part in had if part.tool_call_id}
        self._had_steers = {part.id for part in had if part.type == "steering-message"}
        self._told: dict[str, str] = {}
        """By id, what the page has: a passage's text, or a call's state."""
        self._whole: set[str] = set()
        self._step: dict[str, Item] | None = None

    def begin(self) -> Chunks:
        yield {"type": "start", "messageId": self.turn.run_id}

    def show(self, changed: Sequence[Item]) -> Chunks:
        if self._step and any(isinstance(item, Said) and self._is_outdated(item) for item in changed):
            yield {"type": "reset-step"}
            removed, self._step = self._step, {}
            for id in removed:
                self._told.pop(id, None)
                self._whole.discard(id)
            for kept in filter(None, map(self.turn.items.get, removed)):
                yield from self._show(kept, may_begin_step=False)
        for item in changed:
            yield from self._show(item, may_begin_step=True)

    def ask(self, asks: Asks) -> Chunks:
        for id, item, call in asks:
            yield from self._call(call, may_begin_step=False)
            had = self._had_calls.get(call.id)
            # To ask again would undo an answer that the person has given during this response.
            if item.kind != "question" and not (had and had.approval and had.approval.id == id):
                request = {"type": "tool-approval-request", "toolCallId": call.id, "approvalId": id}
                # They are what will run, which a hook or a default may have made other than the model's.
                descriptor = {"approvalDescriptor": {"arguments": item.arguments}}
                yield request | descriptor | ({"reason": item.note} if item.note else {})
        asked = {call.id for _, _, call in asks}
        for id, part in self._had_calls.items():
            # A page would otherwise take its answer for unsent, and send it again without end.
            if part.state == "approval-responded" and id not in asked and self._told.get(id) == "called":
                yield {"type": "tool-output-available", "toolCallId": id, "output": None, "preliminary": True}
        yield from self._finish("tool-calls")

    def end(self, run: RunRecord, output: Json) -> Chunks:
        if run.status is Status.FAILED and run.error:
            yield from self.fail(run.error.message, run.error.code)
        elif run.status is Status.CANCELLED:
            yield {"type": "abort"}
            yield from self._finish("interrupted")
        else:
            if not isinstance(output, str | None):
                yield {"type": "data-output", "id": "output", "data": output}
            yield from self._finish("stop")

    def fail(self, text: str, code: str) -> Chunks:
        yield {"type": "message-metadata", "messageMetadata": {"error": {"code": code, "message": text}}}
        yield {"type": "error", "errorText": text}
        yield from self._finish("error")

    def _finish(self, reason: str) -> Chunks:
        if self._step is not None:
            yield {"type": "finish-step"}
        yield {"type": "finish", "finishReason": reason}

    def _is_outdated(self, said: Said) -> bool:
        told = self._told.get(said.id)
        if told is None:
            return False
        return not said.text.startswith(told) or (said.id in self._whole and (said.text != told or not said.is_whole))

    def _show(self, item: Item, may_begin_step: bool) -> Chunks:
        match item:
            case Said() if item.text and not item.child:
                yield from self._say(item, may_begin_step)
            case Call(is_stand_in=True, result=None) if item.id not in self._told:
                pass  # Only `ask` knows its arguments.
            case Call() if item.asked or not item.child:
                yield from self._call(item, may_begin_step)
            case Heard() if item.id not in self._had_steers:
                if self._is_new(item):
                    yield {"type": "steering-message", "id": item.id, "parts": _user_parts(item.message)}
            case Handoff():
                self._is_new(item)
                data = {"agent": item.agent, "to": item.to, "runId": item.child or self.turn.run_id}
                yield {"type": "data-handoff", "id": item.id, "data": data}
            case ChildRun():
                self._is_new(item)
                about = {"runId": item.run_id, "agent": item.agent, "parent": item.child, "toolCallId": item.call}
                state = {"status": item.status, "error": item.error, "text": item.text}
                yield {"type": "data-child", "id": item.id, "data": about | state}

    def _say(self, said: Said, may_begin_step: bool) -> Chunks:
        if said.id not in self._told:
            if self._had_passages[said.kind]:  # A page's parts have no ids, but they come in the same order.
                self._had_passages[said.kind] -= 1
                self._told[said.id] = said.text
                self._whole.add(said.id)
                return
            yield from self._step_for(said.reply, may_begin_step)
            self._is_new(said)
            yield {"type": f"{said.kind}-start", "id": said.id}
        if said.id in self._whole:
            return
        if delta := said.text[len(self._told[said.id]) :]:
            yield {"type": f"{said.kind}-delta", "id": said.id, "delta": delta}
            self._told[said.id] = said.text
        if said.is_whole:
            self._whole.add(said.id)
            yield {"type": f"{said.kind}-end", "id": said.id}

    def _call(self, call: Call, may_begin_step: bool) -> Chunks:
        about, had = {"toolCallId": call.id}, self._had_calls.get(call.id)
        is_question = call.is_stand_in and call.tool == QUESTION
        if call.id not in self._told:
            if not had:
                yield from self._step_for(call.reply, may_begin_step and not call.is_stand_in)
                self._is_new(call)
                given = {"toolName": call.tool, "input": call.arguments, "providerExecuted": not is_question}
                yield {"type": "tool-input-available"} | about | given
            self._told[call.id] = "called"
        if call.result is None or self._told[call.id] == "finished":
            return
        self._told[call.id] = "finished"
        if call.is_denied:
            if not (had and had.approval and had.approval.approved is False):
                yield {"type": "tool-approval-request", "approvalId": call.asked} | about
                yield {"type": "tool-approval-response", "approvalId": call.asked, "approved": False}
            yield {"type": "tool-output-denied"} | about
        elif call.is_error:
            yield {"type": "tool-output-error", "errorText": call.result, "providerExecuted": True} | about
        else:
            output = had.output if is_question and had and had.output is not None else _output(call.result)
            yield {"type": "tool-output-available", "output": output, "providerExecuted": True} | about

    def _step_for(self, reply: str, may_begin: bool) -> Chunks:
        if self._step is not None:
            said = [item for item in map(self.turn.items.get, self._step) if isinstance(item, Said)]
            replies = {item.reply for item in self._step.values() if isinstance(item, Said | Call)}
            replies |= {item.id for item in said}
            if not (may_begin and replies) or reply in replies or not all(item.is_kept for item in said):
                return
            yield {"type": "finish-step"}
        self._step = {}
        yield {"type": "start-step"}

    def _is_new(self, item: Item) -> bool:
        """Notes that the page now has it, in the present step."""
        if item.id in self._told:
            return False
        self._told[item.id] = ""
        if self._step is not None:
            self._step[item.id] = item
        return True


def messages(page: Page) -> list[Document]:
    """The run in progress has an empty message, which its stream fills in."""
    found: list[Document] = []
    reply = None
    for item in page.items:
        if isinstance(item, Heard):
            found.append({"id": item.id, "role": "user", "parts": _user_parts(item.message)})
        elif isinstance(item, Said | Call):
            if not found or found[-1]["role"] != "assistant":
                found.append({"id": item.reply, "role": "assistant", "parts": []})
            found[-1]["parts"] += [_part(item)] if item.reply == reply else [{"type": "step-start"}, _part(item)]
            reply = item.reply
    return found + ([{"id": page.active, "role": "assistant", "parts": []}] if page.active else [])


def _part(item: Said | Call) -> Document:
    if isinstance(item, Said):
        return {"type": item.kind, "text": item.text, "state": "done"}
    call = {"type": f"tool-{item.tool}", "toolCallId": item.id, "input": item.arguments, "providerExecuted": True}
    if item.is_error:
        return call | {"state": "output-error", "errorText": item.result}
    return call | {"state": "output-available", "output": _output(item.result or "")}


def _user_parts(message: Message) -> list[Document]:
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "file", "mediaType": part.media_type, "url": part.url}
        for part in attachments.shown(message)
    ]


def _output(result: str) -> Json:
    """A tool's object or list reaches the model as JSON text, and a page wants the value."""
    if result.startswith(("{", "[")):
        with suppress(ValueError):
            return jiter.from_json(result.encode(), allow_inf_nan=False)
    return result
