"""`Claude(batch=True)`, through the real SDK and the strict server. The prices are made up."""

import logging
from dataclasses import replace

import pytest
from anthropic import AnthropicVertex

from agentq import Agent, Budget, Claude, ConfigError, Context, Fallback, Hooks, Image, Message, Reply, Usage
from agentq.core import limits
from agentq.engine.model_calls.courier import Courier
from agentq.operations import doctor
from agentq.store import message_batches
from agentq.testing import Fault, ScriptedModel, call, replay
from tests.support.runs import failure_of, has_results, waits_for
from tests.support.waiting import events_of, until

# A reply of `echo` costs a dollar, and so half a dollar in a batch.
SETTINGS = {"message_batch_seconds": 0.05, "prices": {"claude-sonnet-5-6": {"input": 500, "output": 500}}}
WAIT = "in a Message Batch"


def echo(request):
    usage = Usage(input_tokens=1000, output_tokens=1000)
    return Reply(message=Message.assistant(f"Re: {request.messages[-1].text}"), usage=usage)


def batched(server, **options):
    return replace(server.claude(), batch=True, **options)


@pytest.fixture
def night(local, api):
    """Gives a server whose batches the test ends, and a client of the agent `a`."""

    def start(model=None, *, held=True, settings=None, claude=batched, **options):
        server = api(model or ScriptedModel(default=echo), hold_batches=held)
        return server, local(Agent("a", model=claude(server), **options), **SETTINGS | (settings or {}))

    return start


def nth_batch(server, number=1):
    return until(lambda: server.batches[number - 1 :], f"batch {number}")[0]


def gathered(night, texts, **options):
    """Runs whose calls are all in one batch, which goes on gathering until `hurry`."""
    server, client = night(settings={"message_batch_seconds": 3600}, **options)
    runs = [client.submit("a", text) for text in texts]
    for run in runs:
        waits_for(run, WAIT)
    return server, client, runs


def hurry(client):
    """Makes the agent's batches due at once, and often from then on."""
    from agentq.local import session

    store = client._core.store
    runtime = next(iter(session._hosts.values())).runtimes[store.key.namespace]
    runtime.settings = runtime.settings.model_copy(update={"message_batch_seconds": 0.05})
    key = store.key("message_batches", "a")
    for id in store.command("ZRANGE", key, 0, -1):
        store.command("ZADD", key, 0, id)


def ring_timers(client):
    store = client._core.store
    for address in store.command("ZRANGE", store.key("timers"), 0, -1):
        store.command("ZADD", store.key("timers"), 0, address)


def is_tidy(client):
    store = client._core.store
    patterns = (store.key("message_batch", "*"), store.key("batched_request", "*"), store.key("gathering", "*"))
    return not [key for pattern in patterns for key in store.redis.scan_iter(pattern, 5000)]


def test_the_calls_of_many_runs_share_one_batch_hold_no_worker_and_pay_the_batch_price(night):
    server, client, runs = gathered(night, [f"q{number}" for number in range(12)], system="Rules.")

    hurry(client)
    batch = nth_batch(server)
    assert [(run.status(), run.info().running) for run in runs] == [("waiting", [])] * 12
    batch.end()

    assert [run.result(60) for run in runs] == [f"Re: q{number}" for number in range(12)]
    assert (len(server.batches), len(server.requests)) == (1, 12)
    assert "cache_control" in server.requests[0]["system"][0]
    run = runs[0]
    assert (run.info().cost_usd, run.info().model_calls, list(run.text(60))[-1]) == (0.5, 1, "Re: q0")
    (recorded,) = run.model_calls()
    assert (recorded.request.system, recorded.reply.text, recorded.cost_usd) == ("Rules.", "Re: q0", 0.5)
    assert len(events_of(run, "node_started")) == 1
    until(lambda: is_tidy(client))


