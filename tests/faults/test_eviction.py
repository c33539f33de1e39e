"""Redis evicts whole keys, one at a time. Each loss is an error that names eviction, never a shorter history."""

import pytest

from agentq import Agent, App, Budget, Client, Conflict, NotFound
from agentq.local.redis_server import RedisServer
from agentq.store import catalogue, indexes
from agentq.testing import ScriptedModel
from tests.support.runs import echoing, failure_of, waits_for
from tests.support.waiting import PATIENCE, until

SPACE = indexes.thread_space(None, "t")
CAUSE = "eviction.*maxmemory-policy to noeviction"


def evict(client, *keys):
    store = client._core.store
    assert store.command("DEL", *(store.key(*key) for key in keys)) == len(keys)


@pytest.fixture
def chat(local):
    """A client, and the first run of its thread."""
    client = local(Agent("chat", model=ScriptedModel(default="Yes.")), echoing())
    run = client.submit("chat", "long " * 200, thread="t")
    run.result(PATIENCE)
    return client, run


@pytest.mark.parametrize("gone", [["history"], ["thread"], ["thread", "history", "texts"]])
def test_a_thread_with_a_part_gone_takes_no_run_until_it_is_deleted(chat, gone):
    client, _ = chat
    evict(client, *((name, SPACE) for name in gone))

    with pytest.raises(NotFound, match=f"thread 't'.*{CAUSE}.*Delete the thread"):
        client.submit("chat", "And then?", thread="t")
    with pytest.raises(NotFound, match=CAUSE):
        client.thread("t").history()

    client.thread("t").delete()
    assert client.submit("chat", "Again.", thread="t").result(PATIENCE) == "Yes."


def test_a_run_whose_long_texts_are_gone_fails_before_the_model_sees_less(chat):
    client, first = chat
    evict(client, ("texts", SPACE))

    failure = failure_of(client.submit("chat", "And then?", thread="t"))

    assert (failure.code, "maxmemory-policy" in failure.message) == ("evicted", True)
    with pytest.raises(NotFound, match=CAUSE):
        first.history()


def test_a_thread_that_has_expired_begins_again_even_before_a_sweep_has_unlisted_its_run(redis_url):
    app = App(
        echoing(), redis_url=redis_url, namespace="unswept", thread_retention_seconds=0.05, run_retention_seconds=0.05
    )
    with Client(**dict(app.settings)) as client:
        store = client._core.store
        catalogue.publish(store, app.runtime.listings.values())
        first = client.submit("echo", "one", thread="t")
        first.cancel()
        until(lambda: not store.command("EXISTS", store.key("thread", SPACE), store.key("run", first.id)))

        with pytest.raises(NotFound, match="may have expired"):
            first.status()
        assert client.submit("echo", "two", thread="t").cancel() == "cancelled"


@pytest.mark.parametrize(("gone", "read"), [("run", "status"), ("history", "history"), ("events", "export")])
def test_reading_an_ended_run_with_a_part_gone_names_the_cause(local, gone, read):
    client = local(Agent("chat", model=ScriptedModel("Yes.")))
    run = client.submit("chat", "Well?")
    run.result(PATIENCE)
    evict(client, (gone, run.id))

    with pytest.raises(NotFound, match=CAUSE):
        getattr(run, read)()


def test_a_waiting_run_whose_steps_are_gone_says_so_and_fails_when_it_is_answered(local):
    client = local(echoing())
    run = client.submit("echo", "hold")
    question = until(run.pending)[0]
    evict(client, ("steps", run.id))

    assert "eviction" in waits_for(run, "steps")
    with pytest.raises(Conflict, match="no longer pending"):
        run.answer(question.id, "yes")

    assert failure_of(run).code == "evicted"
    with pytest.raises(NotFound, match="cannot be retried"):
        run.retry()


def test_a_run_whose_budget_is_gone_does_not_spend_without_one(local):
    def patient(ctx, text: str) -> str:
        return ctx.llm.call(ctx.ask("What?")).text

    model = ScriptedModel("Yes.")
    client = local(Agent("a", strategy=patient, model=model))
    run = client.submit("a", "x", budget=Budget(tokens=10**6))
    question = until(run.pending)[0]
    evict(client, ("limit", f"budget:run:{run.id}"))

    run.answer(question.id, "This.")

    assert (failure_of(run).code, model.requests) == ("evicted", [])


def test_a_redis_that_really_evicts_is_named(tmp_path):
    with RedisServer(tmp_path, options=["--maxmemory-policy", "volatile-lru"]) as server, Client(server.url) as client:
        store = client._core.store
        catalogue.publish(store, App(echoing()).runtime.listings.values())
        run = client.submit("echo", "one", thread="t")
        run.cancel()

        store.command("CONFIG", "SET", "maxmemory", 1)
        until(lambda: not store.command("EXISTS", store.key("thread", SPACE), store.key("run", run.id)))
        store.command("CONFIG", "SET", "maxmemory", 0)

        for read in (run.status, client.thread("t").history, lambda: client.submit("echo", "two", thread="t")):
            with pytest.raises(NotFound, match=CAUSE):
                read()
