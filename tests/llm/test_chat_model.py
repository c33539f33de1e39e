"""What `ChatModel` has beyond the claims in test_every_adapter.py."""

import json
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from agentq import (
    Agent,
    ChatModel,
    Claude,
    ConfigError,
    Context,
    Fallback,
    Image,
    Message,
    ModelError,
    ModelRequest,
    Reply,
    ToolResult,
    ToolSpec,
)  # fmt: skip
from agentq.llm.chat import loop
from agentq.llm.clients import ClientCache
from agentq.llm.model import is_too_long
from agentq.llm.omissions import Place
from agentq.testing import Fault, ScriptedModel, call
from tests.llm import files
from tests.support.providers import KEY, PROVIDERS
from tests.support.waiting import PATIENCE, until

UNHEARD = SimpleNamespace(text=lambda delta: None, on_abandon=lambda close: None)
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def model_object(server, key):
    # These take seconds to import, and every process of a test run collects this module.
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return OpenAIChatModel("mine", provider=OpenAIProvider(base_url=server.url, api_key=key))


def complete(model, /, *messages, **fields):
    request = ModelRequest(**{"model": model.name, "messages": messages or [Message.user("Go.")]} | fields)
    return model.complete(request, UNHEARD)


def failure(model, /, *messages, **fields):
    with pytest.raises(ModelError) as raised:
        complete(model, *messages, **fields)
    return raised.value


