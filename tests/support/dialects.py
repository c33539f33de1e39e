"""How four APIs write a request and stream a reply, as far as `ChatModel` uses them, and some of their rules.

They follow the SDKs' types and the providers' documentation. No live API was consulted.
"""

import base64
import json
import struct
import uuid
import zlib
from itertools import groupby

from agentq import Message, ModelRequest, Text, ToolCall, ToolResult, ToolSpec
from agentq.testing import Fault

THOUGHT = "The script decides."
SIGNATURE = base64.b64encode(b"signed by the stand-in").decode()


def require(condition, rule):
    if not condition:
        raise Fault(400, message=f"Broken rule: {rule}")


def pieces(text):
    return [text[start : start + 24] for start in range(0, len(text), 24)]


def new_id(call):
    return call.id or f"call_{uuid.uuid4().hex[:24]}"


def conversation(spoken):
    """Messages from pairs of a role and a part. Every call must have its result next."""
    names = {part.id: part.name for _, part in spoken if isinstance(part, ToolCall)}
    require(len(names) == sum(isinstance(part, ToolCall) for _, part in spoken), "a call's id is repeated")
    messages = [
        Message(role=role, parts=[part for _, part in group]) for role, group in groupby(spoken, lambda x: x[0])
    ]
    for before, message in zip([Message.user(""), *messages], [*messages, Message.user("")], strict=True):
        asked, answered = [call.id for call in before.tool_calls], [item.call_id for item in message.tool_results]
        require(sorted(asked) == sorted(answered), "calls and results do not match")
    require(messages[0].role == "user" and messages[-1].role != "assistant", "a user must speak first and last")
    return messages


def result(id, text):
    return "tool", ToolResult(call_id=id, name="", text=text)


def spec(name, description, schema):
    require(schema.get("type") == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf"}, "a tool's schema")
    return ToolSpec(name, description or "", schema)


def object_schema(schema):
    require(schema is None or schema.get("type") == "object", "an answer's root must be an object")
    return schema


class Chat:
    path, suffix, content_type = "/chat/completions", "/v1", "text/event-stream"
    too_long = Fault(400, error_code="context_length_exceeded", message="Your input is over what this model takes.")
    out_of_credit = Fault(429, error_code="insufficient_quota", message="You exceeded your current quota.")
    id_header = "x-request-id"

    def read(self, path, body):
        spoken, system = [], []
        for message in body["messages"]:
            content = message.get("content") or []
            texts = [content] if isinstance(content, str) else [item["text"] for item in content if "text" in item]
            if message["role"] in ("system", "developer"):
                system += texts
            elif message["role"] == "tool":
                spoken.append(result(message["tool_call_id"], "".join(texts)))
            else:
                spoken += [(message["role"], Text(text=text)) for text in texts]
            for call in message.get("tool_calls", []):
                require(len(call["id"]) <= 40, "a call's id is too long")
                name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
                spoken.append(("assistant", ToolCall(id=call["id"], name=name, arguments=arguments)))
        tools = [tool["function"] for tool in body.get("tools", [])]
        require(tools or not body.keys() & {"tool_choice", "parallel_tool_calls"}, "a choice among no tools")
        return ModelRequest(
            model=body["model"],
            messages=conversation(spoken),
            system="\n".join(system) or None,
            tools=[spec(tool["name"], tool.get("description"), tool["parameters"]) for tool in tools],
            allow_tools=body.get("tool_choice") != "none",
            parallel_calls=body.get("parallel_tool_calls", True),
            output_schema=object_schema(body.get("response_format", {}).get("json_schema", {}).get("schema")),
            max_tokens=body.get("max_completion_tokens") or body["max_tokens"],
        )

    def stream(self, reply):
        """The events of its content, and those that end it."""

        def chunk(delta, reason=None):
            return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
        events = [chunk({"role": "assistant", "reasoning_content": THOUGHT})]
        events += [chunk({"content": piece}) for piece in pieces(reply.text)]
        for index, call in enumerate(reply.tool_calls):
            start = {"index": index, "id": new_id(call), "type": "function", "function": {"name": call.name}}
            rest = [{"index": index, "function": {"arguments": piece}} for piece in pieces(json.dumps(call.arguments))]
            events += [chunk({"tool_calls": [item]}) for item in (start, *rest)]
        reasons = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}
        used = reply.usage
        usage = {
            "prompt_tokens": used.input_tokens,
            "completion_tokens": used.output_tokens,
            "total_tokens": used.input_tokens + used.output_tokens,
            "prompt_tokens_details": {"cached_tokens": used.cache_read_tokens},
        }
        counted = [head | {"choices": [], "usage": usage}] if used.input_tokens else []
        return events, [chunk({}, reasons[reply.stop_reason]), *counted, "[DONE]"]

    def error(self, fault):
        kind = "server_error" if fault.status >= 500 else "invalid_request_error"
        return {"error": {"message": fault.message, "type": kind, "code": fault.error_code}}, {}

    def error_event(self, fault):
        return self.error(fault)[0]

    def encode(self, event):
        return f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


