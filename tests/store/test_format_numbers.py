"""Runs, threads and catalogue entries each name the oldest code that may touch them."""

from functools import cache

import pytest

from agentq import Conflict
from agentq.store import bundling, catalogue, connection, runs, schema
from agentq.store.records import Progress
from tests.support.trees import Grower, metered

NEWER = schema.FORMAT + 1
REFUSAL = f"stored in format {NEWER}.*Upgrade agentq"


@pytest.fixture
def grower(redis_url):
    made = Grower(redis_url)
    with made.client:
        yield made


def test_an_ordinary_run_its_child_and_its_thread_are_in_the_first_format(grower):
    run = grower.client.submit("a", "go", thread="t")
    family = runs.load_many(grower.store, [run.id, *grower.spread(run.id, "run", 1)])

    assert [member.format for member in family] == [1, 1]
    assert grower.store.redis.hget(grower.store.key("thread", family[0].space), "format") == b"1"


def test_a_thread_in_a_newer_format_is_left_alone(grower):
    client, store = grower.client, grower.store
    (run := client.submit("a", "go", thread="t")).cancel()
    key = store.key("thread", runs.load(store, run.id).space)
    store.redis.hset(key, "format", NEWER)
    before, thread = store.redis.hgetall(key), client.thread("t")

    for action in (lambda: client.submit("a", "more", thread="t"), thread.history, thread.export, thread.delete):
        with pytest.raises(Conflict, match=REFUSAL):
            action()
    assert store.redis.hgetall(key) == before
    assert [found.id for found in client.runs().runs] == [run.id]


def test_an_agent_in_a_newer_format_is_refused_and_hides_no_other(grower):
    grower.store.redis.hset(grower.store.key("catalogue"), "later", f'{{"format": {NEWER}, "shape": "unknown"}}')

    with pytest.raises(Conflict, match=REFUSAL):
        grower.client.submit("later", "go")
    assert [listing.name for listing in catalogue.read_all(grower.store)] == ["a"]


def test_a_format_passes_from_an_agent_to_its_runs_their_children_and_their_thread(grower, monkeypatch):
    """The scripts are made anew, as those of a version that knows the next format."""
    monkeypatch.setattr(schema, "FORMAT", NEWER)
    monkeypatch.setattr(connection, "program", cache(bundling.program.__wrapped__))
    catalogue.publish(grower.store, [grower.listing.model_copy(update={"name": "later", "format": NEWER})])
    run = grower.client.submit("later", "go", thread="t")

    ids = [run.id, *grower.spread(run.id, "run", 1), grower.client.submit("a", "go", thread="t").id, grower.start().id]

    assert [found.format for found in runs.load_many(grower.store, ids)] == [NEWER, NEWER, NEWER, 1]


def test_a_commit_raises_its_whole_tree_in_pages_and_its_thread_with_the_runs_that_wait_there(grower):
    client, store, other = grower.client, grower.store, grower.start()
    run, following = (client.submit("a", "go", thread="t") for _ in range(2))
    middle = grower.spread(run.id, "run", 3)
    leaves = [leaf for id in middle for leaf in grower.spread(id, "run", 300)]

    with metered(store) as work:
        assert grower.take(leaves[0]).record(Progress(format=schema.FORMAT_2))

    assert len(work.scripts) > 2
    assert {found.format for found in runs.load_many(store, [run.id, *middle, *leaves])} == {2}
    run.cancel()
    later = client.submit("a", "go", thread="t")
    assert [found.format for found in runs.load_many(store, [following.id, later.id, other.id])] == [2, 2, 1]