def test_naming_a_model_imports_no_sdk():
    code = (
        "import sys, agentq; agentq.Agent('a', model=agentq.Fallback(agentq.ChatModel('openai:x'), 'claude'));"
        "print(sorted(sys.modules.keys() & {'pydantic_ai', 'openai', 'anthropic', 'boto3'}))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_ollama_is_sent_the_limit_under_the_name_that_it_reads(serve):
    server, model = serve("ollama", ScriptedModel("Hi."))

    assert complete(model, max_tokens=77).text == "Hi."
    assert (server.requests[0]["model"], server.requests[0]["max_tokens"]) == ("qwen3:8b", 77)


def test_params_and_the_calls_options_reach_the_provider(serve):
    script = ScriptedModel(default="Hi.")
    server, model = serve("openai", script, params={"extra_body": {"user": "ann"}})
    tools = [ToolSpec("find", "Finds.", SCHEMA, strict=True)]

    complete(model, effort="low", tools=tools, parallel_calls=False)
    complete(model, tools=tools, allow_tools=False)

    first, second = script.requests
    assert (first.effort, first.parallel_calls, first.allow_tools, second.allow_tools) == ("low", False, True, False)
    assert (server.requests[0]["user"], server.requests[0]["tools"][0]["strict"]) == ("ann", True)


def test_bedrock_is_offered_no_tool_when_none_may_be_called(serve):
    server, model = serve("bedrock", ScriptedModel("Hi."))
    asked = call("find", n=1).model_copy(update={"id": "1"})
    turn = Message.assistant("", [asked]), Message.tool([ToolResult(call_id="1", name="find", text="Found.")])

    complete(model, Message.user("Go."), *turn, tools=[ToolSpec("find", "Finds.", SCHEMA)], allow_tools=False)

    assert "toolConfig" not in server.requests[0]
    assert "Result of the tool find: Found." in json.dumps(server.requests[0])


@pytest.mark.parametrize("provider", ["openai-chat", "openai", "google", "bedrock"])
def test_a_full_context_an_empty_account_and_a_dead_server_are_told_apart(serve, provider):
    dialect = PROVIDERS[provider][0]
    named = Fault(500, headers={dialect.id_header or "x-request-id": "req-1"}, retry_after=1.5)
    server, model = serve(provider, ScriptedModel(dialect.too_long, dialect.out_of_credit, named), fresh=True)

    assert is_too_long(failure(model))
    assert failure(model).code == "model_spend_limit"
    error = failure(model)
    assert (error.request_id, error.retry_after) == ("req-1", 1.5)
    server.__exit__()
    error = failure(model)
    assert error.transient and "Could not reach the model at 127.0.0.1" in error.message


def test_a_server_without_the_responses_api_is_told_of_the_other_name(serve):
    server, _ = serve("openai-chat", ScriptedModel())

    assert "'openai-chat:NAME'" in failure(ChatModel("openai:mine", base_url=server.url, api_key=KEY)).message


@pytest.mark.parametrize("as_object", [False, True])
def test_a_schema_that_the_provider_refuses_goes_into_the_prompt_from_then_on(serve, as_object, request):
    script = ScriptedModel(Fault(400, message="Unknown parameter: response_format"), default='{"n": 1}')
    server, model = serve("openai-chat", script, fresh=True)
    if as_object:
        given = model_object(server, KEY)
        request.addfinalizer(lambda: loop.submit(given.client.close()).result(PATIENCE))
        model = ChatModel(given)

    assert [complete(model, output_schema=SCHEMA).text for _ in range(2)] == ['{"n": 1}'] * 2
    assert [(bool(sent.output_schema), "integer" in str(sent.system)) for sent in script.requests] == [
        (True, False), (False, True), (False, True),
    ]  # fmt: skip


def test_a_character_that_is_split_between_two_events_arrives_whole(serve):
    _, model = serve("openai-chat", ScriptedModel("a" * 23 + "\ud83d\ude00"))  # An event holds 24.

    assert complete(model).text == "a" * 23 + "😀"


def test_a_server_that_counts_nothing_is_counted_by_estimate(serve):
    _, model = serve("openai-chat", ScriptedModel(Reply(message=Message.assistant("word " * 80))))

    usage = complete(model, Message.user("word " * 400)).usage

    assert (usage.input_tokens, usage.output_tokens) == (pytest.approx(500, abs=20), pytest.approx(100, abs=20))


def test_thinking_goes_back_only_to_its_account_and_under_the_same_prompt(serve):
    server, model = serve("openai", ScriptedModel(default="Hi."))
    history = Message.user("Go."), complete(model).message, Message.user("More.")

    complete(model, *history)
    complete(model, *history, system="Another prompt.")
    complete(replace(model, api_key="another-key"), *history)

    assert ["rs_" in json.dumps(request["input"]) for request in server.requests[1:]] == [True, False, False]


def test_the_key_comes_from_dotenv_and_is_not_repeated_in_an_error(serve, tmp_path, monkeypatch):
    server, model = serve(
        "openai-chat", ScriptedModel(Fault(401, message="sk-in-dotenv is wrong.")), fresh=True, api_key=None
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "")
    (tmp_path / ".env").write_text("OPENAI_API_KEY=sk-in-dotenv\n")

    assert "*** is wrong" in failure(model).message
    assert server.headers[0]["authorization"] == "Bearer sk-in-dotenv"
    assert KEY not in repr(server.chat_model())


def test_a_missing_key_an_unknown_provider_and_a_missing_region_name_their_fix(serve, monkeypatch):
    server, keyless = serve("google", ScriptedModel(), api_key=None)
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    monkeypatch.setenv("AWS_CONFIG_FILE", "absent")

    assert (failure(keyless).code, "GOOGLE_API_KEY" in failure(keyless).message) == ("model_auth", True)
    assert "'opnai'" in failure(ChatModel("opnai:x", base_url=server.url)).message
    assert "AWS_DEFAULT_REGION" in failure(ChatModel("bedrock:x", base_url=server.url)).message
    assert server.requests == []


def test_a_model_object_keeps_its_own_client_which_does_not_retry(serve):
    def with_key(key):
        return ChatModel(model_object(server, key))

    server, _ = serve("openai-chat", ScriptedModel(Fault(429, headers={"connection": "close"})))
    model = with_key(KEY)

    assert (failure(model).transient, len(server.requests)) == (True, 1)
    assert (model.name, model.provider) == ("mine", "openai")
    assert model.account == with_key(KEY).account != with_key("another").account
    assert "cannot switch to 'other'" in failure(model, model="other").message


def test_a_node_switches_to_another_model_of_the_provider(serve, local):
    def switch(ctx: Context, prompt: str) -> str:
        ctx.llm.model = "small"
        return ctx.llm.call(prompt).text

    _, model = serve("openai-chat", ScriptedModel(lambda request: request.model))

    assert local(Agent("a", strategy=switch, model=model)).submit("a", "Go.").result(PATIENCE) == "small"


def test_an_image_that_the_stand_by_refuses_is_still_sent_to_the_first_model(serve, local):
    def draw() -> Image:
        return Image.from_bytes(files.png(), "image/png")

    own, first = serve("claude", ScriptedModel(call("draw"), Fault(529, retry_after=0), "Seen."))
    _, second = serve("openai-chat", ScriptedModel(Fault(400, message="image input is not supported"), call("ping")))
    run = local(Agent("a", model=Fallback(first, second), tools=[draw, ping])).submit("a", "Go.")

    assert run.result(PATIENCE) == "Seen."
    assert "image/png" in json.dumps(own.requests[-1])


@pytest.mark.parametrize("provider", ["ollama", "bedrock"])
def test_a_file_id_that_the_provider_cannot_use_is_named_as_the_part_to_leave_out(serve, provider):
    server, model = serve(provider, ScriptedModel())

    error = failure(model, Message.user(["Look.", Image(file_id="file-1")]))

    assert (list(error.reasons), server.requests) == ([Place(0, 1)], [])


def ping() -> str:
    return "pong"


def test_the_connections_of_accounts_that_were_not_used_lately_are_closed(serve, monkeypatch):
    monkeypatch.setattr("agentq.llm.chat.connections._connections", ClientCache(size=2))
    server, model = serve("openai-chat", ScriptedModel(default="Hi."), fresh=True)

    for number in (0, 1, 0, 2, 3, 4):
        complete(replace(model, api_key=f"key-{number}"))

    until(lambda: len(server.connections) == 2, "three of five connections being closed")
    assert [headers["authorization"][-1] for headers in server.headers] == list("010234")


@pytest.mark.parametrize(
    ("model", "options", "problem"),
    [
        ("gpt-5.4", {}, "needs a provider and a name"),
        (Claude(), {}, "or an instance of a Pydantic AI model"),
        ("openai:x", {"api_key": ""}, "not empty"),
        ("openai:x", {"api_key": "sk-1\n"}, "no space or line break"),
        ("openai:x", {"base_url": "localhost:8080"}, "must begin with http"),
        ("openai:x", {"params": {"max_tokens": 5}}, "give it to the agent"),
    ],
)
def test_an_argument_that_cannot_work_is_refused(model, options, problem):
    with pytest.raises(ConfigError, match=problem):
        ChatModel(model, **options)


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)

    with pytest.raises(ConfigError, match=r"pip install 'agentq-celery\[models\]'"):
        ChatModel("openai:x")
