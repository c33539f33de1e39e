"""Lists, costs, retries by code and webhooks of batches, and budgets that are spent."""

import pytest

from agentq import Agent, Budget, Context, InvalidInput, RunFailed
from agentq.store import batches, runs, scripts, submitting
from agentq.store.schema import field
from agentq.testing import ScriptedModel
from tests.engine.test_webhooks import receiver  # noqa: F401
from tests.support.runs import echoing, failure_of, keys_of, release, waits_for
from tests.support.waiting import PATIENCE, until

PRICES = {"scripted": {"input": 1000, "output": 2000}}


def twice(ctx: Context, text: str) -> str:
    ctx.llm.call(text)
    return ctx.llm.call("Again.").text


def writer(**options):
    return Agent("writer", strategy=twice, model=ScriptedModel(default="Words."), **options)


def flaky(ctx: Context, text: str) -> str:
    if text != "fine" and ctx.attempt == 1:
        raise RunFailed("It failed.", text)
    return text


def finished(batch):
    return {item.key: item for item in batch.results(PATIENCE)}


@pytest.fixture
def hook(receiver):  # noqa: F811
    def told(kind, count=1):
        def found():
            return [event["data"] for event in receiver.verified(0) if event["type"] == kind]

        until(lambda: len(found()) >= count, f"{count} of {kind}")
        return found()

    receiver.told = told
    return receiver


def delivered(client, batch):
    store = client._core.store
    until(lambda: all(s.kind != "notice" for run in batches.items(store, batch.id) for s in runs.steps(store, run.id)))


def test_batches_are_listed_newest_first_by_agent_and_tenant_in_pages(local):
    client = local(echoing(), echoing("other"))
    made = [("echo", "acme"), ("other", "acme"), ("echo", None), ("echo", "acme"), ("echo", "globex")]
    ids = [client.submit_many(agent, ["a", "b"], tenant=tenant).id for agent, tenant in made]

    def listed(**filters):
        found, after = [], None
        while True:
            page = client.batches(limit=2, after=after, **filters)
            found, after = found + [ids.index(batch.id) for batch in page.batches], page.next
            if after is None:
                return found

    assert listed() == [4, 3, 2, 1, 0]
    assert (listed(tenant="acme"), listed(agent="other"), listed(agent="echo", tenant="acme")) == (
        [3, 1, 0],
        [1],
        [3, 0],
    )
    assert listed(tenant="nobody") == listed(agent="\ud800") == []
    assert (client.batch(ids[4]).info().tenant, client.batch(ids[4]).info().size) == ("globex", 2)
    for bad in ({"limit": 0}, {"after": "x"}, {"tenant": ""}):
        with pytest.raises(InvalidInput):
            client.batches(**bad)


def test_a_batch_leaves_the_lists_when_it_expires(local):
    client = local(echoing(retention=0.2))
    finished(client.submit_many("echo", ["a"], tenant="acme"))

    until(lambda: not any("batch" in key for key in keys_of(client)))
    assert client.batches().batches == []


def test_a_batchs_cost_is_that_of_its_items_and_their_child_runs_even_without_a_record_of_its_own(local):
    def boss(ctx: Context, text: str) -> str:
        return ctx.run("writer", text)

    client = local(Agent("boss", strategy=boss, model=ScriptedModel()), writer(), prices=PRICES)
    batch = client.submit_many("boss", ["a", "b", "c"], budget=Budget(usd=500), tenant="acme", metadata={"night": "1"})
    finished(batch)

    info = batch.info()
    assert info.cost_usd == pytest.approx(sum(run.cost_usd for run in client.runs(batch=batch.id).runs))
    assert (info.model_calls, info.budget.usd, info.budget.spent_usd) == (6, 500, pytest.approx(info.cost_usd))
    assert info.cost_usd > 0 and info.ended_at >= info.created_at and client.batches().batches == [info]

    store = client._core.store
    store.command(
        "HDEL", store.key("batch", batch.id), field("record"), field("usage", "usd")
    )  # As version 0.1 left it.
    assert batch.info().cost_usd == pytest.approx(info.cost_usd)
    assert batch.info().model_dump(exclude={"cost_usd"}) == info.model_dump(exclude={"cost_usd"})


