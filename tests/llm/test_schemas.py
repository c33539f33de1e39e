"""Any schema makes a request that the strict server takes, and the tool or the caller gets what it declared."""

import datetime
from typing import Annotated, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field, create_model

from agentq import Agent, Context, Message, ModelRequest, tool
from agentq.core.codec import value_type
from agentq.llm.claude.wire import Exchange
from agentq.llm.model import ToolSpec
from agentq.testing import MessagesServer, ScriptedModel, api_rules, call

TEXT = {"type": "string"}


class Refund(BaseModel):
    kind: Literal["refund"]
    order: str


class Question(BaseModel):
    kind: Literal["question"]
    about: Refund | None


class Tree(BaseModel):
    children: list["Tree"]


def body(tools=(), output=None):
    request = ModelRequest(model="m", messages=[Message.user("Hi.")], tools=tools, output_schema=output)
    sent = Exchange(request).body
    assert list(api_rules.problems(sent, set())) == []
    return sent


def rewritten(schema):
    sent = body([ToolSpec("t", "", schema)])["tools"][0]["input_schema"]
    jsonschema.Draft202012Validator.check_schema(sent)
    return sent


def wide(count, kind, default=...):
    return create_model("Wide", **{f"f{n}": (kind, default) for n in range(count)}).model_json_schema()


def shape(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


@pytest.mark.parametrize(
    ("schema", "properties", "required"),
    [
        ({}, [], []),
        ({"properties": {"a": TEXT, "b": TEXT}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, ["a", "b"], []),
        ({"oneOf": [shape(id=TEXT, a=TEXT), shape(id=TEXT, b=TEXT)]}, ["id", "a", "b"], ["id"]),
        ({"allOf": [shape(a=TEXT), {"anyOf": [shape(b=TEXT), True]}]}, ["a", "b"], ["a"]),
        (value_type(Refund | Question).schema(), ["kind", "order", "about"], ["kind"]),
        (Tree.model_json_schema(), ["children"], ["children"]),
        ({"anyOf": [{"$ref": "#"}, {"$ref": "#/nowhere"}, shape(a=TEXT)]}, ["a"], []),
    ],
)
def test_alternatives_at_the_top_of_a_tool_become_one_object(schema, properties, required):
    sent = rewritten(schema)

    assert (list(sent["properties"]), sent.get("required", [])) == (properties, required)


def test_the_model_is_still_told_the_rule_and_every_form_of_a_shared_property():
    sent = rewritten({"oneOf": [shape(by={"const": "id"}), shape(by={"const": "name"})]})

    assert sent["properties"]["by"] == {"anyOf": [{"const": "id"}, {"const": "name"}]}
    assert '"oneOf"' in sent["description"]


def test_a_reference_into_a_part_that_moved_still_holds():
    sent = rewritten({"anyOf": [shape(**{"a/b": TEXT}), shape(c={"$ref": "#/anyOf/0/properties/a~1b"})]})

    assert [jsonschema.Draft202012Validator(sent).is_valid({"c": value}) for value in ("x", 1)] == [True, False]


def test_names_that_the_api_refuses_stay_apart_and_data_that_looks_like_a_schema_is_left_alone():
    names = ["a[b]", "a{b}", "a_b", "城市", "国家", "", "x" * 65, "$ref", "properties", "anyOf"]
    default = {"properties": {"a b": 1}}

    sent = rewritten(shape(**{name: {"type": "object", "default": default} for name in names}))

    assert list(sent["properties"]) == sent["required"]
    assert len(sent["properties"]) == len(names)
    assert all(field["default"] == default for field in sent["properties"].values())


@pytest.mark.parametrize("strict", [False, True])
def test_a_tool_gets_its_own_names_at_any_depth_and_the_model_sees_the_same_ones_again(local, api, strict):
    class Filter(BaseModel):
        value: str = Field(alias="filter[id]")

    @tool(strict=strict)
    def area(größe: int, filters: list[Filter]) -> str:
        return f"{größe} {filters[0].value}"

    def use(request):
        schema = request.tools[0].schema
        (size, _), (inner,) = schema["properties"], schema["$defs"]["Filter"]["properties"]
        use.arguments = {size: 3, "filters": [{inner: "x"}]}
        return call("area", **use.arguments)

    server = api(ScriptedModel(use).on("3 x", "Done."))
    run = local(Agent("a", tools=[area], model=server.claude())).submit("a", "Go.")

    assert run.result(60) == "Done."
    assert run.history()[1].tool_calls[0].arguments == {"größe": 3, "filters": [{"filter[id]": "x"}]}
    thinking, used = server.requests[1]["messages"][1]["content"]
    assert (thinking["type"], used["input"]) == ("thinking", use.arguments)


@pytest.mark.parametrize(
    ("output", "fits", "does_not"),
    [
        (Refund | Question, {"kind": "question", "about": None}, {"kind": "refund"}),
        (Refund | None, None, {}),
        (Annotated[Refund | Question, Field(discriminator="kind")], {"kind": "refund", "order": "1"}, {"order": "1"}),
        (list[Refund] | datetime.date, [], [{}]),
    ],
)
def test_a_union_as_the_output_is_still_enforced(output, fits, does_not):
    sent = body(output=value_type(output).schema())["output_config"]["format"]["schema"]

    assert [jsonschema.Draft202012Validator(sent).is_valid(value) for value in (fits, does_not)] == [True, False]


@pytest.mark.parametrize(
    ("schema", "enforced"),
    [
        (wide(16, str | None), True),
        (wide(17, str | None), False),
        (wide(24, str, ""), True),
        (wide(25, str, ""), False),
        (Tree.model_json_schema(), False),
    ],
)
def test_an_output_past_the_apis_counts_is_asked_for_in_words(schema, enforced):
    sent = body(output=schema)

    assert ("output_config" in sent, "system" in sent) == (enforced, not enforced)


def test_the_counts_are_summed_and_the_tools_do_not_change_with_the_output():
    tools = [ToolSpec(f"t{n}", "", wide(7, str | None), strict=True) for n in range(3)]

    sent = body(tools, output=wide(3, str | None))

    assert [item.get("strict", False) for item in sent["tools"]] == [True, True, False]
    assert ("output_config" in sent, sent["tools"]) == (False, body(tools)["tools"])


def test_twenty_tools_are_strict_at_most():
    sent = body([ToolSpec(f"t{n}", "", shape(a=TEXT), strict=True) for n in range(22)])

    assert [item.get("strict", False) for item in sent["tools"]] == [True] * 20 + [False] * 2


def test_a_grammar_that_is_too_large_is_refused_once_and_then_asked_for_in_words(local):
    def read(ctx: Context, text: str) -> Refund:
        return ctx.llm.call(text, output=Refund)

    refund = Refund(kind="refund", order="A-17")
    with MessagesServer(ScriptedModel(default=refund), grammar_parameters=1) as server:
        client = local(Agent("a", strategy=read, model=server.claude()))

        assert [client.submit("a", "Go.").result(60) for _ in range(2)] == [dict(refund)] * 2

    assert ["output_config" in request for request in server.requests] == [True, False, False]
    assert '"order"' in server.requests[-1]["system"][0]["text"]


def test_a_repair_shows_the_schema_in_case_the_server_ignored_it(start):
    def read(ctx: Context, text: str) -> Refund:
        return ctx.llm.call(text, output=Refund)

    model = ScriptedModel("Sure!", {"kind": "refund", "order": "1"})

    assert start(read, "Go.", model=model).result(60)["order"] == "1"
    assert '"order"' in model.requests[1].messages[-2].text
