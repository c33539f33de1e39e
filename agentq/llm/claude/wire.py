"""Translates to and from the JSON of the Messages API."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import to_json

from agentq.errors import InvalidInput, ModelError
from agentq.llm import tool_schemas, wording
from agentq.llm.claude import caching, media, schemas, server_tools, usage
from agentq.llm.claude.options import Block, Options
from agentq.llm.messages import Document, Image, Message, Part, ProviderBlock, Reply, Text, ToolCall, ToolResult
from agentq.llm.model import WHOLE, ModelRequest, ToolSpec
from agentq.llm.omissions import Place, Unsendable, first_unanswered
from agentq.llm.tool_names import ToolNames, received_call

_THINKING = ("thinking", "redacted_thinking")
# Room for the fields that are added on the way out.
_MARGIN_BYTES = 4096
_NO_OPTIONS = Options()


@dataclass(frozen=True)
class Reading:
    """What it takes to read the answer to a request. A Message Batch keeps it until the answer comes."""

    prefix: str
    aliases: dict[str, dict[str, str]]

    def reply(self, message: Block, request_id: str | None = None, batched: bool = False) -> Reply:
        parts, kept = [self._part(block) for block in message["content"]], server_tools.to_keep(message)
        return Reply(
            message=Message(role="assistant", parts=parts, prefix=self.prefix, provider_data=kept),
            stop_reason=message["stop_reason"],
            stop_detail="" if message["stop_reason"] in WHOLE else _stop_detail(message, request_id),
            usage=usage.of(message, batched),
        )

    def _part(self, block: Block) -> Part:
        if block["type"] == "text":
            return Text(text=block.get("text", ""), citations=block.get("citations") or None)
        if block["type"] == "tool_use":
            return received_call(block.get("id") or "", block["name"], block["input"], self.aliases)
        return ProviderBlock(block=block)


class Exchange:
    """One request's body, and what it takes to read the answer to it.

    Whatever is rewritten depends only on what came before it, so a longer history gives a body with the same
    beginning. With `enforce` off, the API is asked to enforce no schema. Raises `Unsendable` for media that the API
    would refuse.
    """

    def __init__(self, request: ModelRequest, options: Options = _NO_OPTIONS, enforce: bool = True) -> None:
        self.request = request
        self.options = options
        chosen = options.fields.get("container", {})
        may_reuse = options.server_tools and isinstance(chosen, dict) and "id" not in chosen
        self.container = server_tools.container(request.messages) if may_reuse else None
        self.attachments: list[media.Attachment] = []
        self.enforced: list[tool_schemas.Schema] = []
        self._allowance = schemas.Allowance() if enforce else None
        self._names = ToolNames(longest_id=128, longest_name=128)
        self._places: dict[int, Place] = {}
        self._refused: dict[Place, str] = {}
        self._left_out_calls: set[str] = set()
        self.body = self._settings()
        self._prefix = hashlib.blake2b(
            to_json([request.model, self.body.get("system"), self.body.get("tools")]), digest_size=8
        )
        self.size = len(to_json(self.body)) + _MARGIN_BYTES
        self.body["messages"] = self._turns()
        self.unanswered = first_unanswered(request.messages)
        if refused := self._refused or media.too_many_images(self.attachments, self.unanswered):
            raise Unsendable(refused)
        if self.size > media.REQUEST_BYTES:
            reason = "A request holds at most 32 MB. Send less, or pass files by url or file_id."
            raise self.too_large(self.size - media.REQUEST_BYTES, reason)

    @property
    def prefix(self) -> str:
        """What the reply's thinking blocks will be bound to."""
        return self._prefix.hexdigest()

    @property
    def reading(self) -> Reading:
        return Reading(self.prefix, self._names.aliases)

    def marked(self, automatic: bool) -> Block:
        """The body as it is sent. Cache marks are no part of the prefix."""
        mark = self.options.cache_mark
        return caching.marked(self.body, mark, automatic) if mark else dict(self.body)

    def unenforced(self) -> "Exchange":
        return Exchange(self.request, self.options, enforce=False)

    def in_new_container(self) -> "Exchange":
        messages = [
            message.model_copy(update={"provider_data": message.provider_data | {"container": None}})
            for message in self.request.messages
        ]
        return Exchange(replace(self.request, messages=messages), self.options, self._allowance is not None)

    def too_large(self, excess: int, reason: str) -> ModelError:
        if sum(item.size for item in self.attachments) < excess:
            return ModelError(f"The prompt is too long. {reason}", "model_rejected")
        return Unsendable(dict.fromkeys(media.to_shed(self.attachments, excess, self.unanswered), reason))

    def place_of(self, path: str) -> Place | None:
        """The image, document or provider's block that a path such as `messages.0.content.1.source` leads into."""
        node: Any = self.body
        for step in path.split("."):
            try:
                node = node[int(step) if isinstance(node, list) else step]
            except (LookupError, TypeError, ValueError):
                break
            if id(node) in self._places:
                return self._places[id(node)]
        return None

    def _settings(self) -> Block:
        request = self.request
        body: Block = {"model": request.model, "max_tokens": request.max_tokens, **self.options.fields}
        choice = body.pop("tool_choice", {})
        if self.container:
            body["container"] = body["container"] | {"id": self.container} if "container" in body else self.container
        # The tools have the first claim on the allowance, so that they are the same whatever output is asked for.
        if tools := [*map(self._tool, request.tools), *self.options.server_tools]:
            body["tools"] = tools
            if not request.allow_tools:
                body["tool_choice"] = {"type": "none"}
            elif not request.parallel_calls and choice.get("type") != "none":
                body["tool_choice"] = {"type": "auto", **choice, "disable_parallel_tool_use": True}
            elif choice:
                body["tool_choice"] = choice
        system = request.system or ""
        output_config: Block = body.get("output_config", {}) | ({"effort": request.effort} if request.effort else {})
        if request.output_schema is not None:
            if schema := self._enforce(request.output_schema, is_tool=False):
                output_config["format"] = {"type": "json_schema", "schema": schema}
            else:
                system += wording.of_output_schema(request.output_schema)
        if output_config:
            body["output_config"] = output_config
        if system.strip():
            body["system"] = system.strip()
        return body

    def _tool(self, tool: ToolSpec) -> Block:
        rewritten = self._names.schema(tool)
        described = {"name": tool.name, "description": tool.description, "input_schema": rewritten}
        described |= self.options.tool_options.get(tool.name, {})
        if tool.strict and (schema := self._enforce(rewritten, is_tool=True)):
            return described | {"input_schema": schema, "strict": True}
        return described

    def _enforce(self, schema: tool_schemas.Schema, is_tool: bool) -> tool_schemas.Schema | None:
        enforced = self._allowance.enforce(schema, is_tool) if self._allowance else None
        if enforced:
            self.enforced.append(enforced)
        return enforced

    def _turns(self) -> list[Block]:
        turns: list[Block] = []
        unpaired = server_tools.unpaired(self.request.messages)
        for at, message in enumerate(self.request.messages):
            blocks = self._blocks(at, message, unpaired)
            # The API refuses a thinking block once anything before it has changed, and one that ends a turn.
            if message.prefix != self.prefix:
                blocks = [block for block in blocks if block["type"] not in _THINKING]
            while blocks and blocks[-1]["type"] in _THINKING:
                blocks.pop()
            role = "assistant" if message.role == "assistant" else "user"
            self._prefix.update(encoded := to_json([role, blocks]))
            self.size += len(encoded) + len('"role":"content":')
            if turns and turns[-1]["role"] == role:
                turns[-1]["content"] += blocks
            elif blocks:
                turns.append({"role": role, "content": blocks})
        return turns

    def _blocks(self, at: int, message: Message, unpaired: set[Place]) -> list[Block]:
        blocks: list[Block] = []
        after_results: list[Block] = []
        is_changed = False
        for index, part in enumerate(message.parts):
            match part:
                case Text():
                    citations = {"citations": part.citations} if part.citations else {}
                    blocks.append({"type": "text", "text": part.text} | citations)
                case ToolCall():
                    caller = message.provider_data.get("callers", {}).get(part.id)
                    is_from_code = caller and caller.get("tool_id") not in self._left_out_calls
                    blocks.append(self._call(part) | ({"caller": caller} if is_from_code else {}))
                case ToolResult():
                    shown = [b for n, item in enumerate(part.media) for b in self._media(item, Place(at, index, n))]
                    # An error result holds text alone.
                    after_results += shown if part.is_error else []
                    blocks.append(self._result(part, [] if part.is_error else shown))
                case ProviderBlock() if Place(at, index) in unpaired:
                    is_changed = True
                    self._left_out_calls.add(part.block.get("id", ""))
                case ProviderBlock() if is_changed and part.block["type"] in _THINKING:
                    pass
                case ProviderBlock():
                    self._places[id(part.block)] = Place(at, index)
                    blocks.append(part.block)
                case _ if message.role == "assistant":
                    self._refused[Place(at, index)] = f"The model's own message cannot hold this {part.type}."
                case _:
                    blocks += self._media(part, Place(at, index))
        return blocks + after_results

    def _call(self, call: ToolCall) -> Block:
        names = self._names
        return {"type": "tool_use", "id": names.call_id(call), "name": names.name(call), "input": names.arguments(call)}

    def _result(self, result: ToolResult, shown: list[Block]) -> Block:
        id = self._names.result_id(result)
        text = [{"type": "text", "text": result.text}] if result.text.strip() else []
        content = text + shown or [{"type": "text", "text": wording.NO_OUTPUT}]
        return {"type": "tool_result", "tool_use_id": id, "content": content, "is_error": result.is_error}

    def _media(self, item: Image | Document, place: Place) -> list[Block]:
        try:
            attachment = media.attach(item, place)
        except InvalidInput as error:
            self._refused[place] = str(error)
            return []
        self.attachments.append(attachment)
        self._places[id(attachment.block)] = place
        return [attachment.block]


def _stop_detail(message: Block, request_id: str | None) -> str:
    details = message.get("stop_details") or {}
    words = [details.get("explanation"), details.get("category") and f"Its category is {details['category']!r}."]
    return " ".join(filter(None, [*words, request_id and f"(request-id {request_id})"]))