def test_a_tool_loop_takes_a_batch_for_each_turn_and_keeps_its_thinking_and_its_names(night):
    def measure(größe: int) -> int:
        return größe * 2

    def calls(request):
        return call("measure", **dict.fromkeys(request.tools[0].schema["properties"], 21))

    model = ScriptedModel(calls).when(has_results, lambda request: request.messages[-1].tool_results[0].text)
    server, client = night(model, held=False, tools=[measure])

    assert client.submit("a", "Go.").result(60) == "42"
    assert len(server.batches) == 2
    assert server.requests[1]["messages"][1]["content"][0]["type"] == "thinking"


def test_only_the_calls_that_errored_or_expired_are_made_again(night):
    server, client, runs = gathered(night, "abc")
    server.inject(Fault(529))
    hurry(client)

    nth_batch(server).end(answered=2)
    server.hold_batches = False
    for run in runs:
        until(lambda run=run: hurry(client) or run.status().ended)

    assert [(run.result(), run.info().cost_usd) for run in runs] == [(f"Re: {text}", 0.5) for text in "abc"]
    assert sum(len(batch.requests) for batch in server.batches) == 5
    reasons = " ".join(event.reason for run in runs for event in events_of(run, "step_retried"))
    assert "overloaded_error" in reasons and "request-id req_" in reasons and "expired" in reasons


def test_a_batch_that_someone_cancels_at_the_provider_loses_no_call(night):
    server, client = night()
    run = client.submit("a", "q")

    batched(server)._sdk_client().messages.batches.cancel(nth_batch(server).id)
    server.hold_batches = False

    assert (run.result(60), run.info().cost_usd, len(server.requests)) == ("Re: q", 0.5, 1)
    assert [made.error and made.error.code for made in run.model_calls()] == ["model_unavailable", None]


@pytest.mark.parametrize(
    ("first", "code"),
    [
        (Fault(400, message="The reason."), "model_rejected"),
        (Fault(402), "model_spend_limit"),
        (Reply(message=Message.assistant("Half"), stop_reason="max_tokens"), "model_truncated"),
    ],
)
def test_a_final_error_fails_its_run_and_a_retry_makes_the_call_again(night, first, code):
    server, client = night(ScriptedModel(first, echo), held=False)
    run = client.submit("a", "q")

    assert failure_of(run).code == code
    run.retry()

    assert (run.result(60), len(server.batches)) == ("Re: q", 2)


def test_a_part_that_the_api_refuses_is_left_out_of_the_next_batch(night):
    def look() -> Image:
        return Image(url="https://images.example/gone.png")

    gone = Fault(400, error_code="media_download_failed", paths=["messages.2.content.0.content.0"])
    server, client = night(ScriptedModel(call("look"), gone, "No image."), held=False, tools=[look])

    assert client.submit("a", "q").result(60) == "No image."
    assert ["gone.png" in str(request["messages"]) for request in server.requests] == [False, True, False]


def test_a_run_that_is_cancelled_before_its_batch_is_sent_pays_nothing(night):
    server, client, (kept, cancelled) = gathered(night, "ab", held=False)

    cancelled.cancel()
    hurry(client)

    assert (kept.result(60), len(server.batches[0].requests), cancelled.info().cost_usd) == ("Re: a", 1, 0)


def test_a_batch_is_cancelled_with_its_last_run_and_what_it_had_answered_is_billed(night):
    server, client, runs = gathered(night, "ab")
    hurry(client)
    batch = nth_batch(server)

    runs[0].cancel()
    server.inject(*[Fault(500)] * 2, batch_call="retrieve")
    until(lambda: not server._faults["retrieve"])
    assert batch.cancelled_at is None
    runs[1].cancel()
    until(lambda: batch.cancelled_at)
    batch.end(answered=1)

    until(lambda: is_tidy(client))
    assert sorted((run.status(), run.info().cost_usd) for run in runs) == [("cancelled", 0), ("cancelled", 0.5)]


@pytest.mark.parametrize("comes_first", [True, False])
def test_a_run_that_fails_while_it_waits_gets_the_same_reply_when_it_is_retried(night, comes_first):
    server, client = night()
    run = client.submit("a", "q", deadline=3600)
    batch = nth_batch(server)
    ring_timers(client)
    assert failure_of(run).code == "deadline_exceeded"

    if comes_first:
        batch.end()
        until(lambda: is_tidy(client))
    run.retry()
    if not comes_first:
        waits_for(run, WAIT)
        batch.end()

    assert (run.result(60), run.info().cost_usd, len(server.batches)) == ("Re: q", 0.5, 1)


