"""A run's secrets reach its code, and are gone when it ends."""

import logging
from contextlib import suppress

import pytest
from pydantic import SecretStr

from agentq import Agent, Client, ConfigError, Context, InvalidInput, RunFailed, ToolContext
from agentq.settings import Settings
from agentq.testing import ScriptedModel, call
from tests.server.serving import serving, settings_of
from tests.support.runs import failure_of, keys_of, last_results, release
from tests.support.waiting import PATIENCE, events_of, until


def reverse(ctx: Context, wish: str) -> str:
    if wish == "ask":
        ctx.ask("Go on?")
    if ctx.secrets["key"] == "expired-key":
        raise PermissionError("The key has expired.")
    return ctx.secrets["key"][::-1]


def agent():
    return Agent("reverse", strategy=reverse, model=ScriptedModel())


def stored(client, run):
    store = client._core.store
    return store.command("HGET", store.key("run", run.id), "secrets")


def test_invoke_needs_no_key_and_a_tool_gets_the_secrets():
    def log_in(ctx: ToolContext) -> str:
        return f"{ctx.secrets['farm'].upper()} {ctx.secrets} {ctx.secrets.get('other')}"

    model = ScriptedModel(call("log_in"), last_results)

    said = Agent("a", tools=[log_in], model=model).invoke("go", secrets={"farm": SecretStr("open-sesame")})

    assert "OPEN-SESAME <secrets: farm> None" in said


@pytest.mark.parametrize("ending", ["succeeded", "failed", "cancelled", "deadline", "interrupted"])
def test_they_are_gone_as_soon_as_the_run_ends(local, ending):
    client = local(agent())
    key = "expired-key" if ending == "failed" else "valid-key"
    options = {"deadline": 3} if ending == "deadline" else {}
    run = client.submit("reverse", "ask", secrets={"key": key}, thread="t", **options)
    assert stored(client, run) and key.encode() not in stored(client, run)

    if ending == "cancelled":
        run.cancel()
    elif ending == "interrupted":
        client.submit("reverse", "other", thread="t", if_busy="interrupt")
    elif ending != "deadline":
        release(run)
    until(lambda: run.status().ended)

    assert stored(client, run) is None and "with-secrets" not in keys_of(client)


def test_a_retry_and_a_fork_take_them_anew(local):
    run = local(agent()).submit("reverse", "go", secrets={"key": "expired-key"})
    assert "has expired" in failure_of(run).message

    run.retry()
    message = failure_of(run).message
    assert "no secret 'key'" in message and "again when it is retried" in message
    run.retry(secrets={"key": "abcdefg"})
    assert run.result(PATIENCE) == "gfedcba"

    step = events_of(run, "node_started")[0].step
    assert run.fork(step, secrets={"key": "1234567"}).result(PATIENCE) == "7654321"
    assert "no secret 'key'" in failure_of(run.fork(step)).message


def test_each_item_of_a_batch_has_them_and_so_has_its_retry(local):
    batch = local(agent()).submit_many("reverse", ["a", "b"], secrets={"key": "expired-key"})
    assert ["has expired" in item.error.message for item in batch.results(PATIENCE)] == [True, True]

    assert batch.retry(secrets={"key": "abcdefg"}) == 2

    assert [item.output for item in batch.results(PATIENCE)] == ["gfedcba"] * 2


def test_a_child_run_that_goes_on_after_a_retry_has_the_new_ones(local):
    child = agent()
    model = ScriptedModel(call("reverse", input="ask"), last_results)
    run = local(Agent("a", tools=[child.as_tool()], model=model)).submit("a", "go", secrets={"key": "old"}, deadline=3)
    until(run.pending)
    assert failure_of(run).code == "deadline_exceeded"

    run.retry(secrets={"key": "abcdefg"})
    release(run)

    assert "gfedcba" in run.result(PATIENCE)