class Responses(Chat):
    path = "/responses"

    def read(self, path, body):
        spoken, has_reasoning = [], False
        for item in body["input"]:
            match item.get("type", "message"):
                case "reasoning":
                    require(item.get("encrypted_content") == SIGNATURE, "reasoning that is not this provider's")
                    has_reasoning = True
                case "function_call":
                    require(has_reasoning or not item.get("id"), "an item without its reasoning item")
                    call = ToolCall(id=item["call_id"], name=item["name"], arguments=json.loads(item["arguments"]))
                    spoken.append(("assistant", call))
                case "function_call_output":
                    spoken.append(result(item["call_id"], "".join(self._texts(item["output"]))))
                case _:
                    spoken += [(item["role"], Text(text=text)) for text in self._texts(item["content"])]
        return ModelRequest(
            model=body["model"],
            messages=conversation(spoken),
            system=body.get("instructions"),
            tools=[spec(tool["name"], tool.get("description"), tool["parameters"]) for tool in body.get("tools", [])],
            allow_tools=body.get("tool_choice") != "none",
            parallel_calls=body.get("parallel_tool_calls", True),
            output_schema=object_schema(body.get("text", {}).get("format", {}).get("schema")),
            max_tokens=body["max_output_tokens"],
            effort=body.get("reasoning", {}).get("effort"),
        )

    def stream(self, reply):
        def item(whole, start, kind, text, **place):
            index = {"output_index": len(output)}
            output.append(whole)
            yield {"type": "response.output_item.added", "item": whole | start} | index
            for piece in pieces(text):
                yield {"type": f"response.{kind}.delta", "item_id": whole["id"], "delta": piece} | index | place
            yield {"type": "response.output_item.done", "item": whole} | index

        response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "scripted", "output": []}
        output, id = [], uuid.uuid4().hex
        events = [{"type": "response.created", "response": response | {"status": "in_progress"}}]
        summary = [{"type": "summary_text", "text": THOUGHT}]
        reasoning = {"type": "reasoning", "id": f"rs_{id}", "summary": summary, "encrypted_content": SIGNATURE}
        events += item(reasoning, {"summary": []}, "reasoning_summary_text", THOUGHT, summary_index=0)
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            message = {"type": "message", "id": f"msg_{id}", "role": "assistant", "content": content}
            events += item(message, {"content": []}, "output_text", reply.text, content_index=0, logprobs=[])
        for number, call in enumerate(reply.tool_calls):
            arguments = json.dumps(call.arguments)
            whole = {"type": "function_call", "id": f"fc_{id}{number}", "call_id": new_id(call), "name": call.name}
            events += item(whole | {"arguments": arguments}, {"arguments": ""}, "function_call_arguments", arguments)
        used = reply.usage
        usage = {
            "input_tokens": used.input_tokens,
            "output_tokens": used.output_tokens,
            "total_tokens": used.input_tokens + used.output_tokens,
            "input_tokens_details": {"cached_tokens": used.cache_read_tokens},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        reason = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}.get(reply.stop_reason)
        status = "incomplete" if reason else "completed"
        ended = {
            "status": status,
            "output": output,
            "usage": usage,
            "incomplete_details": reason and {"reason": reason},
        }
        return events, [{"type": f"response.{status}", "response": response | ended}]

    def error_event(self, fault):
        return {"type": "error", "code": "server_error", "message": fault.message}

    def _texts(self, content):
        return [content] if isinstance(content, str) else [item["text"] for item in content if "text" in item]


