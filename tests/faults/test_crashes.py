"""Workers that die or freeze."""

import time

import pytest

from agentq import RunFailed, Status
from tests.faults.agents import OPENING, answer, nested_answer
from tests.faults.rig import error_results, last_text, logged
from tests.support.waiting import events_of, until


def test_a_worker_killed_in_a_model_call_a_tool_or_the_dispatcher_is_taken_over(rig):
    for point in ("model r 2", "b", "edge n"):
        rig.trap(point, "hold")
    first = rig.worker()
    in_model, in_tool = rig.submit("r", ["a"]), rig.submit("t", ["b", "c"])
    in_dispatcher = rig.client.submit("nested", "n")
    rig.reached("b")
    until(lambda: events_of(in_model, "text_delta") and events_of(in_tool, "tool_finished"))
    rig.reached("edge n")

    first.kill()
    rig.worker()

    assert in_model.result(60) == last_text(in_model) == answer("a")
    assert in_tool.result(60) == answer("b", "c")
    assert in_dispatcher.result(60) == nested_answer("n")
    assert rig.repeats() == {"model r 2": 2, "b": 2, "edge n": 2}
    assert len(events_of(in_model, "text_discarded")) == 1
    assert len({entry["key"] for entry in rig.ledger.entries("b")}) == 1
    assert in_model.info().model_calls == 2


def test_a_reply_that_was_streamed_whole_but_not_recorded_is_shown_once(rig):
    rig.trap("after the reply", "hold")
    first = rig.worker()
    run = rig.submit("r")
    rig.reached("after the reply")
    until(lambda: events_of(run, "text_delta"))

    first.kill()
    rig.worker()

    assert run.result(60) == last_text(run) == OPENING
    assert len(events_of(run, "model_finished")) == 1


def test_a_message_that_dies_with_a_frozen_worker_is_sent_again(rig):
    frozen = rig.worker()
    queue = f"{rig.namespace}.parallel"
    # A frozen worker takes a message only if it froze during a pop, and that pop has not timed out.
    for number in range(20):
        frozen.freeze()
        run = rig.submit(f"r{number}", [f"a{number}"])
        if rig.store.command("LLEN", f"{queue}\x06\x163") == 0:
            break
        frozen.thaw()
        run.result(60)
    frozen.kill()
    assert run.status() is Status.QUEUED
    assert rig.store.command("LLEN", f"{queue}\x06\x163") == 0

    rig.worker()

    assert run.result(60) == answer(f"a{number}")
    assert rig.repeats() == {}


def test_a_worker_that_thaws_after_a_takeover_commits_and_streams_nothing(rig):
    rig.trap("model r 2", "hold", times=2)
    frozen = rig.worker("-l", "INFO")
    run = rig.submit("r", ["a"])
    until(lambda: events_of(run, "text_delta"))
    frozen.freeze()
    rig.worker()
    rig.reached("model r 2", times=2)

    rig.release("model r 2", 1)
    frozen.thaw()
    logged(frozen, "dropped: cancelled, or taken over")
    rig.reached("passed model r 2")
    assert run.status() is Status.RUNNING
    rig.release("model r 2", 2)

    assert run.result(60) == last_text(run) == answer("a")
    assert "".join(event.text for event in events_of(run, "text_delta")) == OPENING + answer("a")
    assert [event.attempt for event in events_of(run, "model_finished")] == [1, 2]
    assert rig.repeats() == {"model r 2": 2}
    assert frozen.alive


def test_a_crash_between_a_commit_and_its_message_repeats_nothing(rig):
    points = {
        "0 sends 1": "the dispatcher's commit",
        "1 sends 0": "a node's commit",
        "0 sends 2.1": "a fan-out of which nothing is sent",
        "4 sends 0": "the last call of a chord, whose body is not sent",
    }
    for point in points:
        rig.trap(point, "kill")
    rig.worker(faults="restarts")

    run = rig.submit("r", ["a", "b"], ["c", "d"])

    assert run.result(80) == answer("a", "b", "c", "d")
    assert rig.ledger.count("worker ended") == len(points)
    assert rig.counts() == dict.fromkeys(["a", "b", "c", "d", "model r 1", "model r 2", "model r 3"], 1)


def test_after_half_a_fan_out_was_sent_the_next_node_runs_once(rig):
    rig.trap("0 sends 4 at once", "hold")
    sender = rig.worker("-c", "1")
    run = rig.submit("r", ["a", "b", "c", "d"])
    rig.reached("0 sends 4 at once")
    sender.kill()
    assert len(rig.store.command("LPOP", f"{rig.namespace}.parallel", 2)) == 2

    rig.worker()

    assert run.result(60) == answer("a", "b", "c", "d")
    assert rig.counts() == dict.fromkeys(["a", "b", "c", "d", "model r 1", "model r 2"], 1)