def test_runs_that_share_a_worker_do_not_share_secrets(local):
    client = local(agent())
    runs = [client.submit("reverse", "go", secrets={"key": f"key-{number:03}"}) for number in range(12)]

    assert [run.result(PATIENCE)[::-1] for run in runs] == [f"key-{number:03}" for number in range(12)]
    assert "no secret" in failure_of(client.submit("reverse", "go")).message


def test_a_secret_that_happens_to_be_a_name_or_a_stored_word_breaks_nothing():
    def postgres_query() -> str:
        return "as postgres"

    words = ("postgres", "assistant", "running", "message", "tool_use", "123456", "storage")
    model = ScriptedModel(call("postgres_query"), last_results)

    said = Agent("a", tools=[postgres_query], model=model).invoke("go", secrets={word: word for word in words})

    assert "as ***" in said


def test_a_handler_of_the_users_own_gets_no_secret(local, caplog):
    def careless(ctx: Context, text: str) -> str:
        with suppress(Exception):
            logging.getLogger("mine").warning("It is %(key)s.", dict(ctx.secrets))
        raise ValueError(ctx.secrets["key"])

    client = local(Agent("a", strategy=careless, model=ScriptedModel()))
    with pytest.raises(RunFailed):
        client.submit("a", "go", secrets={"key": "open-" + "sesame"}).result(PATIENCE)

    assert "It is ***." in caplog.text and "ValueError: ***" in caplog.text and "open-sesame" not in caplog.text


@pytest.mark.parametrize(
    ("secrets", "problem"),
    [
        ("open-sesame", "must map names to text"),
        ({"key": b"open-sesame"}, "of the type bytes"),
        ({"key": None}, "of the type NoneType"),
        ({"key": "open-sesame\ud800"}, "not valid Unicode"),
        ({"open-sesame" * 10: "x"}, "name must be text"),
        ({str(number): "open-sesame" for number in range(33)}, "up to 32 secrets"),
        ({"key": "open-sesame" * 3000}, "the limit is 32,768"),
    ],
)
def test_a_refusal_names_the_cause_and_quotes_no_value(local, secrets, problem):
    client = local(agent())

    with pytest.raises(InvalidInput, match=problem) as caught:
        client.submit("reverse", "go", secrets=secrets)

    assert "open-sesame" not in str(caught.value) and not client.runs().runs


def test_a_client_with_no_key_is_told_so_and_stores_nothing(local):
    keyed = local(agent())
    with Client(**dict(keyed._core.settings) | {"secrets_key": None}) as client:
        with pytest.raises(InvalidInput, match="AGENTQ_SECRETS_KEY"):
            client.submit("reverse", "go", secrets={"key": "open-sesame"})
        assert not client.runs().runs


def test_a_weak_key_is_refused():
    with pytest.raises(ConfigError, match="openssl rand"):
        Settings(secrets_key=f"{'a' * 32} short")


def test_http_takes_them_for_a_run_a_batch_a_retry_and_a_fork(local):
    client, expired, valid = local(agent()), {"secrets": {"key": "expired-key"}}, {"secrets": {"key": "abcdefg"}}
    with serving(settings_of(client)) as http:
        run = client.get(http.post("/v1/runs", json={"agent": "reverse", "input": "go"} | expired).json()["id"])
        made = http.post("/v1/batches", json={"agent": "reverse", "inputs": ["go"]} | expired)
        batch = client.batch(made.json()["id"])
        assert "has expired" in failure_of(run).message and "has expired" in failure_of(batch.run("0")).message

        http.post(f"/v1/runs/{run.id}/retry", json=valid)
        http.post(f"/v1/batches/{batch.id}/retry", json=valid)
        fork = client.get(http.post(f"/v1/runs/{run.id}/fork", json={"step": "1"} | valid).json()["id"])
        refused = http.post("/v1/runs", json={"agent": "reverse", "input": "go", "secrets": {"key": ["abcdefg"]}})

    assert [found.result(PATIENCE) for found in (run, batch.run("0"), fork)] == ["gfedcba"] * 3
    assert (refused.status_code, refused.json()["field"]) == (422, "secrets.key") and "abcdefg" not in refused.text
