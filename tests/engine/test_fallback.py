"""Several endpoints for one agent: a `Fallback`, and a model that is chosen for each run."""

import threading
from types import SimpleNamespace

import pytest

from agentq import (
    Agent,
    Budget,
    Claude,
    ConfigError,
    Context,
    Fallback,
    Message,
    ModelError,
    ProviderBlock,
    Reply,
    RunFailed,
    Text,
)  # fmt: skip
from agentq.testing import Fault, ScriptedModel, call
from tests.support.runs import waits_for
from tests.support.waiting import PATIENCE, events_of, until

SECRETS_KEY = "k" * 32


class Provider(ScriptedModel):
    """A scripted model that can be taken down."""

    def __init__(self, name, *answers, fault=None):
        super().__init__(*answers, default=f"{name} answers.", name=name)
        self.provider, self.fault, self.tries = name, fault, 0

    def complete(self, request, stream):
        self.tries += 1
        if self.fault:
            raise ModelError(**{"message": f"{self.name} is overloaded.", "transient": True} | self.fault)
        return super().complete(request, stream)


DOWN = {"code": "model_error"}


def look() -> str:
    return "Seen."


def answered_by(run):
    return [event.model for event in events_of(run, "model_finished")]


def ask(client, agent="a", **options):
    return client.submit(agent, "Go.", **options).result(PATIENCE)


def test_a_run_moves_on_midway_without_the_first_providers_blocks_and_they_return_to_it(local):
    parts = [ProviderBlock(block={"type": "thinking"}), Text(text="So.", citations=[{"n": 1}]), call("look")]
    thought = Reply(message=Message(role="assistant", parts=parts), stop_reason="tool_use")
    first = Provider("first", thought, ModelError("Overloaded.", transient=True))
    second = Provider("second", call("look"))
    run = local(Agent("a", model=Fallback(first, second, cooldown=0), tools=[look])).submit("a", "Go.")

    assert run.result(PATIENCE) == "first answers."

    assert answered_by(run) == ["first", "second", "first"]
    assert [message.model for message in run.history() if message.role == "assistant"] == answered_by(run)
    assert second.requests[0].model == "second"
    assert second.requests[0].messages[1].parts[:-1] == [Text(text="So.")]
    assert first.requests[-1].messages[1].parts[:2] == parts[:2]
    assert [event.message for event in events_of(run, "problem_reported")] == [
        "first failed, so the call goes to second. Overloaded."
    ]
    assert not events_of(run, "step_retried")


def test_a_paused_turn_of_one_provider_is_not_left_for_another_to_continue(local):
    paused = Reply(message=Message.assistant("Searching."), stop_reason="pause_turn")
    first, second = Provider("first", paused, ModelError("Overloaded.", transient=True)), Provider("second")

    assert ask(local(Agent("a", model=Fallback(first, second)))).endswith("second answers.")
    assert [message.role for message in second.requests[0].messages] == ["user", "assistant", "user"]


def test_other_agents_pass_over_a_model_that_failed_and_one_without_a_choice_still_tries_it(local):
    first, second = Provider("first", fault=DOWN), Provider("second")
    pair = Fallback(first, second, cooldown=3600)
    client = local(Agent("a", model=pair), Agent("b", model=pair), Agent("lone", model=first))

    assert [ask(client, name) for name in "abab"] == ["second answers."] * 4
    assert first.tries == 1
    first.fault = None
    assert ask(client, "lone") == "first answers."


def test_one_call_at_a_time_tries_a_model_that_was_down_and_all_go_back_once_it_answers(local):
    release = threading.Event()
    first = Provider("first", lambda request: release.wait(PATIENCE) and "Back.", fault=DOWN)
    client = local(Agent("a", model=Fallback(first, Provider("second"), cooldown=0)))
    ask(client)
    first.fault = None
    trial = client.submit("a", "Go.")
    until(lambda: first.requests)

    assert ask(client) == "second answers."
    release.set()
    assert trial.result(PATIENCE) == "Back."
    assert [item.output for item in client.submit_many("a", ["Go."] * 4).results(PATIENCE)] == ["first answers."] * 4


def test_a_cooldown_doubles_with_each_trial_that_fails(local):
    first = Provider("first", fault=DOWN)
    client = local(Agent("a", model=Fallback(first, Provider("second"), cooldown=20)))
    store, cooldowns = client._core.store, []
    for _ in range(3):
        ask(client)
        cooldowns.append(int(store.command("HGET", store.key("down", "first"), "cooldown")))
        store.command("HSET", store.key("down", "first"), "for", 0)

    assert cooldowns == [20_000, 40_000, 60_000]