def test_a_worker_lost_in_a_subgraph_a_branch_or_a_sub_agent_leaves_storage_and_history_whole(rig):
    held = ["model s 2", "model bR 2", "model child 2", "model f 3"]
    for point in held:
        rig.trap(point, "hold")
    first = rig.worker()
    in_subgraph, in_branch = rig.client.submit("nested", "s"), rig.client.submit("nested", "b")
    in_child, in_function = rig.submit("p", ["helper:child"]), rig.submit("f", ["f1"], ["f2"], agent="function")
    for point in held:
        rig.reached(point)
    until(lambda: len(events_of(in_branch, "model_finished")) == 5, "the other branch's last reply")

    first.kill()
    rig.worker()

    turn = ["user", "assistant", "tool", "assistant"]
    for run, name in ((in_subgraph, "s"), (in_branch, "b")):
        assert run.result(60) == nested_answer(name)
        assert [message.role for message in run.history()] == turn * 2
    assert in_child.result(60) == OPENING + answer("child")
    assert in_function.result(60) == answer("f1", "f2")
    assert [message.role for message in in_function.history()] == [*turn, "tool", "assistant"]
    assert rig.repeats() == dict.fromkeys(held, 2)


def test_an_at_most_once_tool_is_not_started_again_and_the_model_is_told(rig):
    rig.trap("pay", "kill")
    rig.worker(faults="restarts")

    run = rig.submit("r", ["single:pay"])

    assert "whether it took effect is unknown" in run.result(60)
    assert rig.counts() == {"model r 1": 1, "pay": 1, "model r 2": 1}


def test_a_back_off_outlives_every_worker(rig):
    first = rig.worker()
    run = rig.submit("busy")
    (retried,) = until(lambda: events_of(run, "step_retried"))
    first.kill()

    rig.worker()
    back = time.time()

    assert run.result(60) == last_text(run) == OPENING
    assert rig.counts() == {"model busy 1": 2}
    due = retried.time.timestamp() + retried.delay
    assert due <= rig.reached("model busy 1", 2)["at"] < max(due, back) + 10


def test_a_tool_that_always_kills_its_worker_ends_in_an_error_and_its_neighbours_finish(rig):
    rig.configure(lease_seconds=1)
    rig.trap("poison", "kill", times=99)
    neighbours = _long_neighbours(rig)

    run = rig.submit("r", ["poison"])
    _hold_neighbours_until_it_waits(rig, run)

    run.result(120)
    assert ["Its worker died 5 times" in text for text in error_results(run)] == [True]
    assert rig.ledger.count("poison") == 5
    assert [neighbour.result(60) for neighbour in neighbours] == [answer("n0"), answer("n1")]


def test_a_condition_that_always_kills_its_worker_fails_its_run_alone(rig):
    rig.configure(lease_seconds=1)
    rig.trap("edge poison", "kill", times=99)
    neighbours = _long_neighbours(rig)

    run = rig.client.submit("nested", "poison")
    _hold_neighbours_until_it_waits(rig, run)

    with pytest.raises(RunFailed) as failure:
        run.result(120)
    assert failure.value.code == "step_crashed"
    assert [neighbour.result(60) for neighbour in neighbours] == [answer("n0"), answer("n1")]


@pytest.mark.parametrize("hook", ["after_tool", "on_node_error"])
def test_a_hook_that_follows_a_steps_work_and_always_kills_its_worker_fails_its_run(rig, hook):
    rig.configure(lease_seconds=0.5)
    rig.trap(hook, "kill", times=99)
    rig.worker(faults="restarts")

    with pytest.raises(RunFailed, match="a hook keeps hanging or killing") as failure:
        rig.client.submit(hook, "Go.").result(120)

    assert failure.value.code == "step_crashed"
    assert 0 < rig.ledger.count(hook) <= 12


def _long_neighbours(rig):
    rig.worker(faults="restarts")
    for name in ("n0", "n1"):
        rig.trap(name, "hold", times=99)
    neighbours = [rig.submit(name, [name]) for name in ("n0", "n1")]
    for name in ("n0", "n1"):
        rig.reached(name)
    return neighbours


def _hold_neighbours_until_it_waits(rig, poison):
    """So the neighbours would die in every crash, if the poison were not made to wait for them."""

    def waits_or_has_ended():
        return poison.status().ended or any("suspect" in reason for reason in poison.info().waiting_for)

    until(waits_or_has_ended, "the poison waiting", timeout=150)
    for name in ("n0", "n1"):
        for number in range(1, 20):
            rig.release(name, number)
