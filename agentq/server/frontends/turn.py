"""Folds the events of a run and its child runs into what a page shows of them."""

import sys
from collections import Counter
from typing import Literal, TypeVar

from pydantic_core import to_json

from agentq import events
from agentq.core.codec import Json
from agentq.server.frontends.items import (
    INTERRUPT,
    NO_RESULT,
    QUESTION,
    Call,
    ChildRun,
    Handoff,
    Heard,
    Item,
    Said,
    named,
)

ItemT = TypeVar("ItemT", bound=Item)
_Step = tuple[str, str]

_ITEM_BYTES = 1024


class Turn:
    """A protocol is told only what has changed since it last looked, so a replay never shows a discarded attempt."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.items: dict[str, Item] = {}
        self.size = 0
        """About how many bytes it keeps."""
        self.asks: dict[str, Call] = {}
        """By the id of each pending item, the call that shows it."""
        self._changed: dict[str, Item] = {}
        self._writing: dict[_Step, list[Said]] = {}
        self._replies: Counter[_Step] = Counter()
        self._last_reply: dict[str, str] = {}
        self._calls: dict[_Step, Call] = {}
        self._children: dict[str, ChildRun] = {}

    @property
    def is_writing(self) -> bool:
        return bool(self._writing)

    def take_changes(self) -> list[Item]:
        changed, self._changed = self._changed, {}
        return list(changed.values())

    def add(self, event: events.Event) -> None:
        step = event.run_id, event.step
        match event:
            case events.TextDelta():
                self._write(step, "text", event.text)
            case events.ReasoningDelta():
                self._write(step, "reasoning", event.text)
            case events.TextDiscarded():
                self._discard(step)
            case events.ModelFinished():
                self._keep(step)
            case events.ToolCalled():
                self._call(step, event.tool, event.arguments)
            case events.ToolStarted() if step not in self._calls:  # Version 0.1 has no earlier event.
                self._call(step, event.tool, event.arguments)
            case events.ToolFinished() if call := self._calls.get(step):
                self._finish(call, event.result or "", event.is_error)
            case events.Asked():
                self._ask(event)
            case events.Answered() if call := self.asks.pop(event.id, None):
                call.is_denied = event.decision == "denied"
                if call.is_stand_in:
                    self._finish(call, event.decision or "Nobody answered in time.", event.timed_out)
            case events.Steered() if event.steer != self.run_id:
                for message in event.messages:
                    self._put(Heard(id=named(self.run_id, "steer", message.id), message=message), to_json(message))
            case events.HandedOff():
                id = named(self.run_id, "handoff", len(self.items))
                self._put(Handoff(id=id, child=self._child(event.run_id), agent=event.agent, to=event.to))
            case events.RunStarted() if event.parent:
                self._start_child(event, event.parent)
            case events.RunEnded() if child := self._children.get(event.run_id):
                child.status, child.error = event.status, event.message
                self._touch(child)
            case events.RunRetried():
                self.asks.clear()
                for cut_short in list(self._writing):
                    self._discard(cut_short)

    def end(self, output: Json) -> None:
        """Closes all that is open. An agent that has streamed no text is shown by its output."""
        for step in list(self._writing):
            self._keep(step)
        for item in self.items.values():
            if isinstance(item, Call) and item.result is None:
                self._finish(item, NO_RESULT, is_error=True)
            elif isinstance(item, ChildRun) and item.status == "running":
                item.status = "cancelled"
                self._touch(item)
        said = (item for item in self.items.values() if isinstance(item, Said) and not item.child)
        if output is not None and not any(item.kind == "text" for item in said):
            self._write(
                (self.run_id, "output"), "text", output if isinstance(output, str) else to_json(output).decode()
            )
            self._keep((self.run_id, "output"))

    def _write(self, step: _Step, kind: Literal["text", "reasoning"], text: str) -> None:
        if not text:
            return
        passages, reply = self._writing.setdefault(step, []), self._reply(step)
        if not passages or passages[-1].kind != kind:
            if passages:
                self._touch(passages[-1]).is_whole = True
            id = f"{reply}:{kind}{len(passages)}"
            passages.append(self._put(Said(id=id, child=self._child(step[0]), kind=kind, reply=reply)))
        self._touch(passages[-1]).text += text
        self.size += 2 * sys.getsizeof(text)  # By itself, and in what was shown.

    def _discard(self, step: _Step) -> None:
        for said in self._writing.pop(step, []):
            self._touch(said).text = ""
            del self.items[said.id]

    def _keep(self, step: _Step) -> None:
        passages = self._writing.pop(step, [])
        for said in passages:
            self._touch(said).is_whole = said.is_kept = True
        texts = [said for said in passages if said.kind == "text"]
        self._last_reply[step[0]] = texts[-1].id if texts else self._reply(step)
        self._replies[step] += 1
        if texts and (child := self._children.get(step[0])):
            self._touch(child).text = "".join(said.text for said in texts)

    def _call(self, step: _Step, tool: str, arguments: dict[str, Json]) -> None:
        # The model's own id will not do: some servers give the same one in every reply.
        id = self._name(step, "call")
        reply = self._last_reply.get(step[0], f"{id}:reply")
        call = Call(id=id, child=self._child(step[0]), reply=reply, tool=tool, arguments=arguments)
        self._calls[step] = self._put(call, to_json(arguments))

    def _finish(self, call: Call, result: str, is_error: bool) -> None:
        self._touch(call).result, call.is_error = result, is_error
        self.size += sys.getsizeof(result)

    def _ask(self, event: events.Asked) -> None:
        run = event.for_run or event.run_id
        # Version 0.1 does not say which call it is about.
        if event.kind != "approval" or not (call := self._calls.get((run, event.for_step or ""))):
            id = named(self.run_id, "ask", event.id)
            tool, arguments = {
                "question": (QUESTION, {"question": event.name}),
                "interrupt": (INTERRUPT, {"node": event.name}),
            }.get(event.kind, (event.name, {}))
            call = Call(id=id, child=self._child(run), reply=id, tool=tool, arguments=arguments, is_stand_in=True)
            self._put(call)
        call.asked, self.asks[event.id] = named(self.run_id, event.id), self._touch(call)

    def _start_child(self, event: events.RunStarted, parent: str) -> None:
        call = self._calls.get((parent, (event.parent_step or "").rpartition(".")[0]))
        self._children[event.run_id] = self._put(
            ChildRun(
                id=named(self.run_id, "child", event.run_id),
                child=self._child(parent),
                run_id=event.run_id,
                agent=event.agent or "",
                call=call.id if call else None,
            )
        )

    def _child(self, run_id: str) -> str | None:
        return run_id if run_id in self._children else None

    def _reply(self, step: _Step) -> str:
        return self._name(step, self._replies[step])

    def _name(self, step: _Step, last: object) -> str:
        return named(self.run_id, *(step[1:] if step[0] == self.run_id else step), last)

    def _put(self, item: ItemT, content: bytes = b"") -> ItemT:
        self.items[item.id] = item
        self._changed.pop(item.id, None)  # A discarded one has lost its place.
        self.size += _ITEM_BYTES + 4 * len(content)
        return self._touch(item)

    def _touch(self, item: ItemT) -> ItemT:
        self._changed[item.id] = item
        return item