@pytest.mark.parametrize("fault", [{"retry_after": 3600}, {"transient": False, "code": "model_spend_limit"}])
def test_a_long_retry_after_or_a_spend_limit_holds_up_no_run(local, fault):
    first = Provider("first", fault=fault)
    client = local(Agent("a", model=Fallback(first, Provider("second"))))

    assert ([ask(client), ask(client)], first.tries) == (["second answers."] * 2, 1)


@pytest.mark.parametrize("code", ["model_auth", "model_rejected"])
def test_a_fault_of_the_request_or_the_key_is_not_hidden(local, code):
    second = Provider("second")
    client = local(Agent("a", model=Fallback(Provider("first", fault={"transient": False, "code": code}), second)))

    with pytest.raises(RunFailed) as failed:
        ask(client)

    assert (failed.value.code, second.tries) == (code, 0)


def test_a_model_that_hangs_is_passed_over_after_its_time_out(local):
    release = threading.Event()
    first = Provider("first", lambda request: release.wait(PATIENCE) and "Late.")
    client = local(Agent("a", model=Fallback(first, Provider("second"), cooldown=0)), model_timeout_seconds=0.5)

    assert ask(client) == "second answers."
    release.set()


def test_with_every_model_down_each_retry_tries_all_and_the_failure_names_them(local):
    first, second = Provider("first", fault=DOWN), Provider("second", fault=DOWN)
    client = local(Agent("a", model=Fallback(first, second, cooldown=3600)), model_retries=1)

    with pytest.raises(RunFailed, match=r"first: first is overloaded\. second: second is overloaded\.") as failed:
        ask(client)

    assert (failed.value.code, first.tries, second.tries) == ("model_unavailable", 2, 2)


def test_with_every_model_paused_a_run_waits_for_the_one_that_is_back_first(local):
    first = Provider("first", fault={"retry_after": 3600})
    second = Provider("second", ModelError("Wait.", transient=True, retry_after=1))

    assert ask(local(Agent("a", model=Fallback(first, second)))) == "second answers."
    assert (first.tries, second.tries) == (1, 2)


def test_a_paused_model_does_not_keep_a_run_from_one_that_recovers(local):
    overloaded = ModelError("Overloaded.", transient=True)
    first, second = Provider("first", overloaded, overloaded), Provider("second", fault={"retry_after": 3600})

    assert ask(local(Agent("a", model=Fallback(first, second, cooldown=0.05)), model_retries=1)) == "first answers."
    assert second.tries == 1


@pytest.mark.parametrize("fault", [{"retry_after": 3600}, DOWN])
def test_calls_in_a_models_rate_line_move_on_when_it_fails_and_those_with_no_choice_stay(local, fault):
    release = threading.Event()

    def fail_later(request):
        release.wait(PATIENCE)
        raise ModelError("Overloaded.", transient=True, **fault)

    first = Provider("first", fail_later)
    agents = Agent("a", model=Fallback(first, Provider("second"), cooldown=3600)), Agent("lone", model=first)
    client = local(*agents, rate_limits={"first": {"requests_per_minute": 1}})
    runs = [client.submit("a", "Go.")]
    until(lambda: first.requests)
    lone = client.submit("lone", "Go.")
    runs += [client.submit("a", "Go.") for _ in range(3)]
    for run in (lone, *runs[1:]):
        waits_for(run, "rate limit")

    release.set()

    assert [run.result(30) for run in runs] == ["second answers."] * 4  # Their turns are a minute apart.
    assert (lone.status().ended, first.tries) == (False, 1)


def test_a_key_that_is_the_workers_own_is_the_same_account_whether_or_not_it_is_spelt_out(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url := "http://127.0.0.1:9")

    assert Claude(api_key="dummy").account is Claude(api_key="dummy", base_url=url).account is None
    assert Claude(api_key="another").account == Claude(api_key="another", base_url=url).account is not None


def test_each_call_is_priced_as_the_model_that_answered_and_a_dollar_cap_needs_every_price(local):
    model = Fallback(Provider("first", fault=DOWN), Provider("second"))
    prices = {"first": {"input": 0, "output": 0}, "second": {"input": 1e6, "output": 1e6}}
    run = local(Agent("a", model=model, budget=Budget(usd=10**6)), prices=prices).submit("a", "Go.")
    run.result(PATIENCE)

    usage = run.info().usage
    assert run.info().cost_usd == usage.input_tokens + usage.output_tokens > 0
    with pytest.raises(ConfigError, match="The price of 'second'"):
        local(Agent("a", model=model, budget=Budget(usd=1)), prices={"first": prices["first"]})


