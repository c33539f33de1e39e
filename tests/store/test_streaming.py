"""Pieces of many replies in one script, on a real Redis. The test plays the workers."""

import uuid
from dataclasses import replace

import pytest

from agentq import Agent, App
from agentq.settings import Settings
from agentq.store import event_log, runs, scripts, steps, streaming, submitting
from agentq.store.records import Child, NewEvent, Progress
from agentq.store.schema import ROOT_STEP, Bill, StepRecord
from agentq.store.store import Store


def text(number, delta):
    return Progress(number, [NewEvent("text_delta", {"text": delta})])


class Reply:
    """A claimed step that has committed its first text."""

    def __init__(self, store, node="ask"):
        self.store, self.run = store, uuid.uuid4().hex
        record = App(Agent("a")).runtime.listing("a").new_run(self.run)
        submitting.submit(store, submitting.Submission(record, "input"))
        steps.look(store, self.run, ROOT_STEP, "root", "w")
        child = Child(StepRecord(id="1", kind="node", name="a.ask", node=node, queue=record.queue, priority=0))
        assert steps.Committer(store, self.run, ROOT_STEP, "root").suspend(Progress(), [child])
        self.token = uuid.uuid4().hex
        self.claim = steps.claim(store, self.run, "1", self.token, "w", {})
        self.committer = steps.Committer(store, self.run, "1", self.token)
        assert self.committer.record(text(1, "first"))

    def piece(self, progress):
        return streaming.Piece(self.run, self.claim.step, self.token, progress)

    def events(self):
        return event_log.read(self.store, self.run, self.claim.run.space, None)

    def texts(self):
        return [event.text for event in self.events() if event.type == "text_delta"]


@pytest.fixture
def store(redis_url):
    store = Store(Settings(redis_url=redis_url, namespace=f"s{uuid.uuid4().hex[:8]}"), lambda wakeups: None)
    yield store
    store.close()


def declined(store, pieces):
    return set(streaming.append(store, pieces).declined)


def test_each_piece_becomes_an_event_like_those_that_a_commit_makes(store):
    one, other = Reply(store), Reply(store, node='"commits":7')

    assert declined(store, [one.piece(text(2, 'é"\x01\n')), other.piece(text(2, "x" * 2000))]) == set()

    assert (one.texts(), other.texts()) == (["first", 'é"\x01\n'], ["first", "x" * 2000])
    first, second = (event.model_dump(exclude={"text", "cursor", "time"}) for event in other.events()[-2:])
    assert first == second


def test_the_worker_is_told_whether_anyone_follows_the_text(store):
    reply = Reply(store)
    assert not streaming.append(store, [reply.piece(text(2, "second"))]).may_be_read

    with store.redis.pubsub() as reader:
        reader.subscribe(store.key("has_events", reply.run))
        assert reader.get_message(timeout=60)
        assert streaming.append(store, [reply.piece(text(3, "third"))]).may_be_read


def test_a_piece_that_is_sent_again_is_stored_once_and_commits_go_on_from_it(store):
    reply = Reply(store)
    streaming.append(store, [reply.piece(text(2, "second"))])

    assert declined(store, [reply.piece(text(2, "second"))]) == {reply.token}
    assert reply.committer.record(text(2, "second"))
    assert reply.committer.record(text(3, "third"))
    assert reply.texts() == ["first", "second", "third"]


def test_a_piece_that_follows_a_lost_one_is_refused(store):
    reply = Reply(store)

    assert declined(store, [reply.piece(text(3, "third"))]) == {reply.token}
    assert not reply.committer.record(text(3, "third"))
    assert reply.texts() == ["first"]


def test_a_stale_attempt_and_a_cancelled_run_are_refused_beside_one_that_is_taken(store):
    stale, cancelled, sound = Reply(store), Reply(store), Reply(store)
    scripts.cancel(store, run_ids=[cancelled.run], reason="No longer needed.")
    pieces = [replace(stale.piece(text(2, "late")), token="0" * 32), cancelled.piece(text(2, "late"))]

    assert declined(store, [*pieces, sound.piece(text(2, "second"))]) == {"0" * 32, cancelled.token}

    assert (stale.texts(), cancelled.texts(), sound.texts()) == (["first"], ["first"], ["first", "second"])


def test_the_open_bill_of_a_piece_is_charged_at_a_cancel(store):
    reply = Reply(store)
    bill = Bill(model="m", usage={"output_tokens": 42}, spent={"tokens": 42})
    assert declined(store, [reply.piece(Progress(2, open_bill=lambda: bill))]) == set()

    scripts.cancel(store, run_ids=[reply.run], reason="No longer needed.")

    assert runs.load(store, reply.run).usage["output_tokens"] == 42
