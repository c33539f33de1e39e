"""Large work is linear, goes in short scripts, and is finished by a sweep if its caller dies."""

import json
from collections import Counter

import pytest

from agentq import Conflict, NotFound, Status
from agentq.store import histories, runs, steps
from agentq.store.records import HistoryEntry, Progress
from tests.support.leaks import keys_without_expiry
from tests.support.runs import keys_of
from tests.support.trees import Grower, Killed, metered

SHORT_SCRIPT = 8000  # Commands.


@pytest.fixture
def grower(redis_url):
    made = Grower(redis_url)
    yield made
    assert not made.store.redis.exists(made.store.key("chores"))
    made.client.close()


def statuses(grower):
    return Counter(run.status for run in runs.load_many(grower.store, runs.ids(grower.store, ["all"])))


def queued_thread(grower, count):
    name = f"t{count}"
    for number in range(count):
        grower.client.submit("a", f"message {number}", thread=name)
    return name


def failed_tree(grower, count):
    """One branch has failed, and the other waited for many child runs."""
    run = grower.start()
    failing, waiting = grower.spread(run.id, "dispatch", 2)
    children = grower.spread(run.id, "run", count, waiting)
    return run, children, lambda: grower.fail(run.id, failing)


def cancel_tree(grower, count):
    return grower.tree(count).cancel


def cancel_wide(grower, count):
    return grower.wide(count * 3).cancel


def delete_tree(grower, count):
    (run := grower.tree(count)).cancel()
    return run.delete


def fail_tree(grower, count):
    return failed_tree(grower, count)[2]


def retry_tree(grower, count):
    run, _, fail = failed_tree(grower, count)
    fail()
    return run.retry


def interrupt(grower, count):
    name = queued_thread(grower, count)
    return lambda: grower.client.submit("a", "last", thread=name, if_busy="interrupt")


def delete_thread(grower, count):
    interrupt(grower, count)().cancel()
    return grower.client.thread(f"t{count}").delete


@pytest.mark.parametrize(
    "prepare", [cancel_tree, cancel_wide, delete_tree, fail_tree, retry_tree, interrupt, delete_thread]
)
def test_ten_times_the_job_is_ten_times_the_commands_in_scripts_that_stay_short(grower, prepare):
    done = []
    for count in (60, 600):
        act = prepare(grower, count)
        with metered(grower.store) as work:
            act()
        done.append(work)

    assert done[1].commands < 14 * done[0].commands
    assert max(done[1].scripts) < SHORT_SCRIPT
    assert len(done[1].scripts) > 1


def die_during(grower, act, scripts=1):
    with pytest.raises(Killed), metered(grower.store, killed_after=scripts):
        act()


def test_a_sweep_finishes_a_cancel_whose_client_died(grower):
    die_during(grower, grower.tree(450).cancel)
    assert statuses(grower)[Status.QUEUED]

    grower.sweep_until_idle()

    assert statuses(grower) == {Status.CANCELLED: 454}
    assert keys_without_expiry(grower.store) == []


def test_a_sweep_finishes_a_delete_whose_client_died(grower):
    run, _, fail = failed_tree(grower, 400)
    fail()
    die_during(grower, run.delete)
    with pytest.raises(NotFound):
        run.retry()

    grower.sweep_until_idle()

    assert [key for key in keys_of(grower.client) if key.startswith(("run:", "space:", "index:", "expiring"))] == []


def test_a_tree_that_is_still_being_cancelled_can_be_deleted(grower):
    die_during(grower, (run := grower.tree(450)).cancel)

    run.delete()
    grower.sweep_until_idle()

    assert [key for key in keys_of(grower.client) if key.startswith(("run:", "index:", "lane:"))] == []


def test_a_sweep_finishes_an_interrupt_whose_client_died_and_keeps_every_message_in_order(grower):
    die_during(grower, interrupt(grower, 300))

    grower.sweep_until_idle()

    assert statuses(grower) == {Status.CANCELLED: 300, Status.QUEUED: 1}
    assert [message.text for message in grower.client.thread("t300").history()] == [f"message {n}" for n in range(300)]
    (last,) = grower.client.runs(status="queued").runs
    assert [step.state for step in runs.steps(grower.store, last.id)] == ["queued"]


