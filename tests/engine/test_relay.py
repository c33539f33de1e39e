"""Text reaches readers while the model writes, whole and in order, however it is committed."""

import threading
import time

import pytest

from agentq import Agent, Hooks, Message, Reply
from agentq.store import streaming
from tests.support.waiting import events_of, until

WORDS = ["One ", "two ", "three ", "four."]


class Dictated:
    """A scripted model that writes each word only once the test has read the one before."""

    name = "scripted"

    def __init__(self):
        self.turns = threading.Semaphore(0)

    def complete(self, request, stream):
        for word in WORDS:
            stream.text(word)
            assert self.turns.acquire(timeout=60)
        return Reply(message=Message.assistant("".join(WORDS)))


def read_word_by_word(run, model):
    for count in range(1, len(WORDS) + 1):
        until(lambda count=count: len(events_of(run, "text_delta")) == count)
        model.turns.release()
    assert run.result(60) == "".join(WORDS)
    told = events_of(run, "model_started", "text_delta", "text_discarded", "model_finished")
    assert [getattr(event, "text", event.type) for event in told] == ["model_started", *WORDS, "model_finished"]


def test_all_but_the_first_text_goes_through_the_relay(local, monkeypatch):
    relayed, append = [], streaming.append

    def noting(store, pieces):
        appended = append(store, pieces)
        declined = appended.declined
        relayed.extend(event.data["text"] for piece in pieces if not declined for event in piece.progress.events)
        return appended

    monkeypatch.setattr(streaming, "append", noting)
    model = Dictated()

    read_word_by_word(local(Agent("a", model=model)).submit("a", "Count."), model)

    assert relayed[-3:] == WORDS[1:]


@pytest.mark.parametrize("stored", [False, True])
def test_a_round_trip_that_fails_loses_and_repeats_no_text(local, monkeypatch, stored):
    append = streaming.append

    def failing(store, pieces):
        if stored:
            append(store, pieces)
        raise RuntimeError("Another reply's piece was bad.")

    monkeypatch.setattr(streaming, "append", failing)
    model = Dictated()

    read_word_by_word(local(Agent("a", model=model)).submit("a", "Count."), model)


def test_a_hook_hears_every_piece_and_delays_no_other_run(local):
    heard, release = [], threading.Event()

    class Slow(Hooks):
        def on_event(self, event):
            if event.type == "text_delta":
                heard.append(event.text)
                assert len(heard) == 1 or release.wait(60)

    hooked, plain = Dictated(), Dictated()
    client = local(Agent("hooked", model=hooked, hooks=[Slow()]), Agent("plain", model=plain))
    run = client.submit("hooked", "Count.")
    until(lambda: heard)
    hooked.turns.release()
    until(lambda: len(heard) == 2)

    read_word_by_word(client.submit("plain", "Count."), plain)

    release.set()
    hooked.turns.release(len(WORDS))
    run.result(60)
    assert "".join(heard) == "".join(WORDS)


def test_a_reply_that_streams_for_several_leases_keeps_its_lease(local):
    class Long:
        name = "scripted"

        def complete(self, request, stream):
            for _ in range(150):
                stream.text("word ")
                time.sleep(0.02)
            return Reply(message=Message.assistant("word " * 150))

    run = local(Agent("a", model=Long()), lease_seconds=1).submit("a", "Go on.")

    assert run.result(60) == "".join(event.text for event in events_of(run, "text_delta"))
    assert events_of(run, "step_retried") == []
