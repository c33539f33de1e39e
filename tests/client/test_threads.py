import pytest

from agentq import Agent, Conflict, NotFound, RunCancelled, Status, tool
from agentq.client import inspection
from agentq.store import runs
from agentq.testing import Fault, ScriptedModel, call, next_pending
from tests.support.runs import echoing, failure_of, has_results, release, waits_for
from tests.support.waiting import PATIENCE, events_of, until


@tool(approval=True)
def refund() -> str:
    return "refunded"


@tool
def stock() -> int:
    return 3


def test_runs_of_one_thread_take_turns_in_order_and_share_a_conversation(local):
    model = ScriptedModel(default=lambda request: f"reply to {len(request.messages)}")
    client = local(Agent("chat", model=model), echoing())
    first = client.submit("echo", "hold", thread="t")
    turns = [client.submit("chat", text, thread="t") for text in ("one", "never", "two")]

    assert waits_for(turns[0], "thread") == "an earlier run of its thread"
    turns.pop(1).cancel()
    release(first)

    assert [turn.result(PATIENCE) for turn in turns] == ["reply to 1", "reply to 3"]
    assert [message.text for message in client.thread("t").history()] == ["one", "reply to 1", "two", "reply to 3"]
    with pytest.raises(NotFound, match="another tenant"):
        client.thread("t", tenant="acme").history()


def test_a_conversation_is_stored_once_however_many_turns_follow(local):
    client, long = local(Agent("chat", model=ScriptedModel(default="Yes."))), "long " * 400
    for text in (long, "two", "three"):
        client.submit("chat", text, thread="t").result(PATIENCE)

    redis = client._core.store.redis
    hashes = redis.scan_iter(f"{client._core.settings.namespace}:*", count=5000, _type="hash")
    assert sum(value.count(long.encode()) for key in hashes for value in redis.hvals(key)) == 1


def test_a_busy_thread_rejects_or_is_interrupted_on_request(local):
    client = local(echoing())
    ahead = [client.submit("echo", "hold", thread="t") for _ in range(2)]

    with pytest.raises(Conflict, match=ahead[0].id):
        client.submit("echo", "x", thread="t", if_busy="reject")
    assert client.submit("echo", "new", thread="t", if_busy="interrupt").result(PATIENCE) == "new"

    for run in ahead:
        with pytest.raises(RunCancelled, match="interrupted"):
            run.result()
    assert client.submit("echo", "free", thread="t", if_busy="reject").result(PATIENCE) == "free"


@pytest.mark.parametrize("ending", ["cancelled", "interrupted", "max_steps", "rejected", "mid-stream"])
def test_however_a_run_ends_the_threads_next_turn_is_a_valid_request(local, api, ending):
    model = ScriptedModel().on_containing("Next.", "Fine.").when(has_results, Fault(400))
    model.on("max_steps", call(stock)).on("rejected", call(stock)).on("mid-stream", Fault(kind="hang", text="Hal"))
    model.when(lambda message: True, [call(stock), call(refund)])
    client = local(Agent("chat", tools=[stock, refund], model=api(model).claude()))
    run = client.submit("chat", ending, thread="t", max_steps=1 if ending == "max_steps" else None)
    if ending in ("max_steps", "rejected"):
        assert ending in failure_of(run).code
    else:
        until(lambda: run.pending() or events_of(run, "text_delta"))
    if ending in ("cancelled", "mid-stream"):
        assert run.cancel() is Status.CANCELLED

    assert client.submit("chat", "Next.", thread="t", if_busy="interrupt").result(PATIENCE) == "Fine."
    assert model.requests[-1].messages[0].text.startswith(ending)


def test_a_failed_turn_can_be_retried_only_until_its_thread_goes_on(local):
    client = local(Agent("chat", model=ScriptedModel(ValueError(), "One.", ValueError(), "Three.")))
    first = client.submit("chat", "1", thread="t")
    failure_of(first)
    first.retry()
    assert first.result(PATIENCE) == "One."

    second = client.submit("chat", "2", thread="t")
    failure_of(second)
    client.submit("chat", "3", thread="t").result(PATIENCE)

    with pytest.raises(Conflict, match="gone on without it"):
        second.retry()
    assert [message.text for message in client.thread("t").history()] == ["1", "One.", "2", "3", "Three."]


def test_a_run_that_starts_while_it_is_being_read_is_not_said_to_wait_for_its_thread(local):
    client = local(Agent("clerk", tools=[refund], model=ScriptedModel(call(refund))), echoing())
    first = client.submit("echo", "hold", thread="t")
    run = client.submit("clerk", "Refund me.", thread="t")
    before_its_start = runs.load(client._core.store, run.id)
    release(first)
    next_pending(run)

    assert [wait.code for wait in inspection.waits(client._core.store, before_its_start)] == ["person"]
