"""Runs, threads and catalogue entries each name the oldest code that may touch them."""

import pytest

from agentq import Conflict
from agentq.store import calling, catalogue, runs, schema
from tests.support.trees import Grower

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
    monkeypatch.setattr(calling, "prepare", calling.prepare.__wrapped__)
    catalogue.publish(grower.store, [grower.listing.model_copy(update={"name": "later", "format": NEWER})])
    run = grower.client.submit("later", "go", thread="t")

    ids = [run.id, *grower.spread(run.id, "run", 1), grower.client.submit("a", "go", thread="t").id, grower.start().id]

    assert [found.format for found in runs.load_many(grower.store, ids)] == [NEWER, NEWER, NEWER, 1]
