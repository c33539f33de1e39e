"""Past each limit on size comes a quick refusal that names it."""

import json

import pytest

from agentq import Agent, Conflict, Context, InvalidInput, Status, StorageKey
from agentq.core import limits
from agentq.local.redis_server import RedisServer
from agentq.store import runs
from agentq.store.records import NewEvent, Progress
from agentq.testing import ScriptedModel, call
from tests.support.runs import echoing, failure_of, release
from tests.support.trees import Grower
from tests.support.waiting import events_of, until

TEXT = StorageKey("text", str)


def sized(ctx: Context, where: str) -> str:
    text = "x" * 200_000
    if where == "storage":
        ctx.storage.set(TEXT, text)
    elif where == "memory":
        ctx.memory.set("text", text)
    elif where == "once":
        ctx.once("large", lambda: text)
    elif where == "history":
        ctx.llm.call(text)
    return text if where == "output" else "done"


@pytest.mark.parametrize("where", ["output", "storage", "memory", "once", "history"])
def test_a_value_past_the_limit_fails_its_run_at_once(start, monkeypatch, where):
    monkeypatch.setattr(limits, "VALUE_BYTES", 100_000)
    run = start(sized, where, model=ScriptedModel(default="hi"))

    failure = failure_of(run)

    assert failure.code == "too_large"
    assert "the limit is 100,000" in failure.message
    assert events_of(run, "step_retried") == []


def test_a_commit_past_the_limit_fails_its_run(start, monkeypatch):
    monkeypatch.setattr(limits, "COMMIT_BYTES", 50_000)

    assert "What one step stores at once" in failure_of(start(sized, "output")).message


def test_a_node_that_catches_the_refusal_keeps_its_history(start, monkeypatch):
    def careful(ctx: Context, text: str) -> str:
        ctx.llm.call(text)
        with pytest.raises(ValueError, match="the limit is"):
            ctx.once("large", lambda: "x" * 200_000)
        return ctx.llm.call("again").text

    monkeypatch.setattr(limits, "VALUE_BYTES", 100_000)
    run = start(careful, "hello", model=ScriptedModel(default="hi"))

    assert run.result(60) == "hi"
    assert [message.text for message in run.history()] == ["hello", "hi", "again", "hi"]


def test_an_output_of_many_megabytes_is_kept(start):
    def large(megabytes: int) -> str:
        return "".join(map(str, range(megabytes * 160_000)))

    assert start(large, 5).result(60) == large(5)


def alter(store, key, field, **changes):
    store.redis.hset(key, field, json.dumps(json.loads(store.redis.hget(key, field)) | changes))


@pytest.mark.parametrize(
    ("key", "field", "changes", "words"),
    [
        ("run", "record", {"bytes": limits.RUN_BYTES + 1}, "limit of 1024 MB"),
        ("run", "record", {"events": limits.RUN_EVENTS + 1}, "limit of 1000000 events"),
        ("steps", "0", {"slots": limits.JOURNAL_SLOTS + 1}, "limit of 100000 context calls"),
    ],
)
def test_a_run_that_has_passed_a_limit_fails_at_its_next_commit(redis_url, key, field, changes, words):
    grower = Grower(redis_url)
    with grower.client as client:
        run = client.submit("a", "go")
        committer = grower.take(run.id)
        assert committer.record(Progress(events=[NewEvent("problem_reported", {"message": "x" * 1000})]))
        record = runs.load(grower.store, run.id)
        assert (record.events, record.bytes // 100) == (1, 10)
        alter(grower.store, grower.store.key(key, run.id), field, **changes)

        assert not committer.record(Progress())
        assert failure_of(run).code == "too_large"
        assert words in failure_of(run).message


def test_a_thread_counts_what_its_runs_store_and_takes_no_more_once_it_is_full(local):
    client = local(echoing())
    store, run = client._core.store, client.submit("echo", "hold", thread="t")
    release(run, "x" * 5000)
    run.result(60)
    thread = store.key("thread", run._record().space)
    assert int(store.redis.hget(thread, "bytes")) > 5000
    store.redis.hincrby(thread, "bytes", limits.THREAD_BYTES)

    with pytest.raises(Conflict, match="more than the limit of 1,024 MB"):
        client.submit("echo", "more", thread="t")
    client.thread("t").delete()
    assert client.submit("echo", "more", thread="t").result(60) == "more"


def test_an_agent_that_calls_itself_without_end_fails_and_can_be_inspected(local):
    base = Agent("boss", model=ScriptedModel(default=call("boss", input="delegate")))
    client = local(base.replace(tools=[base.as_tool()]))
    run = client.submit("boss", "go")

    failure = failure_of(run)

    assert failure.code == "too_many_child_runs"
    assert "nested more than 50 deep" in failure.message
    until(lambda: all(found.status.ended for found in client.runs(limit=100).runs))
    assert json.dumps(run.export()).count('"children"') == limits.TREE_DEPTH + 2
    run.retry()
    assert failure_of(run).code == "too_many_child_runs"
    run.delete()
    assert client.runs().runs == []


def test_a_tree_with_too_many_runs_fails_whole(redis_url):
    grower = Grower(redis_url)
    with grower.client as client:
        run = client.submit("a", "go")
        (child,) = grower.spread(run.id, "run", 1)
        alter(grower.store, grower.store.key("run", run.id), "record", descendants=limits.TREE_RUNS)

        (last,) = grower.spread(child, "run", 1)

        assert "more than 100000 child runs" in failure_of(run).message
        assert client.get(child).status() is client.get(last).status() is Status.CANCELLED


def test_a_request_that_redis_will_never_take_is_not_taken_for_an_outage(tmp_path):
    with RedisServer(tmp_path) as server:
        grower = Grower(server.url)
        with grower.client as client:
            grower.store.redis.config_set("proto-max-bulk-len", "1mb")
            committer = grower.take(client.submit("a", "go").id)

            with pytest.raises(limits.PastLimit, match="Raise its proto-max-bulk-len"):
                committer.record(Progress(events=[NewEvent("problem_reported", {"message": "x" * 400})] * 5000))
            assert committer.succeed(Progress(), "x" * 3_000_000)


def test_a_name_past_the_limit_is_refused_before_a_script_gets_it(start):
    def remember(ctx: Context, length: int) -> None:
        ctx.memory.set("k" * length, 1)

    run = start(remember, limits.LOOKUP_LENGTH + 1)

    failure = failure_of(run)
    assert (failure.code, "the limit is 65,536" in failure.message) == ("too_large", True)
    with pytest.raises(InvalidInput, match="the limit is 65,536"):
        run.approve("x" * (limits.LOOKUP_LENGTH + 1))