def test_calls_in_a_batch_keep_their_reservations_so_a_budget_holds(night):
    server, client = night(max_tokens=1000)

    items = client.submit_many("a", list("abcde"), budget=Budget(usd=0.4))
    until(lambda: sum(len(batch.requests) for batch in server.batches) >= 2)
    runs = until(lambda: (found := client.runs(batch=items.id, status="waiting").runs) and len(found) == 5 and found)
    server.hold_batches = False
    until(lambda: client.runs(batch=items.id, status="succeeded").runs)

    # Each reserves a little over a quarter of a dollar.
    assert sum(len(batch.requests) for batch in server.batches) == 2
    items.top_up(Budget(usd=5))
    assert sorted(client.get(run.id).result(60) for run in runs) == [f"Re: {text}" for text in "abcde"]


@pytest.mark.parametrize(
    ("fault", "at", "batches"),
    [
        (Fault(kind="disconnect"), "create", 1),
        (Fault(500), "create", 1),
        (Fault(429, retry_after=0), "create", 1),
        (Fault(kind="disconnect"), "results", 1),
        (Fault(401), "retrieve", 1),
    ],
)
def test_a_call_on_the_batch_itself_that_fails_costs_no_second_batch(night, fault, at, batches):
    server, client = night(held=False, settings={"lease_seconds": 1})
    server.inject(fault, batch_call=at)
    run = client.submit("a", "q")

    assert (run.result(60), run.info().cost_usd) == ("Re: q", 0.5)
    assert (len(server.batches), len(server.requests), server._faults[at]) == (batches, 1, [])


def test_a_batch_whose_id_was_lost_is_told_from_a_strangers_of_the_same_size(night):
    server, client = night(settings={"lease_seconds": 1})
    params = {"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": "Not ours."}]}
    batched(server)._sdk_client().messages.batches.create(requests=[{"custom_id": "theirs", "params": params}])
    server.inject(Fault(kind="disconnect"), batch_call="create")
    run = client.submit("a", "q")

    def candidates():
        unfinished = message_batches.of_agents(client._core.store, ["a"]).get("a")
        return unfinished and unfinished[0].candidates

    until(lambda: len(candidates() or ()) == 2)
    server.batches[0].end()
    until(lambda: candidates() == [server.batches[1].id])
    server.batches[1].end()

    assert (run.result(60), len(server.batches)) == ("Re: q", 2)


@pytest.mark.parametrize(
    ("fault", "code", "told"),
    [(Fault(401), "model_auth", "request-id"), (Fault(404), "model_rejected", "leave out batch=True")],
)
def test_a_batch_that_the_api_will_not_take_fails_its_runs_with_the_reason(night, fault, code, told):
    server, client = night()
    server.inject(fault, batch_call="create")

    failure = failure_of(client.submit("a", "q"))

    assert (failure.code, told in failure.message) == (code, True)


def test_an_api_that_cannot_be_reached_is_given_up_after_the_retries(night):
    _, client = night(
        claude=lambda server: batched(server, base_url="http://127.0.0.1:1"), settings={"model_retries": 0}
    )

    assert failure_of(client.submit("a", "q")).code == "model_unavailable"


def test_a_batch_that_the_provider_no_longer_knows_is_shown_by_the_doctor_and_then_made_again(night):
    server, client = night()
    run = client.submit("a", "q")
    nth_batch(server)
    server.inject(*[Fault(403, message="The reason.")] * 1000, batch_call="retrieve")

    (finding,) = until(lambda: list(doctor._message_batches(client._core.store)))
    assert "The reason." in finding.detail
    server.batches.clear()
    server._faults.clear()
    server.hold_batches = False

    assert run.result(60) == "Re: q"