def test_a_thread_that_is_half_deleted_begins_afresh_with_its_next_run(grower):
    die_during(grower, delete_thread(grower, 300))

    run = grower.client.submit("a", "again", thread="t300")
    grower.sweep_until_idle()

    assert [found.id for found in grower.client.runs(thread="t300").runs] == [run.id]
    assert grower.client.thread("t300").history() == []


def test_a_step_of_a_run_that_has_ended_cannot_commit_though_it_is_not_closed_yet(grower):
    run = grower.start()
    taken = [grower.take(run.id, step) for step in grower.spread(run.id, "dispatch", 700)]
    die_during(grower, run.cancel)
    assert runs.steps(grower.store, run.id)

    assert not any(committer.finish(Progress(), "late") for committer in taken)
    grower.sweep_until_idle()
    assert runs.steps(grower.store, run.id) == []


def test_a_retry_keeps_the_result_of_a_child_that_ended_before_the_closing_reached_it(grower):
    run, children, fail = failed_tree(grower, 400)
    die_during(grower, fail, scripts=2)
    missed = next(child for child in runs.load_many(grower.store, children) if not child.status.ended)
    assert grower.take(missed.id).succeed(Progress(), "in time")
    grower.sweep_until_idle()

    run.retry()

    assert statuses(grower) == {Status.RUNNING: 1, Status.QUEUED: 399, Status.SUCCEEDED: 1}
    for child in set(children) - {missed.id}:
        grower.take(child).succeed(Progress(), "later")
    journal = steps.look(grower.store, run.id, "0.1", "token", "w").journal
    assert Counter(value["output"] for _, value in journal.values()) == {"in time": 1, "later": 399}


def test_one_approval_costs_the_same_however_many_are_pending(grower):
    done = []
    for count in (10, 500):
        run = grower.start()
        grower.spread(run.id, "ask", count)
        with pytest.raises(Conflict, match="approve or deny"):
            run.answer("q0.3", "yes")
        with metered(grower.store) as work:
            run.approve("q0.3")
        done.append(work.commands)
        assert len(run.pending()) == count - 1

    assert done[1] <= done[0] + 2


def long_journal(grower, slots):
    run = grower.start()
    (step,) = grower.spread(run.id, "node", 1)

    def enter(token):
        claim = steps.claim(grower.store, run.id, step, token, "w", {"a": "1"})
        return claim, steps.Committer(grower.store, run.id, step, token)

    def write(committer, numbers, text):
        committer.record(Progress(entries=[(slot, "once", text) for slot in numbers]))
        steps.hand_back(grower.store, run.id, step, committer.token)

    write(enter("first")[1], range(1, slots), "old")
    return run, enter, write


def test_a_worker_reads_only_the_new_part_of_a_long_journal(grower):
    run, enter, write = long_journal(grower, 2500)
    write(enter("second")[1], [0, 2500], "new")

    with metered(grower.store) as work:
        claim, _ = enter("third")

    assert claim.journal == {slot: ("once", "new" if slot in (0, 2500) else "old") for slot in range(2501)}
    assert work.commands < 100
    run.cancel()
    assert [name for name in grower.store.redis.hkeys(grower.store.key("run", run.id)) if b"slot" in name] == []


def test_a_worker_drops_the_journal_that_it_kept_if_a_failover_lost_its_claim(grower):
    run, enter, _ = long_journal(grower, 200)
    redis, key = grower.store.redis, grower.store.key
    before = redis.hgetall(key("steps", run.id))
    enter("lost")
    redis.hset(key("steps", run.id), mapping=before)
    redis.hset(key("run", run.id), "slot:0.0:199", json.dumps(["once", "rewritten"]))

    assert enter("after")[0].journal[199] == ("once", "rewritten")


def test_a_long_history_is_read_and_copied_in_pages(grower):
    run, count = grower.start(), 4500
    said = [f"{number:600}" for number in range(count)]
    entries = [
        HistoryEntry(
            f"e{n}", f"e{n - 1}" if n else None, False, [{"role": "user", "parts": [{"type": "text", "text": text}]}]
        )
        for n, text in enumerate(said)
    ]
    grower.take(run.id).record(Progress(history=entries))

    with metered(grower.store) as work:
        histories.copy(grower.store, run.id, entries[-1].id, "copy")
        copied = histories.view(grower.store, "copy", entries[-1].id)

    assert [message.text for message in copied] == said
    assert max(work.scripts) < SHORT_SCRIPT
    assert grower.store.redis.ttl(grower.store.key("history", "copy")) > 0
