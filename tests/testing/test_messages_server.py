"""The loopback server refuses what the API refuses. If it did not, passing through it would prove nothing."""

import base64
import json

import anthropic
import pytest

from agentq import Agent
from agentq.testing import MessagesServer, ScriptedModel
from tests.llm.files import PDF, SVG, jpeg, png

TOOL = {"name": "ping", "input_schema": {"type": "object"}}
USE = {"type": "tool_use", "id": "toolu_1", "name": "ping", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "pong"}
TEXT = {"type": "text", "text": "Hello"}
STRING = {"type": "string"}
NULLABLE = {"anyOf": [STRING, {"type": "null"}]}


def file(kind, data, media_type):
    source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(data).decode()}
    return {"type": kind, "source": source}


def image(width=1, height=1):
    return file("image", png(width, height), "image/png")


def fields(count, field, required):
    names = [f"f{n}" for n in range(count)]
    return {"type": "object", "properties": dict.fromkeys(names, field), "required": names if required else []}


def tools(*schemas, **options):
    return {"tools": [{"name": f"t{n}", "input_schema": schema, **options} for n, schema in enumerate(schemas)]}


def output(schema):
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


@pytest.fixture(scope="module")
def send():
    with (
        MessagesServer(ScriptedModel(default="Hi.")) as server,
        anthropic.Anthropic(api_key="dummy", base_url=server.url, max_retries=0) as client,
    ):

        def send(*turns, model="scripted", **fields):
            messages = [{"role": ("user", "assistant")[n % 2], "content": turn} for n, turn in enumerate(turns)]
            return client.messages.create(model=model, max_tokens=10, messages=messages, extra_body=fields)

        yield send


@pytest.mark.parametrize(
    ("turns", "fields", "reason"),
    [
        ([[TEXT], [USE], [TEXT]], {}, "need exactly their tool_result"),
        ([[RESULT]], {}, "need exactly their tool_result"),
        ([[TEXT], [USE], [TEXT, RESULT]], {}, "must come before"),
        ([[TEXT], [TEXT]], {}, "prefill"),
        ([[{"type": "text", "text": " "}]], {}, "non-empty"),
        ([[TEXT]], {"tools": [TOOL], "tool_choice": {"type": "any"}}, "forced tool"),
        ([[TEXT]], {"tools": [TOOL | {"name": "a.b"}]}, "does not match"),
        ([[TEXT]], {"temperature": 0}, "temperature"),
        ([[TEXT], [TEXT, {"type": "redacted_thinking", "data": "x"}], [TEXT]], {}, "final block"),
        ([[TEXT], [USE], [RESULT], [USE], [RESULT]], {}, "must be unique"),
        ([[TEXT], [USE | {"id": "a:0"}], [RESULT | {"tool_use_id": "a:0"}]], {}, "ids must be unique and match"),
        ([[TEXT], [USE | {"name": "a.b"}], [RESULT]], {}, "needs a name"),
        ([[TEXT], [USE], [RESULT | {"is_error": True, "content": [image()]}]], {}, "is_error"),
        *(([[TEXT]], tools({"type": "object", word: [{}]}), "top level") for word in ("oneOf", "anyOf", "allOf")),
        *(
            ([[TEXT]], tools({"type": "object", "properties": {name: STRING}}), "property key")
            for name in ("a[b]", "größe", "x" * 65)
        ),
        ([[TEXT]], tools(*[{"type": "object"}] * 21, strict=True), "20 tools"),
        ([[TEXT]], output(NULLABLE | {"$defs": {"A": STRING}}), "anyOf"),
        ([[TEXT]], output({"$ref": "#/$defs/A", "$defs": {"A": {"items": {"$ref": "#/$defs/A"}}}}), "Recursive"),
        ([[TEXT]], output(fields(9, NULLABLE, True)) | tools(fields(8, NULLABLE, True), strict=True), "union types"),
        ([[TEXT]], output(fields(13, STRING, False)) | tools(fields(12, STRING, False), strict=True), "optional"),
        ([[file("image", SVG, "image/svg+xml")]], {}, "should be one of"),
        ([[file("image", jpeg(), "image/png")]], {}, "does not match"),
        ([[file("image", b"", "image/png")]], {}, "empty"),
        ([[TEXT], [image()], [TEXT]], {}, "assistant turns"),
        ([[file("document", b"a,b", "text/csv")]], {}, "a document is"),
        ([[TEXT | {"cache_control": {"type": "ephemeral"}}] * 5], {}, "cache_control"),
    ],
)
def test_a_request_that_breaks_a_rule_is_refused(send, turns, fields, reason):
    with pytest.raises(anthropic.BadRequestError, match=reason):
        send(*turns, **fields)


@pytest.mark.parametrize("change", [{"system": "New."}, {"tools": [TOOL]}, {"model": "other"}, {"first": "Edited"}])
def test_a_thinking_block_is_valid_only_under_the_prefix_that_it_was_made_for(send, change):
    reply = send([TEXT]).to_dict()["content"]
    assert send([TEXT], reply, [TEXT]).stop_reason == "end_turn"

    first = TEXT | {"text": change.pop("first", TEXT["text"])}
    with pytest.raises(anthropic.BadRequestError, match="signature"):
        send([first], reply, [TEXT], **change)


@pytest.mark.parametrize(
    ("turns", "code", "paths"),
    [
        ([[TEXT, image(8001, 1)]], "image_dimensions_too_large", ["messages.0.content.1"]),
        ([[image()] * 20 + [image(1, 2001)]], "image_dimensions_too_large", ["messages.0.content.20"]),
        (
            [[TEXT], [USE], [RESULT | {"content": [TEXT, file("document", b"<html>", "application/pdf")]}]],
            "media_processing_failed",
            ["messages.2.content.0.content.1"],
        ),
    ],
)
def test_a_refusal_of_media_lists_their_paths(send, turns, code, paths):
    with pytest.raises(anthropic.BadRequestError) as refusal:
        send(*turns)

    assert (refusal.value.error_code, refusal.value.details.paths) == (code, paths)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ([image(8000, 1)] * 20, {}),
        ([image(2000, 1)] * 21, {}),
        ([file("document", PDF, "application/pdf")], {}),
        ([TEXT], output(fields(16, NULLABLE, True)) | tools(fields(30, NULLABLE, False))),
        ([TEXT], output(fields(24, STRING, False))),
    ],
)
def test_a_request_just_within_a_limit_is_taken(send, content, options):
    assert send(content, **options).stop_reason == "end_turn"


def test_a_request_of_more_than_32_mb_is_refused(send):
    with pytest.raises(anthropic.APIStatusError, match="request_too_large"):
        send([TEXT | {"text": "x" * 32_000_000}])


def test_a_system_prompt_that_has_a_cache_mark_still_reads_as_the_text_that_version_0_1_sent(api):
    server = api(ScriptedModel("Hi."))
    Agent("a", model=server.claude(), system="Be brief.").invoke("Go.")

    system = server.requests[0]["system"]

    assert system == "Be brief." and system != "Be long." and system.startswith("Be")
    assert "brief" in system and "long" not in system
    assert (
        json.loads(json.dumps(system))
        == system
        == [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    )
