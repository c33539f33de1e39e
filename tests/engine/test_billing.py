"""A call that was cut off or thrown away counts in usage and budgets, and counts once."""

import threading

import pytest

from agentq import Agent, Budget, Context, Hooks, Message, ModelError, Reply, Status, Usage
from agentq.store import runs
from agentq.testing import Fault, ScriptedModel
from tests.support.runs import failure_of
from tests.support.waiting import events_of, until

BEGUN = Usage(input_tokens=1000, cache_read_tokens=400)
HALF = "word" * 50
WHOLE = Reply(message=Message.assistant("Whole."), usage=Usage(input_tokens=1000, output_tokens=7))
PRICES = {"claude-sonnet-5-6": {"input": 1, "output": 10}}


def spent(run):
    info = run.info()
    assert info.budgets[0].spent_tokens == info.usage.input_tokens + info.usage.output_tokens
    return info.usage.input_tokens, info.usage.output_tokens


@pytest.fixture
def submit(local):
    def submit(model, tokens=10**6, settings=None, **options):
        client = local(Agent("a", model=model, **options), prices=PRICES, **settings or {})
        return client.submit("a", "Hello", budget=Budget(tokens=tokens))

    return submit


@pytest.mark.parametrize("kind", ["error_event", "early_end", "disconnect", "hang"])
def test_a_stream_that_breaks_or_times_out_is_paid_for_as_far_as_it_got(submit, api, kind):
    server = api(ScriptedModel(Fault(kind=kind, text=HALF, usage=BEGUN), WHOLE))
    run = submit(server.claude(), settings={"model_timeout_seconds": 3 if kind == "hang" else 60})

    assert run.result(60) == "Whole."
    assert spent(run) == (2000, 57)
    info = run.info()
    assert (info.usage.cache_read_tokens, info.model_calls, info.cost_usd) == (400, 1, pytest.approx(0.00257))


def test_a_request_that_was_turned_away_is_free(submit, api):
    run = submit(api(ScriptedModel(Fault(529, retry_after=0), WHOLE)).claude())

    assert (run.result(60), spent(run)) == ("Whole.", (1000, 7))


def test_broken_streams_use_up_a_budget_and_so_end(submit, api):
    server = api(ScriptedModel(default=Fault(kind="disconnect", usage=BEGUN)))
    run = submit(server.claude(), tokens=1500)

    until(lambda: [event for event in events_of(run, "step_waiting") if event.code == "budget"])

    assert (len(server.requests), spent(run)) == (2, (2000, 0))
    run.cancel()


@pytest.mark.parametrize("streams", [True, False])
def test_a_cancelled_call_is_paid_for_when_the_cancel_returns(submit, api, streams):
    def ask(ctx: Context, text: str) -> str:
        return ctx.llm.call(text, stream=streams).text

    server = api(ScriptedModel(Fault(kind="hang", text=HALF, usage=BEGUN)))
    run = submit(server.claude(), strategy=ask)
    until(lambda: any(step.open_bill for step in runs.steps(run._store, run.id)))

    run.cancel()

    assert spent(run)[0] == 1000
    until(lambda: server.open_streams == 0)
    assert (run.status(), spent(run)[0]) == (Status.CANCELLED, 1000)


def test_a_call_whose_worker_is_killed_is_paid_for_by_the_takeover(fleet, api):
    server = api(ScriptedModel(Fault(kind="hang", text=HALF, usage=BEGUN), WHOLE))
    (worker,) = fleet.start("tests.apps.shop", environment=server.environment)
    run = fleet.client.submit("shop", "Hello", budget=Budget(tokens=10**6))
    until(lambda: "".join(event.text for event in events_of(run, "text_delta")) == HALF)

    worker.kill()
    # The bill is saved about once a second, so it may lack the last pieces of text.
    (saved,) = (step.open_bill.usage for step in runs.steps(run._store, run.id) if step.open_bill)
    fleet.start("tests.apps.shop", environment=server.environment)

    assert saved["input_tokens"] == 1000
    assert 0 < saved["output_tokens"] <= 50
    assert (run.result(90), spent(run)) == ("Whole.", (2000, saved["output_tokens"] + 7))


def test_a_model_of_ones_own_that_fails_after_some_text_is_paid_for_by_estimate(submit):
    class Breaking:
        name = "breaking"

        def complete(self, request, stream):
            stream.text(HALF)
            raise ModelError("It broke.")

    run = submit(Breaking(), system="x" * 4000)
    failure_of(run)

    assert spent(run) == (pytest.approx(1000, abs=30), 50)


@pytest.mark.parametrize("reason", ["max_tokens", "refusal", "something_new"])
def test_a_reply_that_stops_badly_is_paid_for(submit, reason):
    run = submit(ScriptedModel(WHOLE.model_copy(update={"stop_reason": reason})))
    failure_of(run)

    assert (run.status(), spent(run)) == (Status.FAILED, (1000, 7))


def test_a_reply_that_a_hook_raises_on_is_paid_for(submit):
    class Guard(Hooks):
        def after_model(self, ctx, reply):
            raise ValueError("Not that.")

    run = submit(ScriptedModel(WHOLE), hooks=[Guard()])
    failure_of(run)

    assert (run.status(), spent(run)) == (Status.FAILED, (1000, 7))


def test_a_reply_is_paid_for_while_a_slow_hook_still_looks_at_it(submit):
    released = threading.Event()

    class Slow(Hooks):
        def after_model(self, ctx, reply):
            released.wait(60)

    def ask(ctx: Context, text: str) -> str:
        ctx.llm.call(text)
        return ""

    run = submit(ScriptedModel(WHOLE), strategy=ask, hooks=[Slow()])
    until(lambda: run.info().model_calls)
    run.cancel()
    released.set()

    assert spent(run) == (1000, 7)
