"""What `Claude` takes besides a name: parameters, betas, cache marks and the SDK's other clients."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from anthropic import Anthropic, AnthropicBedrock, AnthropicVertex, AsyncAnthropic

from agentq import Agent, Claude, ConfigError, Context, Message, ModelError, ModelRequest, Reply, RunFailed
from agentq.testing import Fault, ScriptedModel, call
from tests.support.waiting import events_of

MARK = {"type": "ephemeral"}
HELLO = ModelRequest(model="m", messages=[Message.user("Hello")])


def ping() -> str:
    return "pong"


class Unheard:
    def text(self, delta): ...
    def on_abandon(self, close): ...


@pytest.fixture
def clients(monkeypatch):
    """`clients[kind](url)` gives a client with dummy credentials, which has no reason to look for others."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK", raising=False)
    keys = {"aws_access_key": "dummy-id", "aws_secret_key": "dummy-secret", "aws_region": "us-east-1"}
    return {
        "own": lambda url: Anthropic(api_key="dummy-own", base_url=url),
        "bedrock": lambda url: AnthropicBedrock(**keys, base_url=url),
        "vertex": lambda url: AnthropicVertex(
            region="global", project_id="p", access_token="dummy-token", base_url=url
        ),
    }


def test_parameters_and_betas_reach_the_api_beside_the_agents_own_options(local, api):
    server = api(ScriptedModel("Hi."))
    params = {
        "stop_sequences": ["END"],
        "newer_than_the_sdk": {"a": 1},
        "output_config": {"task_budget": 5},
        "workspace_id": "wrkspc_1",
        "extra_headers": {"x-team": "billing"},
    }
    agent = Agent("a", model=replace(server.claude(), params=params, betas=["one", "two"]), effort="low")

    assert local(agent).submit("a", "Hello").result(60) == "Hi."

    (request,), (headers,) = server.requests, server.headers
    assert (request["stop_sequences"], request["newer_than_the_sdk"]) == (["END"], {"a": 1})
    assert request["output_config"] == {"task_budget": 5, "effort": "low"}
    assert not request.keys() & {"workspace_id", "extra_headers"}
    sent = [headers[name] for name in ("anthropic-beta", "anthropic-workspace-id", "x-team")]
    assert sent == ["one,two", "wrkspc_1", "billing"]


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"params": {"max_tokens": 5}}, r"Agent\(max_tokens"),
        ({"params": {"metadata": {"at": object()}}}, "plain JSON"),
        ({"params": ["stop_sequences"]}, "must be a dict"),
        ({"params": {"output_config": {"format": {}}}}, "output= type"),
        ({"betas": "one"}, "list of names"),
        ({"betas": ["one\r\nx-other: 1"]}, "one line"),
        ({"server_tools": {"type": "web_search_20250305"}}, "must be a list"),
        ({"server_tools": [{"name": "web_search"}]}, "needs its type"),
        ({"server_tools": [{"name": "mine", "input_schema": {}}]}, "in tools="),
        ({"client": "bedrock"}, "synchronous clients"),
    ],
)
def test_options_that_could_never_be_sent_are_refused_with_their_fix(options, told):
    with pytest.raises(ConfigError, match=told):
        Claude(**options)


def test_an_async_client_and_a_second_key_are_refused(clients):
    with pytest.raises(ConfigError, match="not this AsyncAnthropic"):
        Claude(client=AsyncAnthropic(api_key="dummy", base_url="http://127.0.0.1:9"))
    with pytest.raises(ConfigError, match="its own key"):
        Claude(client=clients["own"]("http://127.0.0.1:9"), api_key="other")


def test_a_claude_stays_hashable_and_prints_no_token():
    model = Claude(params={"mcp_servers": [{"authorization_token": "dummy-token"}]}, betas=["b"])

    assert {model: 1}[model] == 1
    assert "dummy-token" not in repr(model)


@pytest.mark.parametrize(
    ("options", "mark"),
    [({}, MARK), ({"params": {"cache_control": MARK | {"ttl": "1h"}}}, MARK | {"ttl": "1h"}), ({"cache": False}, None)],
)
def test_the_tools_the_system_prompt_and_the_conversation_each_have_a_cache_mark(local, api, options, mark):
    server = api(ScriptedModel(call("ping"), "Hi."))
    local(Agent("a", model=replace(server.claude(), **options), system="Rules.", tools=[ping])).submit(
        "a", "Hello"
    ).result(60)

    for request in server.requests:
        system = request["system"][0] if mark else {}
        assert [holder.get("cache_control") for holder in (request["tools"][-1], system, request)] == [mark] * 3
    assert server.requests[1]["messages"][1]["content"][0]["type"] == "thinking"


def test_marks_do_not_void_the_thinking_of_a_history_that_was_made_without_them(api):
    server = api(ScriptedModel(default="Hi."))
    first = ModelRequest(model="m", system="Rules.", messages=[Message.user("Hello")])
    reply = replace(server.claude(), cache=False).complete(first, Unheard())

    later = ModelRequest(model="m", system="Rules.", messages=[*first.messages, reply.message, Message.user("More")])
    server.claude().complete(later, Unheard())

    assert server.requests[1]["messages"][1]["content"][0]["type"] == "thinking"