class Gemini(Chat):
    path, suffix = ":streamGenerateContent", ""
    too_long = Fault(400, message="The input token count (9) exceeds the maximum number of tokens allowed (8).")
    out_of_credit = Fault(402, message="Your prepayment credits are depleted.")
    id_header = None

    def read(self, path, body):
        spoken, unsigned = [], base64.b64encode(b"skip_thought_signature_validator").decode()
        for content in body["contents"]:
            role = "assistant" if content["role"] == "model" else "user"
            calls = [part for part in content["parts"] if "functionCall" in part]
            require(not calls or calls[0].get("thoughtSignature") in (SIGNATURE, unsigned), "a call's signature")
            for part in content["parts"]:
                if call := part.get("functionCall"):
                    spoken.append((role, ToolCall(id=call["id"], name=call["name"], arguments=call["args"])))
                elif answer := part.get("functionResponse"):
                    spoken.append(result(answer["id"], "".join(map(str, answer["response"].values()))))
                elif "text" in part and not part.get("thought"):
                    spoken.append((role, Text(text=part["text"])))
        tools = [tool for group in body.get("tools", []) for tool in group["functionDeclarations"]]
        config = body["generationConfig"]
        return ModelRequest(
            model=path.rpartition("/")[2].partition(":")[0],
            messages=conversation(spoken),
            system="".join(part["text"] for part in body.get("systemInstruction", {}).get("parts", [])) or None,
            tools=[
                spec(
                    tool["name"],
                    tool.get("description"),
                    tool.get("parametersJsonSchema") or tool["parameters_json_schema"],
                )
                for tool in tools
            ],
            allow_tools=body.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode") != "NONE",
            output_schema=config.get("responseJsonSchema"),
            max_tokens=config["maxOutputTokens"],
        )

    def stream(self, reply):
        def chunk(part, **more):
            candidate = {"content": {"role": "model", "parts": [part]}} | more
            return {"candidates": [candidate], "modelVersion": "scripted", "responseId": "1"}

        calls = [{"functionCall": {"name": call.name, "args": call.arguments}} for call in reply.tool_calls]
        calls[:1] = [call | {"thoughtSignature": SIGNATURE} for call in calls[:1]]
        parts = [{"text": THOUGHT, "thought": True}, *({"text": piece} for piece in pieces(reply.text)), *calls]
        reason = {"max_tokens": "MAX_TOKENS", "refusal": "SAFETY"}.get(reply.stop_reason, "STOP")
        usage = {
            "promptTokenCount": reply.usage.input_tokens,
            "candidatesTokenCount": reply.usage.output_tokens,
            "cachedContentTokenCount": reply.usage.cache_read_tokens,
        }
        return list(map(chunk, parts)), [chunk({"text": ""}, finishReason=reason) | {"usageMetadata": usage}]

    def error(self, fault):
        names = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}
        return {"error": {"code": fault.status, "message": fault.message, "status": names.get(fault.status)}}, {}