@pytest.mark.parametrize(("name", "asked"), [("second", ([], ["second"])), ("small", (["small"], []))])
def test_a_switch_of_model_picks_the_one_of_that_name_or_renames_the_first(local, name, asked):
    def switch(ctx: Context, prompt: str) -> str:
        ctx.llm.model = name
        return ctx.llm.call(prompt).text

    models = Provider("first"), Provider("second")
    ask(local(Agent("a", strategy=switch, model=Fallback(*models))))

    assert tuple([request.model for request in model.requests] for model in models) == asked


def test_one_accounts_429_pauses_its_own_runs_and_no_others(local, api):
    server = api(ScriptedModel(Fault(429, retry_after=3600), default="Yes."))
    url = server.claude().base_url
    agent = Agent("a", model=lambda ctx: Claude(api_key=ctx.secrets["key"], base_url=url))
    client = local(agent, secrets_key=SECRETS_KEY)
    waits_for(client.submit("a", "Go.", secrets={"key": "key-of-acme"}), "429")

    waits_for(client.submit("a", "Go.", secrets={"key": "key-of-acme"}), "the model is backing off")

    assert ask(client, secrets={"key": "key-of-globex"}) == "Yes."
    assert len(server.requests) == 2


def test_agents_with_keys_of_their_own_share_no_pause(local, api):
    server = api(ScriptedModel(Fault(429, retry_after=3600), default="Yes."))
    client = local(*(Agent(name, model=Claude(api_key=name, base_url=server.claude().base_url)) for name in "ab"))
    waits_for(client.submit("a", "Go."), "429")

    assert ask(client, "b") == "Yes."


def test_a_key_that_is_no_secret_of_the_run_is_not_stored_even_if_the_provider_quotes_it(local, api):
    key = "sk-from-the-vault-123"
    server = api(ScriptedModel(Fault(429, retry_after=0.01, message=key), Fault(401, message=f"{key} is revoked.")))

    async def choose(ctx):
        return Claude(api_key=key, base_url=server.claude().base_url)

    client = local(Agent("a", model=choose))
    with pytest.raises(RunFailed, match=r"\*\*\* is revoked"):
        ask(client)

    redis = client._core.store.redis
    read = {b"hash": redis.hgetall, b"stream": redis.xrange, b"string": redis.get}
    assert key not in str([(name, read.get(redis.type(name), str)(name)) for name in redis.scan_iter()])


def test_a_model_function_is_called_once_for_a_node_and_a_wrong_result_fails_the_run(local):
    def twice(ctx: Context, prompt: str) -> str:
        return f"{ctx.llm.model}: {ctx.llm.call(prompt).text} {ctx.llm.call(prompt).text}"

    chosen = []
    models = {"acme": Fallback(Provider("first", fault=DOWN), Provider("second"))}
    client = local(Agent("a", strategy=twice, model=lambda ctx: chosen.append(ctx.tenant) or models.get(ctx.tenant)))

    assert (ask(client, tenant="acme"), chosen) == ("first: second answers. second answers.", ["acme"])
    with pytest.raises(RunFailed, match="The model function of the agent 'a' gave a NoneType, which is not a model"):
        ask(client, tenant="other")


def test_a_lone_model_of_ones_own_gets_back_the_message_that_it_gave(local):
    def same(ctx: Context, prompt: str) -> bool:
        return ctx.llm.call(prompt).message == Message.assistant("Yes.")

    assert ask(local(Agent("a", strategy=same, model=ScriptedModel("Yes.")))) is True


@pytest.mark.parametrize(
    ("models", "options", "problem"),
    [
        ((), {}, "needs models"),
        ((["a", "b"],), {}, "given a list, which is not a model"),
        (("a", lambda ctx: "b"), {}, "given a function, which is not a model"),
        ((SimpleNamespace(complete=print),), {}, "an instance with `name` and `complete`"),
        (("a", "b"), {"cooldown": -1}, "cooldown=-1"),
    ],
)
def test_a_fallback_that_cannot_work_is_refused(models, options, problem):
    with pytest.raises(ConfigError, match=problem):
        Fallback(*models, **options)
