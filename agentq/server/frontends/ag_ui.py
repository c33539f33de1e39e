"""AG-UI, version 1.0. One run of ours is several of its runs, since each request for a person ends one."""

from collections.abc import Sequence

from ag_ui import core as ag
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel
from pydantic_core import to_json

from agentq.client.views import Pending
from agentq.core.codec import Json
from agentq.errors import InvalidInput
from agentq.server.frontends import attachments
from agentq.server.frontends.attachments import File, Prompt
from agentq.server.frontends.conversation import Answer, Page
from agentq.server.frontends.items import Call, ChildRun, Handoff, Heard, Item, Said
from agentq.server.frontends.stream import Asks, ChatProtocol, Chunks
from agentq.server.frontends.turn import Turn
from agentq.store.schema import RunRecord, Status

# The client refuses an event of more than 10 MB.
_SNAPSHOT_BYTES = 9_000_000
_REASONS = {"approval": "tool_call", "question": "input_required", "interrupt": "confirmation"}


class Decision(BaseModel):
    """The payload that resolves an approval."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", title="Decision")

    approved: bool = Field(strict=True)
    reason: str = ""
    edited_args: dict[str, Json] | None = None


def prompt(message: ag.UserMessage) -> Prompt:
    content = message.content
    return attachments.prompt([content] if isinstance(content, str) else list(map(_sent, content)))


def answer(entry: ag.ResumeEntry, item: Pending) -> Answer:
    if entry.status == "cancelled" or item.kind != "approval":
        return Answer(entry.status == "resolved", value=entry.payload)
    try:
        decision = Decision.model_validate(entry.payload)
    except ValueError:
        advice = 'An approval\'s payload is {"approved": true or false}, with "reason" or "editedArgs" if you like.'
        raise InvalidInput(advice, "resume") from None
    return Answer(decision.approved, decision.reason, decision.edited_args)


class AgUi(ChatProtocol):
    """Only a snapshot of the whole conversation can take text back, so it keeps the messages that the page shows."""

    def __init__(self, turn: Turn, request: ag.RunAgentInput, stored: Page | None = None) -> None:
        """`stored` replaces the page's messages."""
        super().__init__(turn)
        self._thread_id, self._run_id = request.thread_id, request.run_id
        self._replaces = stored is not None
        shown = request.messages if stored is None else messages(stored)
        ours = [message for message in shown if message.id.startswith(f"{turn.run_id}:")]
        self._earlier = _fitting([message for message in shown if not message.id.startswith(f"{turn.run_id}:")])
        self.size = 4 * len(to_json(self._earlier))
        self._told = {message.id: _text(message) for message in ours}
        """By id, the messages and calls that the page has, each passage with its text."""
        for message in ours:
            if isinstance(message, ag.AssistantMessage):
                self._told |= {call.id: "" for call in message.tool_calls or []}
        self._open: dict[str, Said] = {}
        self._children: dict[str, bool] = {}
        """Whether each is still open."""

    def begin(self) -> Chunks:
        about = {"agentq": {"runId": self.turn.run_id}} if self.turn.run_id else None
        yield ag.RunStartedEvent(thread_id=self._thread_id, run_id=self._run_id, metadata=about)
        if self._replaces:
            yield ag.MessagesSnapshotEvent(messages=self._earlier)

    def show(self, changed: Sequence[Item]) -> Chunks:
        said = (item for item in changed if isinstance(item, Said))
        if outdated := [item for item in said if not item.text.startswith(self._told.get(item.id, ""))]:
            yield from self._take_back(outdated)
        ended = []
        for item in changed:
            match item:
                case Said():
                    yield from self._say(item)
                case Call() if not item.is_stand_in:
                    yield from self._call(item)
                case Heard() if item.id not in self._told:
                    yield from self._hear(item)
                case Handoff() if item.id not in self._told:
                    self._told[item.id] = ""
                    yield ag.ActivitySnapshotEvent(
                        message_id=item.id,
                        activity_type="handoff",
                        content={"agent": item.agent, "to": item.to},
                        subagent_run_id=item.child,
                    )
                case ChildRun():
                    yield from self._start_child(item)
                    ended += [item] if item.status != "running" else []
        for child in reversed(ended):  # After all that it said.
            yield from self._end_child(child)

    def ask(self, asks: Asks) -> Chunks:
        for id in reversed([id for id, is_open in self._children.items() if is_open]):
            own = [ask_id for ask_id, _, call in asks if call.child == id]
            outcome = ag.SubagentFinishedSuspendedOutcome(interrupt_ids=own or None)
            yield ag.SubagentFinishedEvent(subagent_run_id=id, outcome=outcome)
        interrupts = [_interrupt(*ask) for ask in asks]
        yield self._finished(ag.RunFinishedInterruptOutcome(interrupts=interrupts))

    def end(self, run: RunRecord | None, output: Json) -> Chunks:
        if run and run.status is Status.FAILED and run.error:
            yield from self.fail(run.error.message, run.error.code)
        elif run and run.status is Status.CANCELLED:
            yield self._finished(ag.RunFinishedCancelledOutcome())
        else:
            yield self._finished(ag.RunFinishedSuccessOutcome(), output)

    def fail(self, text: str, code: str) -> Chunks:
        yield ag.RunErrorEvent(message=text, code=code)

    def _finished(self, outcome: ag.RunFinishedOutcome, result: Json = None) -> ag.RunFinishedEvent:
        return ag.RunFinishedEvent(thread_id=self._thread_id, run_id=self._run_id, outcome=outcome, result=result)

    def _take_back(self, outdated: Sequence[Said]) -> Chunks:
        for said in outdated:
            yield from self._close(said)
            del self._told[said.id]
        snapshot = self._snapshot()
        # The client keeps all of its reasoning unless a snapshot has some. The next attempt fills this one in.
        if not any(message.role == "reasoning" for message in snapshot):
            thoughts = [said for said in outdated if said.kind == "reasoning"]
            snapshot += [ag.ReasoningMessage(id=s.id, content="", subagent_run_id=s.child) for s in thoughts[:1]]
        yield ag.MessagesSnapshotEvent(messages=snapshot)

    def _snapshot(self) -> list[ag.Message]:
        """What the page has been told, which may be less than the turn has by now."""
        told = _messages([item for item in self.turn.items.values() if item.id in self._told])
        shown = [message for message in told if message.role != "tool" or message.id in self._told]
        for message in shown:
            if isinstance(message, ag.AssistantMessage | ag.ReasoningMessage) and message.content:
                message.content = self._told[message.id]
        return _fitting(self._earlier + shown)

    def _say(self, said: Said) -> Chunks:
        id, child, is_text = said.id, said.child, said.kind == "text"
        if delta := said.text[len(self._told.get(id, "")) :]:
            if id not in self._open and is_text:
                yield ag.TextMessageStartEvent(message_id=id, role="assistant", subagent_run_id=child)
            elif id not in self._open:
                yield ag.ReasoningStartEvent(message_id=id, subagent_run_id=child)
                yield ag.ReasoningMessageStartEvent(message_id=id, subagent_run_id=child)
            self._open[id], self._told[id] = said, said.text
            content = ag.TextMessageContentEvent if is_text else ag.ReasoningMessageContentEvent
            yield content(message_id=id, delta=delta, subagent_run_id=child)
        if said.is_whole:
            yield from self._close(said)

    def _close(self, said: Said) -> Chunks:
        if self._open.pop(said.id, None) is None:
            return
        if said.kind == "text":
            yield ag.TextMessageEndEvent(message_id=said.id, subagent_run_id=said.child)
        else:
            yield ag.ReasoningMessageEndEvent(message_id=said.id, subagent_run_id=said.child)
            yield ag.ReasoningEndEvent(message_id=said.id, subagent_run_id=said.child)

    def _call(self, call: Call) -> Chunks:
        id, child = call.id, call.child
        if id not in self._told:
            self._told[id] = ""
            yield ag.ToolCallStartEvent(
                tool_call_id=id, tool_call_name=call.tool, parent_message_id=call.reply, subagent_run_id=child
            )
            yield ag.ToolCallArgsEvent(tool_call_id=id, delta=to_json(call.arguments).decode(), subagent_run_id=child)
            yield ag.ToolCallEndEvent(tool_call_id=id, subagent_run_id=child)
        if call.result is not None and (result := _result(call)).id not in self._told:
            self._told[result.id] = ""
            yield ag.ToolCallResultEvent(
                message_id=result.id,
                tool_call_id=id,
                content=call.result,
                role="tool",
                subagent_run_id=child,
                metadata=result.metadata,
            )

    def _hear(self, steer: Heard) -> Chunks:
        self._told[steer.id] = ""
        if not isinstance(text := _user(steer).content, str):  # No other event can carry a file.
            yield ag.MessagesSnapshotEvent(messages=self._snapshot())
            return
        yield ag.TextMessageStartEvent(message_id=steer.id, role="user")
        yield ag.TextMessageContentEvent(message_id=steer.id, delta=text)
        yield ag.TextMessageEndEvent(message_id=steer.id)

    def _start_child(self, child: ChildRun) -> Chunks:
        if child.run_id not in self._children:
            self._children[child.run_id] = True
            yield ag.SubagentStartedEvent(
                subagent_run_id=child.run_id,
                name=child.agent,
                parent_subagent_run_id=child.child,
                parent_tool_call_id=child.call,
            )

    def _end_child(self, child: ChildRun) -> Chunks:
        if not self._children[child.run_id]:
            return
        self._children[child.run_id] = False
        if child.status == "succeeded":
            yield ag.SubagentFinishedEvent(subagent_run_id=child.run_id)
        else:
            text = child.error or "It was cancelled."
            yield ag.SubagentErrorEvent(subagent_run_id=child.run_id, message=text, code=child.status)