def test_runs_with_their_own_keys_have_their_own_batches_and_no_token_is_stored_or_logged(local, api, caplog):
    server = api(ScriptedModel(default=echo), hold_batches=True)

    def choose(ctx):
        logging.getLogger(__name__).warning("Chose %s.", ctx.secrets["key"])
        params = {"mcp_servers": [{"authorization_token": ctx.secrets["key"]}]}
        return Claude(api_key=ctx.secrets["key"], base_url=server.url, batch=True, params=params)

    client = local(Agent("a", model=choose), **SETTINGS | {"message_batch_seconds": 3600})
    runs = {key: client.submit("a", key[-3:], secrets={"key": key}) for key in ("dummy-key-ann", "dummy-key-bob")}
    for run in runs.values():
        waits_for(run, WAIT)
    store = client._core.store
    stored = [store.redis.get(key) for key in store.redis.scan_iter(store.key("batched_request", "*"), 5000)]
    assert len(stored) == 2 and not any(b"mcp_servers" in body for body in stored)

    server.hold_batches = False
    hurry(client)

    assert [run.result(60) for run in runs.values()] == ["Re: ann", "Re: bob"]
    assert {line for line in caplog.messages if line.startswith("Chose")} == {"Chose ***."}
    for request, headers in zip(server.requests, server.headers, strict=True):
        key = f"dummy-key-{request['messages'][0]['content'][0]['text']}"
        assert (headers["authorization"], request["mcp_servers"]) == (f"Bearer {key}", [{"authorization_token": key}])


def test_a_fallback_makes_an_expired_call_directly(night):
    server, client = night(claude=lambda server: Fallback(batched(server), server.claude()))
    run = client.submit("a", "q")

    nth_batch(server).end(answered=0)
    assert (run.result(60), run.info().cost_usd) == ("Re: q", 1)

    server.hold_batches = False
    later = client.submit("a", "r")
    assert (later.result(60), later.info().cost_usd) == ("Re: r", 0.5)


def test_a_fallback_of_batched_models_that_both_fail_gives_up_after_the_retries(night):
    server, client = night(
        ScriptedModel(default=Fault(529)),
        held=False,
        claude=lambda server: Fallback(batched(server), batched(server, name="second")),
        settings={"model_retries": 1},
    )
    run = client.submit("a", "q")

    until(lambda: run.status().ended or len(server.requests) > 4)

    assert [request["model"] for request in server.requests] == [Claude.name, "second"] * 2
    assert failure_of(run).code == "model_unavailable"
    assert [made.error.code for made in run.model_calls()] == ["model_unavailable"] * 4


def test_a_fallback_from_a_model_that_is_down_to_a_batch_is_recorded_and_replayed(night):
    def both(server):
        return Fallback(server.claude(), batched(server))

    server, client = night(ScriptedModel(Fault(529), echo), held=False, claude=both)
    run = client.submit("a", "q")

    assert (run.result(60), run.info().cost_usd, len(server.requests)) == ("Re: q", 0.5, 2)
    assert [bool(made.error) for made in run.model_calls()] == [True, False]
    assert replay(Agent("a", model=both(server)), run.export()) == "Re: q"


@pytest.mark.parametrize("sender_lives", [True, False])
def test_a_batch_whose_key_went_with_its_run_is_left_to_a_worker_that_has_it_or_else_is_estimated(
    local, api, sender_lives, monkeypatch
):
    server, remembered, asked = api(ScriptedModel(default=echo), hold_batches=True), Courier._account, []
    agent = Agent("a", model=lambda ctx: Claude(api_key=ctx.secrets["key"], base_url=server.url, batch=True))
    client = local(agent, **SETTINGS)
    run = client.submit("a", "q" * 4000, secrets={"key": "dummy-key-ann"})
    batch = nth_batch(server)

    def as_other_workers(*given):
        asked.append(True)
        return remembered(*given) if sender_lives and len(asked) > 2 and run.status().ended else None

    monkeypatch.setattr(Courier, "_account", as_other_workers)
    until(lambda: asked)
    run.cancel()
    asked.clear()
    if sender_lives:
        until(lambda: batch.cancelled_at or is_tidy(client))
        batch.end()

    until(lambda: is_tidy(client))
    assert bool(batch.cancelled_at) == sender_lives
    assert run.info().cost_usd == (0.5 if sender_lives else pytest.approx(0.25, rel=0.05))