class Bedrock:
    path, suffix, content_type = "/converse-stream", "", "application/vnd.amazon.eventstream"
    too_long = Fault(400, message="Input is too long for requested model.")
    out_of_credit = Fault(402, message="The account's credit is used up.")
    id_header = "x-amzn-requestid"

    def read(self, path, body):
        spoken = []
        roles = [message["role"] for message in body["messages"]]
        require(all(map(str.__ne__, roles, roles[1:])), "roles must alternate")
        for message in body["messages"]:
            for block in message["content"]:
                require("toolConfig" in body or not block.keys() & {"toolUse", "toolResult"}, "toolConfig is missing")
                if call := block.get("toolUse"):
                    spoken.append(
                        ("assistant", ToolCall(id=call["toolUseId"], name=call["name"], arguments=call["input"]))
                    )
                elif answer := block.get("toolResult"):
                    texts = [item.get("text") or json.dumps(item.get("json", "")) for item in answer["content"]]
                    spoken.append(result(answer["toolUseId"], texts[0]))
                elif thought := block.get("reasoningContent"):
                    require(thought["reasoningText"]["signature"] == SIGNATURE, "thinking that is not this provider's")
                elif "text" in block:
                    require(block["text"].strip(), "a blank text")
                    spoken.append((message["role"], Text(text=block["text"])))
        tools = [tool["toolSpec"] for tool in body.get("toolConfig", {}).get("tools", [])]
        format = body.get("outputConfig", {}).get("textFormat")
        return ModelRequest(
            model=path.split("/")[2].replace("%3A", ":"),
            messages=conversation(spoken),
            system="".join(block.get("text", "") for block in body.get("system", [])) or None,
            tools=[spec(tool["name"], tool.get("description"), tool["inputSchema"]["json"]) for tool in tools],
            allow_tools=bool(tools),
            output_schema=format and json.loads(format["structure"]["jsonSchema"]["schema"]),
            max_tokens=body["inferenceConfig"]["maxTokens"],
        )

    def stream(self, reply):
        blocks = [(None, [{"reasoningContent": {"text": THOUGHT}}, {"reasoningContent": {"signature": SIGNATURE}}])]
        blocks += [(None, [{"text": piece} for piece in pieces(reply.text)])] if reply.text else []
        for call in reply.tool_calls:
            deltas = [{"toolUse": {"input": piece}} for piece in pieces(json.dumps(call.arguments))]
            blocks.append(({"toolUse": {"toolUseId": new_id(call), "name": call.name}}, deltas))
        events = [("messageStart", {"role": "assistant"})]
        for number, (start, deltas) in enumerate(blocks):
            index = {"contentBlockIndex": number}
            events += [("contentBlockStart", index | {"start": start})] if start else []
            events += [
                *(("contentBlockDelta", index | {"delta": delta}) for delta in deltas),
                ("contentBlockStop", index),
            ]
        used = reply.usage
        usage = {
            "inputTokens": used.input_tokens - used.cache_read_tokens,
            "outputTokens": used.output_tokens,
            "cacheReadInputTokens": used.cache_read_tokens,
            "totalTokens": used.input_tokens + used.output_tokens,
        }
        reason = {"refusal": "content_filtered"}.get(reply.stop_reason, reply.stop_reason)
        return events, [("messageStop", {"stopReason": reason}), ("metadata", {"usage": usage})]

    def error(self, fault):
        names = {400: "Validation", 401: "UnrecognizedClient", 429: "Throttling", 503: "ServiceUnavailable"}
        return {"message": fault.message}, {"x-amzn-errortype": f"{names.get(fault.status, 'Service')}Exception"}

    def error_event(self, fault):
        return "serviceUnavailableException", {"message": fault.message}

    def encode(self, event):
        """A frame of AWS's event stream: two lengths and their checksum, headers, the payload and a checksum."""
        name, payload = event[0], json.dumps(event[1]).encode()
        kind = "exception" if name.endswith("Exception") else "event"
        headers = b"".join(
            struct.pack(f"!B{len(key)}sBH", len(key), key.encode(), 7, len(value)) + value.encode()
            for key, value in {f":{kind}-type": name, ":message-type": kind}.items()
        )
        prelude = struct.pack("!II", 16 + len(headers) + len(payload), len(headers))
        frame = prelude + struct.pack("!I", zlib.crc32(prelude)) + headers + payload
        return frame + struct.pack("!I", zlib.crc32(frame))