def messages(page: Page) -> list[ag.Message]:
    """The first has the cursor of the page before, since the client keeps nothing of a snapshot but its messages."""
    found = _messages(page.items)
    if found and page.before:
        found[0].metadata = {"before": page.before}
    return found


def _messages(items: Sequence[Item]) -> list[ag.Message]:
    found: list[ag.Message] = []
    replies: dict[str, ag.AssistantMessage] = {}
    for item in items:
        match item:
            case Heard():
                found.append(_user(item))
            case Said(kind="reasoning"):
                found.append(ag.ReasoningMessage(id=item.id, content=item.text, subagent_run_id=item.child))
            case Said():
                replies[item.id] = ag.AssistantMessage(id=item.id, content=item.text, subagent_run_id=item.child)
                found.append(replies[item.id])
            case Call():
                if item.reply not in replies:
                    replies[item.reply] = ag.AssistantMessage(id=item.reply, subagent_run_id=item.child)
                    found.append(replies[item.reply])
                function = ag.FunctionCall(name=item.tool, arguments=to_json(item.arguments).decode())
                reply = replies[item.reply]
                reply.tool_calls = [*(reply.tool_calls or []), ag.ToolCall(id=item.id, function=function)]
                found += [] if item.result is None else [_result(item)]
    return found


