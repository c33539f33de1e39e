"""Translates to and from Pydantic AI's messages. The library writes each provider's own format."""

import hashlib
import mimetypes
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast
from urllib.parse import urlsplit

from pydantic import TypeAdapter
from pydantic_ai import messages as theirs
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage
from pydantic_core import to_json, to_jsonable_python

from agentq.errors import InvalidInput
from agentq.llm import media, wording
from agentq.llm.messages import Document, Image, Message, Part, ProviderBlock, Reply, Text, ToolCall, ToolResult, Usage
from agentq.llm.model import ModelRequest, ToolSpec
from agentq.llm.omissions import Place, Unsendable, first_unanswered
from agentq.llm.progress import repaired
from agentq.llm.tokens import TYPICAL
from agentq.llm.tool_input import read_arguments
from agentq.llm.tool_names import ToolNames, received_call

_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal", "error": "schema_enforcement_failed"}
# What a provider attaches to a text or a call, such as Gemini's thought signature, and wants back with it.
_ATTACHED = ("id", "provider_name", "provider_details")


@dataclass(frozen=True)
class Attachment:
    place: Place
    kind: str
    reference: str | None
    """Its address or its id, if it has no bytes."""


class Exchange:
    """One request in Pydantic AI's terms, and what it takes to read the answer to it.

    With `enforce` off, the provider is asked to enforce no schema. Raises `Unsendable` for files that no model takes.
    """

    def __init__(self, request: ModelRequest, model: Model, account: str, enforce: bool = True) -> None:
        self.request = request
        self.model = model
        self.attachments: list[Attachment] = []
        self.unanswered = first_unanswered(request.messages)
        self._names = ToolNames(longest_id=40, longest_name=64)  # What every provider takes.
        self._refused: dict[Place, str] = {}
        # Bedrock cannot be told to call no tool, and refuses earlier calls in a request that has no tools.
        self._calls_as_text = model.system == "bedrock" and not (request.tools and request.allow_tools)
        self._tools = () if self._calls_as_text else request.tools
        self.parameters = ModelRequestParameters(function_tools=[self._tool(tool, enforce) for tool in self._tools])
        system = request.system or ""
        if (schema := request.output_schema) is not None:
            if enforce and self._can_enforce(schema):
                self.parameters.output_mode = "native"
                self.parameters.output_object = OutputObjectDefinition(schema, name="answer")
            else:
                system += wording.of_output_schema(schema)
        self.parameters.instruction_parts = [theirs.InstructionPart(system.strip())] if system.strip() else None
        bound_to = [account, self.api, request.model, system, self._tools]
        self._prefix = hashlib.blake2b(to_json(bound_to), digest_size=8)
        self.messages = self._messages()
        if self._refused:
            raise Unsendable(self._refused)

    @property
    def api(self) -> str:
        """Which of OpenAI's two it speaks, if either. The classes are named, since importing them loads that SDK."""
        classes = [kind.__name__ for kind in type(self.model).__mro__]
        return "chat" if "OpenAIChatModel" in classes else "responses" if "OpenAIResponsesModel" in classes else ""

    @property
    def host(self) -> str:
        return urlsplit(self.model.base_url or "").hostname or self.model.system

    @property
    def is_enforced(self) -> bool:
        return bool(self.parameters.output_object) or any(tool.strict for tool in self.parameters.function_tools)

    def settings(self, params: Mapping[str, Any]) -> ModelSettings:
        request = self.request
        ours: dict[str, Any] = {"max_tokens": request.max_tokens, "max_retries": 0}
        if request.effort:
            ours["thinking"] = request.effort
        if self._tools and not request.allow_tools:
            ours["tool_choice"] = "none"
        elif self._tools and not request.parallel_calls:
            ours["parallel_tool_calls"] = False
        taken = {name: value for name, value in ours.items() if name not in self.model.unsupported_settings}
        # For some models the library would otherwise put a text of its own before every system prompt.
        return cast(ModelSettings, {"framing_announcement": "when_needed", **params, **taken})

    def is_whole(self, response: theirs.ModelResponse) -> bool:
        """A stream that a server closes cleanly half-way raises nothing, but it has given no reason for its end."""
        if response.provider_url is None or "finish_reason" in (response.provider_details or {}):
            return True
        if self.api == "chat" and response.finish_reason == "stop":
            # The library has made that reason up. Some servers never give one, and the usage comes last.
            return bool(response.usage.output_tokens)
        return response.finish_reason is not None

    def reply(self, response: theirs.ModelResponse) -> Reply:
        has_thought = any(isinstance(part, theirs.ThinkingPart) for part in response.parts)
        parts = [ours for part in response.parts for ours in self._parts(part, has_thought)]
        message = Message(role="assistant", parts=parts, prefix=self._prefix.hexdigest())
        used = usage(response.usage)
        if not (used.input_tokens or used.output_tokens):  # Budgets and rates must count a silent server too.
            written = sum(
                len(str(getattr(part, "content", None) or getattr(part, "args", ""))) for part in response.parts
            )
            used = Usage(input_tokens=TYPICAL.of_request(self.request), output_tokens=TYPICAL.of_size(written))
        said = str((response.provider_details or {}).get("refusal") or "")
        reason = _stop_reason(response, bool(message.tool_calls))
        return Reply(message=message, stop_reason=reason, usage=used, stop_detail=repaired(said))

    def _parts(self, part: theirs.ModelResponsePart, has_thought: bool) -> Iterator[Part]:
        """Thinking has the Messages API's names for it, by which every version knows not to send it to Claude."""
        if isinstance(part, theirs.ThinkingPart):
            rest = _dump(replace(part, content=""))
            yield ProviderBlock(block={"type": "thinking", "thinking": repaired(part.content), "part": rest})
            return
        if not isinstance(part, theirs.TextPart | theirs.ToolCallPart):
            yield ProviderBlock(block={"type": part.part_kind, "part": _dump(part)})
            return
        if isinstance(part, theirs.TextPart) and not part.content:
            return
        if part.provider_details or (part.id and has_thought):
            attached = {name: value for name in _ATTACHED if (value := getattr(part, name))}
            yield ProviderBlock(block={"type": "redacted_thinking", "of_next": to_jsonable_python(attached)})
        if isinstance(part, theirs.TextPart):
            yield Text(text=repaired(part.content), citations=to_jsonable_python(part.citations) or None)
            return
        written = repaired(part.args) if isinstance(part.args, str) else to_json(part.args).decode()
        yield received_call(part.tool_call_id, part.tool_name, read_arguments(written), self._names.aliases)

    def _tool(self, tool: ToolSpec, enforce: bool) -> ToolDefinition:
        return ToolDefinition(
            name=tool.name,
            description=tool.description,
            parameters_json_schema=self._names.schema(tool),
            strict=tool.strict and enforce,
        )

    def _can_enforce(self, schema: dict[str, Any]) -> bool:
        # On compatible servers, a grammar for the answer leaves the model no way to write a call.
        if self.api == "chat" and self.request.tools and self.request.allow_tools:
            return False
        return schema.get("type") == "object" and self.model.profile.get("supports_json_schema_output", False)

    def _messages(self) -> list[theirs.ModelMessage]:
        found: list[theirs.ModelMessage] = []
        for at, message in enumerate(self.request.messages):
            if message.role == "assistant":
                # Providers bind thinking to the account, or to all that came before it.
                if said := list(self._said(at, message, is_own=message.prefix == self._prefix.hexdigest())):
                    model = self.model
                    found.append(
                        theirs.ModelResponse(
                            said, model_name=model.model_name, provider_name=model.system, provider_url=model.base_url
                        )
                    )
            elif found and isinstance(last := found[-1], theirs.ModelRequest):
                last.parts = [*last.parts, *self._asked(at, message)]
            else:
                found.append(theirs.ModelRequest(list(self._asked(at, message))))
            self._prefix.update(to_json([message.role, message.parts]))
        return found

    def _said(self, at: int, message: Message, is_own: bool) -> Iterator[theirs.ModelResponsePart]:
        attached: dict[str, Any] = {}
        # Thinking that leads to nothing is refused.
        last = max((n for n, part in enumerate(message.parts) if not isinstance(part, ProviderBlock)), default=-1)
        for index, part in enumerate(message.parts[: last + 1]):
            match part:
                case ProviderBlock(block={"of_next": dict(fields)}) if is_own:
                    attached = fields
                    continue
                case ProviderBlock(block={"part": dict(fields)} as block) if is_own:
                    content = {"content": block["thinking"]} if "thinking" in block else {}
                    yield _part_type().validate_python(fields | content)
                case Text():
                    yield theirs.TextPart(part.text, **attached)
                case ToolCall() if self._calls_as_text:
                    yield theirs.TextPart(wording.of_tool_part(part))
                case ToolCall():
                    yield self._call(part, is_own, attached)
                case Image() | Document():
                    self._refused[Place(at, index)] = f"The model's own message cannot hold this {part.type}."
            attached = {}

    def _call(self, call: ToolCall, is_own: bool, attached: dict[str, Any]) -> theirs.ToolCallPart:
        id = self._names.call_id(call, any_form=is_own)
        return theirs.ToolCallPart(self._names.name(call), self._names.arguments(call), id, **attached)

    def _asked(self, at: int, message: Message) -> Iterator[theirs.ModelRequestPart]:
        content: list[theirs.UserContent] = []
        for index, part in enumerate(message.parts):
            match part:
                case ToolResult() if self._calls_as_text:
                    content += [wording.of_tool_part(part), *self._files(part, at, index)]
                case ToolResult():
                    files = self._files(part, at, index)
                    text = part.text if part.text.strip() else wording.NO_OUTPUT
                    yield theirs.ToolReturnPart(
                        self._names.name(part),
                        [text, *files] if files else text,
                        self._names.result_id(part),
                        outcome="failed" if part.is_error else "success",
                    )
                case Text():
                    content.append(part.text)
                case Image() | Document():
                    content += self._file(part, Place(at, index))
        if content:
            yield theirs.UserPromptPart(content[0] if len(content) == 1 and isinstance(content[0], str) else content)

    def _files(self, result: ToolResult, at: int, index: int) -> list[theirs.UserContent]:
        return [file for n, item in enumerate(result.media) for file in self._file(item, Place(at, index, n))]

    def _file(self, item: Image | Document, place: Place) -> list[theirs.UserContent]:
        try:
            content = self._content(item)
        except InvalidInput as error:
            self._refused[place] = str(error)
            return []
        if not isinstance(content, str):
            self.attachments.append(Attachment(place, item.type, item.url or item.file_id))
        return [content]

    def _content(self, item: Image | Document) -> theirs.UserContent:
        name, is_image = f"The {item.type}", isinstance(item, Image)
        if item.url:
            if is_image:
                return theirs.ImageUrl(item.url, media_type=item.media_type)
            return theirs.DocumentUrl(
                item.url, media_type=item.media_type or mimetypes.guess_type(item.url)[0] or media.PDF
            )
        if item.file_id:
            kind = item.media_type or ("image/png" if is_image else media.PDF)
            try:
                return theirs.UploadedFile(item.file_id, cast(Any, self.model.system), media_type=kind)
            except ValueError:
                raise InvalidInput(
                    f"{name} has a file_id, and {self.model.system} takes none. Send its bytes."
                ) from None
        data = media.from_base64(item.data or "", name)
        if is_image:
            return theirs.BinaryContent(data, media_type=media.image_type(data, name))
        if (text := media.document_text(data, item.media_type or "", name)) is None:
            return theirs.BinaryContent(data, media_type=media.PDF)
        return wording.of_document(text)


def usage(counts: RequestUsage) -> Usage:
    return Usage(
        input_tokens=counts.input_tokens,
        output_tokens=counts.output_tokens,
        cache_read_tokens=counts.cache_read_tokens,
        cache_write_tokens=counts.cache_write_tokens,
    )


def _stop_reason(response: theirs.ModelResponse, has_calls: bool) -> str:
    own = (response.provider_details or {}).get("finish_reason")
    if response.state == "suspended":
        return "suspended"
    if own == "model_context_window_exceeded" or (own and response.finish_reason is None):
        return str(own)
    # Several providers end a reply with calls as they end any other.
    return _STOP_REASONS.get(response.finish_reason or "", "tool_use" if has_calls else "end_turn")


def _dump(part: theirs.ModelResponsePart) -> Any:
    return _part_type().dump_python(part, mode="json", exclude_none=True)


@cache
def _part_type() -> TypeAdapter[theirs.ModelResponsePart]:
    return TypeAdapter(theirs.ModelResponsePart)
