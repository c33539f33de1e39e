"""Makes one call through Pydantic AI."""

from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Literal

from pydantic_ai import direct
from pydantic_ai import messages as theirs

from agentq.core.codec import digest
from agentq.errors import ModelError
from agentq.llm import keys
from agentq.llm.chat import connections, failures, loop, translation
from agentq.llm.chat.connections import Connection
from agentq.llm.chat.translation import Exchange
from agentq.llm.messages import Reply, Usage
from agentq.llm.model import ModelRequest, ReplyStream
from agentq.llm.progress import Progress

_Kind = Literal["start", "text", "reasoning", "call"]

# Only a provider can tell that it will not enforce a set of schemas, so each process asks once.
_refused_schemas: deque[str] = deque(maxlen=256)


@dataclass(frozen=True)
class _Piece:
    kind: _Kind
    text: str
    usage: Usage


class _SchemaRefused(Exception):
    pass


def complete(
    request: ModelRequest, stream: ReplyStream, connection: Connection, account: str, params: Mapping[str, Any]
) -> Reply:
    model = connection.model(request.model)
    exchange = Exchange(request, model, account)
    try:
        if not exchange.is_enforced:
            return _send(exchange, stream, params)
        strict = [tool for tool in request.tools if tool.strict]
        schemas = digest(account, exchange.api, request.model, request.output_schema, strict)
        if schemas not in _refused_schemas:
            try:
                return _send(exchange, stream, params)
            except _SchemaRefused:
                _refused_schemas.append(schemas)
        return _send(Exchange(request, model, account, enforce=False), stream, params)
    except ModelError as error:
        keys.hide(error, connections.key_of(model), *connections.keys_in_environment(model))
        raise


def _send(exchange: Exchange, stream: ReplyStream, params: Mapping[str, Any]) -> Reply:
    """The call runs on the loop, and its pieces reach the stream from this thread, which is the step's."""
    pieces: SimpleQueue[_Piece | None] = SimpleQueue()
    call = loop.submit(_request(exchange, params, pieces.put))
    call.add_done_callback(lambda _: pieces.put(None))
    relay = _Relay(stream)
    try:
        stream.on_abandon(call.cancel)
        while piece := pieces.get():
            relay.add(piece)
    finally:
        call.cancel()
    try:
        response = call.result()
    except CancelledError:
        raise ModelError("The call was given up.", transient=True) from None
    except Exception as error:
        relay.report()
        if exchange.is_enforced and not relay.has_begun and failures.refuses_schema(error):
            raise _SchemaRefused from None
        raise failures.classify(error, exchange, relay.has_begun) from None
    if not exchange.is_whole(response):
        relay.report()
        raise ModelError(
            "The model's stream ended before its reply did. If this lasts, check base_url.", transient=True
        )
    return exchange.reply(response)


async def _request(
    exchange: Exchange, params: Mapping[str, Any], put: Callable[[_Piece], None]
) -> theirs.ModelResponse:
    model = exchange.model
    # The engine makes the span of a call, and one from the library too would count its tokens twice.
    async with direct.model_request_stream(
        model,
        model.prepare_messages(exchange.messages, exchange.parameters),
        model_settings=exchange.settings(params),
        model_request_parameters=exchange.parameters,
        instrument=False,
    ) as received:
        put(_Piece("start", "", translation.usage(received.usage)))
        async for event in received:
            if written := _written(event):
                put(_Piece(*written, translation.usage(received.usage)))
        return received.get()


def _written(event: theirs.ModelResponseStreamEvent) -> tuple[_Kind, str] | None:
    """A part's first text comes with its start, and not as a delta."""
    if isinstance(event, theirs.PartStartEvent):
        match event.part:
            case theirs.TextPart(content=text):
                return "text", text
            case theirs.ThinkingPart(content=text):
                return "reasoning", text
            case theirs.ToolCallPart(args=arguments):
                return "call", str(arguments or "")
    if isinstance(event, theirs.PartDeltaEvent):
        match event.delta:
            case theirs.TextPartDelta(content_delta=text):
                return "text", text
            case theirs.ThinkingPartDelta(content_delta=thought):
                return "reasoning", thought or ""
            case theirs.ToolCallPartDelta(args_delta=arguments):
                return "call", str(arguments or "")
    return None


class _Relay:
    """Hands the pieces of a reply to the step's stream."""

    def __init__(self, stream: ReplyStream) -> None:
        self.has_begun = False
        self._usage = Usage()
        self._progress = Progress(stream, lambda: self._usage)

    def add(self, piece: _Piece) -> None:
        is_first_output = not self._progress.written
        self.has_begun, self._usage = True, piece.usage
        self._progress.wrote(len(piece.text))
        if is_first_output:
            self.report()
        if piece.text and piece.kind == "text":
            self._progress.text(piece.text)
        elif piece.text and piece.kind == "reasoning":
            self._progress.reasoning(piece.text)

    def report(self) -> None:
        """A call that has neither written nor counted anything is free."""
        if self._progress.written or self._usage.input_tokens:
            self._progress.report()