def test_only_the_items_with_the_given_codes_are_retried_and_each_finish_is_told_once(local, hook):
    client = local(Agent("flaky", strategy=flaky), **hook.settings)
    inputs = {"ok": "fine", "bad": "unreadable"} | {f"slow{number}": "step_timeout" for number in range(8)}
    batch = client.submit_many("flaky", inputs, webhook=hook.url, tenant="acme")
    (first,) = hook.told("batch.finished")
    assert (first["id"], first["tenant"], first["counts"]["failed"], first["cost_usd"]) == (batch.id, "acme", 9, 0)
    assert [(item["batch"], item["key"]) for item in hook.told("run.succeeded")] == [(batch.id, "ok")]
    assert list(batch.errors().items()) == [("step_timeout", 8), ("unreadable", 1)]

    with pytest.raises(InvalidInput, match="not a list of error codes"):
        batch.retry(codes="step_timeout")
    assert (batch.retry(codes=[]), batch.retry(codes=["step_timeout", "other"])) == (0, 8)

    hook.told("batch.finished", 2)
    delivered(client, batch)
    assert [told["counts"]["succeeded"] for told in hook.told("batch.finished")] == [1, 9]
    assert batch.errors() == {"unreadable": 1}


def test_a_batch_whose_first_items_end_before_the_rest_are_stored_has_not_finished(local, hook):
    client = local(echoing(), **hook.settings)

    def cut_short(count):
        raise KeyboardInterrupt

    options = {"webhook": hook.url, "idempotency_key": "k"}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(submitting, "_CHUNK", 2)
        client.submit_many("echo", list("abc"), on_progress=cut_short, **options)
    batch = client.batch(client.batches().batches[0].id)
    assert (len(finished(batch)), batch.info().size, batch.info().ended_at) == (2, 3, None)

    client.submit_many("echo", list("abc"), **options)

    hook.told("batch.finished")
    delivered(client, batch)
    assert [told["counts"]["succeeded"] for told in hook.told("batch.finished")] == [3]


def test_a_sweep_tells_of_the_finish_if_the_client_died_in_a_retry(local, hook):
    client = local(echoing(), **hook.settings)
    batch = client.submit_many("echo", ["hold"], webhook=hook.url)
    scripts.mark_batch_retry(client._core.store, batch_id=batch.id, patience=10**6)
    release(batch.run("0"))
    finished(batch)
    delivered(client, batch)
    assert hook.told("batch.finished", 0) == []

    scripts.mark_batch_retry(client._core.store, batch_id=batch.id, patience=1)

    assert len(hook.told("batch.finished")) == 1


def test_a_run_tells_its_webhook_each_time_that_it_has_spent_its_budget(local, hook):
    client = local(writer(), **hook.settings)
    run = client.submit("writer", "a", budget=Budget(tokens=1), webhook=hook.url)

    assert [(told["id"], told["status"]) for told in hook.told("run.budget_spent")] == [(run.id, "waiting")]
    run.top_up(Budget(tokens=1, when_spent="fail"))
    hook.told("run.budget_spent", 2)
    run.top_up(Budget(tokens=1000))

    assert run.result(PATIENCE) == "Words."
    hook.told("run.succeeded")
    assert len(hook.told("run.budget_spent")) == 2


def test_a_batch_tells_of_its_spent_budget_once_and_one_that_is_only_reserved_tells_nothing(local, hook):
    client = local(writer(), **hook.settings)
    # Each call reserves all of max_tokens, so here too the items wait for each other.
    roomy = client.submit_many("writer", list("abcd"), budget=Budget(tokens=1000), webhook=hook.url)
    tight = client.submit_many("writer", list("abcd"), budget=Budget(tokens=1), webhook=hook.url)
    finished(roomy)
    for key in "0123":
        waits_for(tight.run(key), "budget")
    hook.told("batch.budget_spent")

    tight.top_up(Budget(tokens=1000))

    hook.told("batch.finished", 2)
    assert [told["id"] for told in hook.told("batch.budget_spent")] == [tight.id]
    assert hook.told("run.budget_spent", 0) == []


def test_a_run_whose_budget_says_so_fails_and_goes_on_after_a_top_up_without_paying_again(local):
    run = local(writer(budget=Budget(tokens=1, when_spent="fail"))).submit("writer", "a")

    assert (failure_of(run).code, run.info().budgets[0].when_spent) == ("budget_spent", "fail")
    assert failure_of(run.fork("1")).code == "budget_spent"
    run.top_up(Budget(tokens=1000))
    run.retry()

    assert (run.result(PATIENCE), run.info().model_calls) == ("Words.", 2)


def test_items_that_already_wait_for_a_failing_budget_fail_once_it_is_spent(local):
    batch = local(writer()).submit_many("writer", list("abcdef"), budget=Budget(tokens=1, when_spent="fail"))
    finished(batch)
    assert (batch.errors(), batch.info().model_calls) == ({"budget_spent": 6}, 1)

    batch.top_up(Budget(tokens=1000))
    batch.retry(codes=["budget_spent"])

    until(lambda: batch.counts()["succeeded"] == 6)
    assert batch.info().model_calls == 12


def test_an_unknown_choice_for_a_spent_budget_is_refused():
    with pytest.raises(InvalidInput, match="Use 'wait' or 'fail'"):
        Budget(usd=1, when_spent="stop")