@pytest.mark.parametrize(
    ("kind", "name", "signed"),
    [
        ("own", "claude-sonnet-4-6", "Bearer dummy-own"),
        ("bedrock", "us.anthropic.claude-sonnet-4-6-v1:0", "AWS4-HMAC-SHA256 Credential=dummy-id/"),
        ("vertex", "claude-sonnet-4-6@20260101", "Bearer dummy-token"),
    ],
)
def test_a_users_client_streams_a_tool_loop_and_leaves_the_retries_to_the_engine(
    local, api, clients, kind, name, signed
):
    faults = Fault(529, retry_after=0), Fault(429, "error_event", text="Half")
    server = api(ScriptedModel(*faults, call("ping"), "It said pong."))
    client = clients[kind](server.url)
    agent = Agent("a", model=Claude(name, client=client, betas=["b1"]), system="Rules.", tools=[ping])

    run = local(agent).submit("a", "Hello")

    assert list(run.text(60))[-1] == run.result() == "It said pong."
    assert (len(server.requests), len(events_of(run, "step_retried")), client.max_retries) == (4, 2, 2)
    last, headers = server.requests[-1], server.headers[-1]
    assert last["model"] == name
    assert headers["authorization"].startswith(signed)
    assert (last["anthropic_beta"] if kind == "bedrock" else [headers["anthropic-beta"]]) == ["b1"]
    assert last["messages"][1]["content"][0]["type"] == "thinking"
    assert (last if kind == "own" else last["messages"][-1]["content"][-1])["cache_control"] == MARK


@pytest.mark.parametrize("kind", ["own", "bedrock", "vertex"])
@pytest.mark.parametrize(
    ("fault", "code", "transient"),
    [
        (Fault(403, message="The reason."), "model_auth", False),
        (Fault(400, message="The reason."), "model_rejected", False),
        (Fault(400, "error_event", message="The reason."), "model_rejected", False),
        (Fault(402, message="The reason."), "model_spend_limit", False),
        (
            Fault(400, message="The reason. You have reached your specified API usage limits"),
            "model_spend_limit",
            False,
        ),
        (Fault(503, message="The reason."), "model_error", True),
        (Fault(529, "error_event", message="The reason."), "model_error", True),
        (Fault(kind="early_end"), "model_error", True),
        (Fault(kind="disconnect"), "model_error", True),
    ],
)
def test_every_clients_errors_are_classed_alike_and_carry_the_request_id(api, clients, kind, fault, code, transient):
    server = api(ScriptedModel(fault))

    with pytest.raises(ModelError) as raised:
        Claude(client=clients[kind](server.url)).complete(HELLO, Unheard())

    error = raised.value
    assert (error.code, error.transient) == (code, transient)
    assert error.request_id.startswith("req_")
    assert error.message.count(f"(request-id {error.request_id})") == 1
    assert ("The reason." in error.message) == ("The reason." in fault.message)


def test_credentials_that_cannot_be_had_fail_as_model_auth(api):
    from google.auth.exceptions import RefreshError

    class Expired:
        expired, token = True, None

        def refresh(self, request):
            raise RefreshError("The grant has expired.")

    server = api(ScriptedModel())
    client = AnthropicVertex(region="global", project_id="p", credentials=Expired(), base_url=server.url)

    with pytest.raises(ModelError, match=r"could not sign in.*grant has expired") as raised:
        Claude(client=client).complete(HELLO, Unheard())
    assert (raised.value.code, raised.value.transient, server.requests) == ("model_auth", False, [])


def test_a_clouds_missing_package_is_named_with_its_extra(api, clients, monkeypatch):
    model = Claude(client=clients["bedrock"](api(ScriptedModel()).url))
    monkeypatch.setitem(sys.modules, "botocore.auth", None)

    with pytest.raises(ModelError, match=r"pip install 'agentq-celery\[bedrock\]"):
        model.complete(HELLO, Unheard())


def test_googles_missing_package_is_named_with_its_extra_too(api, monkeypatch):
    expired, url = SimpleNamespace(expired=True), api(ScriptedModel()).url
    model = Claude(client=AnthropicVertex(region="global", project_id="p", credentials=expired, base_url=url))
    monkeypatch.setitem(sys.modules, "google.auth.transport.requests", None)

    with pytest.raises(ModelError, match=r"agentq-celery\[vertex\]"):
        model.complete(HELLO, Unheard())


def test_clients_of_different_accounts_are_told_apart_and_equal_ones_are_not(clients):
    url = "http://127.0.0.1:9"
    accounts = [Claude(client=make(url)).account for make in (*clients.values(), clients["bedrock"])]

    assert len(set(accounts)) == 3
    assert accounts[1] == accounts[3]


def test_a_refusal_gives_its_explanation_and_the_request_id(local, api):
    def ask(ctx: Context, text: str) -> str:
        return ctx.llm.call(text).text

    refusal = Reply(message=Message.assistant("No"), stop_reason="refusal", stop_detail="It could cause harm.")
    run = local(Agent("a", model=api(ScriptedModel(refusal)).claude(), strategy=ask)).submit("a", "Hello")

    with pytest.raises(RunFailed, match=r"It could cause harm\. \(request-id req_"):
        run.result(60)