def test_a_reply_that_a_hook_rejects_is_not_given_to_the_retry(night):
    class Picky(Hooks):
        def after_model(self, ctx, reply):
            if reply.text == "Bad.":
                raise ValueError("Not that.")

    _, client = night(ScriptedModel("Bad.", "Good."), held=False, hooks=[Picky()])
    run = client.submit("a", "q")
    failure_of(run)

    run.retry()

    assert run.result(60) == "Good."


def test_a_node_that_asks_something_else_when_it_is_entered_again_fails_and_does_not_pay_for_ever(night):
    prompts = iter(range(100))

    def unsteady(ctx: Context, text: str) -> str:
        return ctx.llm.call(f"{text} {next(prompts)}").text

    server, client = night(held=False, strategy=unsteady)

    failure = failure_of(client.submit("a", "q"))

    assert (failure.code, "ctx.once" in failure.message, len(server.batches)) == ("replay_mismatch", True, 1)


def test_a_full_batch_takes_no_more_calls(night):
    server, client, (first,) = gathered(night, "a", held=False)
    store = client._core.store
    (id,) = store.command("ZRANGE", store.key("message_batches", "a"), 0, -1)
    store.command("HSET", store.key("message_batch", id.decode()), "calls", limits.MESSAGE_BATCH_CALLS - 1)

    for text in "bc":
        run = client.submit("a", text)
        until(lambda run=run: events_of(run, "step_waiting"))
    until(lambda: hurry(client) or len(server.requests) == 3)

    assert sorted(len(batch.requests) for batch in server.batches) == [1, 2]
    assert first.result(60) == "Re: a"


def test_a_call_whose_batch_redis_has_lost_is_made_again_when_its_timer_rings(night):
    _, client, (run,) = gathered(night, "a", held=False)
    store = client._core.store
    store.redis.delete(*store.redis.scan_iter(store.key("message_batch", "*"), 5000))

    ring_timers(client)

    until(lambda: hurry(client) or run.status().ended)
    assert run.result() == "Re: a"


def test_erasing_a_tenant_takes_its_unsent_requests_out_of_redis_at_once(night):
    server, client = night(held=False, settings={"message_batch_seconds": 3600})
    erased, kept = (client.submit("a", f"From {tenant}.", tenant=tenant) for tenant in ("ann", "bob"))
    waits_for(erased, WAIT), waits_for(kept, WAIT)

    client.erase(tenant="ann")

    store = client._core.store
    (body,) = (store.redis.get(key) for key in store.redis.scan_iter(store.key("batched_request", "*"), 5000))
    assert b"From bob." in body
    hurry(client)
    assert (kept.result(60), len(server.requests)) == ("Re: From bob.", 1)


@pytest.mark.parametrize("was_sent", [True, False])
def test_a_call_outlasts_a_change_to_a_model_that_is_called_directly_and_is_paid_for_once(local, api, was_sent):
    server = api(ScriptedModel(default=echo), hold_batches=True)
    deployed = [batched(server)]
    client = local(Agent("a", model=lambda ctx: deployed[-1]), **SETTINGS | {"message_batch_seconds": 3600})
    run = client.submit("a", "q")
    waits_for(run, WAIT)
    if was_sent:
        hurry(client)
        nth_batch(server)

    deployed.append(server.claude())
    server.hold_batches = False
    hurry(client)

    assert (run.result(60), len(server.requests), run.info().cost_usd) == ("Re: q", 1, 0.5 if was_sent else 1)


def test_a_run_that_went_through_batches_can_be_replayed_with_none(night):
    server, client = night(held=False)
    run = client.submit("a", "q")
    run.result(60)

    assert replay(Agent("a", model=batched(server)), run.export()) == "Re: q"
    assert len(server.batches) == 1


def test_a_cloud_with_no_message_batches_is_refused():
    client = AnthropicVertex(region="global", project_id="p", access_token="dummy", base_url="http://127.0.0.1:9")

    with pytest.raises(ConfigError, match="AnthropicVertex has no Message Batches"):
        Claude(client=client, batch=True)