def _result(call: Call) -> ag.ToolMessage:
    # The event has no field for an error, so the metadata says it in both.
    return ag.ToolMessage(
        id=f"{call.id}-result",
        tool_call_id=call.id,
        content=call.result or "",
        subagent_run_id=call.child,
        metadata={"isError": True} if call.is_error else None,
    )


def _user(heard: Heard) -> ag.UserMessage:
    parts = list(attachments.shown(heard.message))
    if len(parts) == 1 and isinstance(parts[0], str):
        return ag.UserMessage(id=heard.id, content=parts[0])
    return ag.UserMessage(id=heard.id, content=list(map(_shown, parts)))


def _shown(part: str | File) -> ag.ContentPart:
    if isinstance(part, str):
        return ag.TextPart(text=part)
    kind = ag.ImagePart if part.media_type.startswith("image/") else ag.DocumentPart
    if part.url.startswith("data:"):
        return kind(source=ag.DataSource(value=part.url.partition(",")[2], mime_type=part.media_type))
    return kind(source=ag.UrlSource(value=part.url))


def _sent(part: ag.ContentPart) -> str | File:
    if isinstance(part, ag.TextPart):
        return part.text
    if not isinstance(part, ag.ImagePart | ag.DocumentPart) or isinstance(part.source, ag.FileSource):
        raise InvalidInput("A message takes text, and images and documents as data or by URL.", "messages")
    source = part.source
    media_type = source.mime_type or ("image/*" if isinstance(part, ag.ImagePart) else "")
    return File(media_type, source.value if isinstance(source, ag.UrlSource) else f"data:;base64,{source.value}")


def _interrupt(id: str, item: Pending, call: Call) -> ag.Interrupt:
    about = {"kind": item.kind, "name": item.name, "arguments": item.arguments}
    return ag.Interrupt(
        id=id,
        reason="confirmation" if call.is_stand_in and item.kind == "approval" else _REASONS[item.kind],
        message=f"{item.name} {item.note}".strip(),
        tool_call_id=None if call.is_stand_in else call.id,
        response_schema=Decision.model_json_schema() if item.kind == "approval" else item.schema,
        expires_at=item.expires_at.isoformat() if item.expires_at else None,
        subagent_run_id=call.child,
        metadata=about,
    )


def _text(message: ag.Message) -> str:
    return message.content if isinstance(message.content, str) else ""


def _fitting(messages: list[ag.Message]) -> list[ag.Message]:
    """The latest that fit into one event."""
    size = 0
    for place in reversed(range(len(messages))):
        if (size := size + len(to_json(messages[place]))) > _SNAPSHOT_BYTES:
            return messages[place + 1 :]
    return messages
