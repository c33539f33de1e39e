"""Who goes next, and what waiting costs. The test plays the workers and the broker."""

import json
from collections import Counter

import pytest

from agentq import Status
from agentq.core.signals import Misfit, Park
from agentq.store import controls, figures, fleet, runs, steps, submitting
from agentq.store.records import Progress
from agentq.store.schema import Priority
from tests.store.playing import Stage

HOUR = 3_600_000


@pytest.fixture
def open_stage(redis_url):
    stages = []

    def make(**settings):
        stages.append(Stage(redis_url, **settings))
        return stages[-1]

    yield make
    for stage in stages:
        stage.store.close()


@pytest.fixture
def stage(open_stage):
    return open_stage()


def succeed_all(stage, most=None):
    return [task.succeed() or task.name for task in stage.tasks(most)]


def call(task, cost=100):
    """Asks for the model's rate, and parks the step if it must wait. Gives whether it may call."""
    wait = task.committer.admit(Progress(), "m", {}, {"requests": cost}).wait
    return task.park(wait) if wait else True


def use_up_rate(stage):
    stage.redis.hset(stage.key("rate", "m"), "requests", fleet.now(stage.store) + HOUR)


def call_with_a_fresh_rate(stage, rings):
    """Gives the names of the runs that were let call, in order."""
    names = []
    for _ in range(rings):
        stage.redis.delete(stage.key("rate", "m"))
        stage.ring()
        names += [task.succeed() or task.name for task in stage.tasks() if call(task)]
    return names


@pytest.mark.parametrize("flood", [{"tenant": "large"}, {"batch": "b"}, {"batch": "b", "tenant": "small"}])
def test_a_new_run_goes_before_all_of_a_flood_and_so_does_its_next_step(stage, flood):
    stage.submit("flood", 200, **flood)
    succeed_all(stage, 20)
    stage.submit("chat", tenant="small")

    first = stage.take()
    first.start("node")

    assert (first.name, stage.take().name) == ("chat", "chat")
    assert len(stage.messages) == 8


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"tenant": "a"}, {"tenant": "b"}),
        ({"tenant": "a", "batch": "1"}, {"tenant": "b", "batch": "2"}),
        ({"batch": "1"}, {"batch": "2"}),
    ],
)
def test_two_floods_of_a_class_share_the_workers_evenly(stage, one, other):
    stage.submit("early", 300, **one)
    stage.submit("late", 100, **other)
    succeed_all(stage, 20)

    assert 44 <= Counter(succeed_all(stage, 100))["late"] <= 56


def test_a_tenant_gains_no_workers_by_having_more_batches(stage):
    for number in range(10):
        stage.submit("many", 20, tenant="a", batch=f"a{number}")
    stage.submit("one", 100, tenant="b", batch="b")

    assert 44 <= Counter(succeed_all(stage, 100))["one"] <= 56


def test_a_flood_runs_in_the_order_of_submission_and_finishes_what_it_has_started_first(stage):
    ids, started, most_at_once = stage.submit("flood", 60), [], 0

    for task in stage.tasks():
        if task.claim.step.kind == "node":
            task.finish()
        elif task.claim.run.started:
            task.succeed()
        else:
            started.append(task.claim.run.id)
            task.start("node")
        most_at_once = max(most_at_once, figures.runs_by_status(stage.store)[Status.RUNNING])
        assert figures.runs_by_status(stage.store)[Status.WAITING] == 0

    assert started == ids
    assert most_at_once <= 10
    assert stage.traces() == []


def test_a_batchs_steps_and_those_of_its_child_runs_stay_in_its_class(stage):
    (id,) = stage.submit("item", batch="b")
    stage.take().start("run", run=stage.listing.new_run("child-1", parent=runs.load(stage.store, id)))
    stage.take().start("run", run=stage.listing.new_run("grandchild-1", parent=runs.load(stage.store, "child-1")))
    stage.take().start("tool", "tool")

    assert [(each.run, each.priority, each.body.priority) for each in stage.messages] == [("grandchild-1", 6, 6)] * 2


def test_a_fan_out_is_one_chord_even_in_a_flood_and_the_rest_of_a_very_wide_one_follows(stage):
    stage.submit("flood", 30)
    stage.take().start(*["tool"] * 20)
    assert sum(message.body is not None for message in stage.messages) == 20

    stage.take().start(*["tool"] * 300)
    assert len(stage.messages) == 128

    kinds = Counter()
    for task in stage.tasks():
        kinds[task.claim.step.kind] += 1
        task.finish() if task.claim.step.kind == "tool" else task.succeed()
    assert (kinds, stage.traces()) == ({"tool": 320, "dispatch": 30}, [])


def test_a_window_widens_while_the_broker_is_empty_and_narrows_again(stage):
    stage.submit("flood", 100)
    lane = f"{stage.listing.queue}\x06\x163"
    for _ in range(20):
        stage.redis.delete(lane)  # Idle workers have taken every message.
        stage.take()
    assert len(stage.messages) == 28

    stage.redis.lpush(lane, *["{}"] * 26)
    succeed_all(stage, 30)
    assert len(stage.messages) == 8


def test_places_whose_messages_were_lost_or_whose_runs_were_evicted_stop_no_line(stage):
    ids = stage.submit("flood", 30)
    while stage.messages:
        stage.pop()
    # Those in the window, and their group's leader.
    stage.redis.delete(*(stage.key(name, id) for id in ids[:9] for name in ("run", "steps")))

    stage.ring()

    assert len(succeed_all(stage)) == 21


def test_a_tenants_cap_goes_to_its_interactive_runs_first_and_one_time_in_ten_to_its_batch(open_stage):
    stage = open_stage(tenant_concurrency=1)
    stage.submit("item", 50, tenant="t", batch="b")
    stage.submit("chat", 50, tenant="t")

    assert Counter(succeed_all(stage, 41)[1:]) == {"chat": 36, "item": 4}


def test_tenants_take_turns_at_a_tools_cap(stage):
    for name in ("early", "late"):
        stage.submit(name, tenant=name)
    early, late = stage.take(), stage.take()
    early.start(*["tool"] * 30, caps=lambda slot: {"tool:t": 1})
    late.start(*["tool"] * 5, caps=lambda slot: {"tool:t": 1})

    assert [task.finish() or task.name for task in stage.tasks(9)] == ["early"] + ["early", "late"] * 4


@pytest.mark.parametrize("tenant", ["acme", "globex", "initech"])
def test_a_call_under_two_caps_costs_the_same_however_many_wait(open_stage, tenant):
    def commands_a_call(calls):
        stage = open_stage(tenant_concurrency=4)
        stage.submit("run", tenant=tenant)
        stage.take().start(*["tool"] * calls, caps=lambda slot: {"tool:t": 2} if slot % 2 else {})
        return stage.commands_for(lambda: [task.finish() for task in stage.tasks(calls)]) / calls

    assert commands_a_call(200) < 1.3 * commands_a_call(40)


def test_a_call_that_waits_for_one_cap_keeps_nobody_from_the_other(open_stage):
    stage = open_stage(tenant_concurrency=2)
    stage.submit("busy", tenant="a")
    stage.submit("other", tenant="b")
    busy, other = stage.take(), stage.take()
    busy.start(*["tool"] * 6, caps=lambda slot: {"tool:t": 1} if slot > 1 else {})
    other.start("tool", caps=lambda slot: {"tool:t": 1})

    assert Counter(task.name for task in stage.tasks()) == {"busy": 2, "other": 1}


def test_tenants_share_a_models_rate_evenly_and_a_batch_has_a_tenth(stage):
    use_up_rate(stage)
    stage.submit("item", 30, batch="b")
    stage.submit("early", 100, tenant="a")
    stage.submit("late", 40, tenant="b")
    assert {call(task) for task in stage.tasks()} == {None}

    names = call_with_a_fresh_rate(stage, rings=10)

    shares = Counter(names)
    assert len(names) >= 60
    assert abs(shares["early"] - shares["late"]) <= 2
    assert shares["item"] == len(names) // 10


def test_a_call_passes_another_tenants_line_for_the_rate_but_not_its_own(stage):
    use_up_rate(stage)
    stage.submit("flood", 20, tenant="large")
    assert {call(task) for task in stage.tasks()} == {None}
    stage.redis.delete(stage.key("rate", "m"))
    stage.submit("flood", tenant="large")
    stage.submit("chat", tenant="small")

    assert {task.name: bool(call(task)) for task in stage.tasks()} == {"flood": False, "chat": True}


def test_a_top_up_itself_sends_the_steps_that_wait_for_the_budget(stage):
    run = stage.listing.new_run("spender-1")
    submitting.submit(stage.store, submitting.Submission(run, "input", budget={"tokens": 10}))
    (budget,) = runs.load(stage.store, run.id).budgets
    stage.redis.hset(stage.key("limit", budget), "spent:tokens", 10)
    stage.take().start("node", "node")
    for task in stage.tasks():
        task.park(Park("budget", 0, "its budget", wants={"tokens": 5}))
    assert stage.waits(run.id) == ["budget"]

    controls.top_up(stage.store, [budget], {"tokens": 10})

    assert len(stage.messages) == 2


WAITS = {
    "rate_limit": lambda: Park("rate_limit", 1, "the rate", model="m", cost=100),
    "model_pause": lambda: Park("model_pause", 1, "a pause", model="m"),
    "misfit": lambda: Misfit("no such node."),
    "tool_server": lambda: Park("tool_server", 2, "a server"),
}


@pytest.mark.parametrize("code", WAITS)
def test_however_many_wait_there_is_one_timer_and_at_most_one_try_and_a_cancel_leaves_nothing(stage, code):
    use_up_rate(stage)
    stage.redis.set(stage.key("pause", "m"), HOUR, px=HOUR)
    ids = stage.submit("waiter", 100)
    for task in stage.tasks():
        task.park(WAITS[code]())

    for _ in range(3):
        assert stage.redis.zcard(stage.key("timers")) == 1
        assert stage.commands_for(stage.ring) < 200
        assert len([task.park(WAITS[code]()) for task in stage.tasks()]) == (code in ("misfit", "tool_server"))
    assert {tuple(stage.waits(id)) for id in ids} == {(code,)}
    assert figures.load(stage.store).backlog <= 1  # The timer may be due.

    for id in ids:
        controls.cancel(stage.store, id, "Stop.")
    assert stage.traces() == []


def test_held_runs_all_go_on_within_three_rings_once_one_fits_and_other_causes_are_still_tried(stage):
    stage.submit("renamed", 200)
    stage.submit("typed")
    for task in stage.tasks():
        task.park(Misfit(task.name))

    seen = []
    for _ in range(3):
        stage.ring()
        tried = [
            (task.park(Misfit("typed")) if task.name == "typed" else task.succeed(), task.name)
            for task in stage.tasks()
        ]
        seen.append(Counter(name for _, name in tried))

    assert seen == [{"renamed": count, "typed": 1} for count in (1, 17, 182)]


def test_the_line_goes_on_when_the_run_that_keeps_its_timer_is_cancelled(stage):
    use_up_rate(stage)
    stage.submit("waiter", 3)
    assert {call(task) for task in stage.tasks()} == {None}
    (keeper,) = stage.redis.zrange(stage.key("timers"), 0, -1)

    controls.cancel(stage.store, keeper.decode().split()[0], "Stop.")

    assert stage.redis.zcard(stage.key("timers")) == 1
    assert call_with_a_fresh_rate(stage, rings=1) == ["waiter"] * 2


def test_more_than_one_script_can_move_is_moved_by_the_next_sweep(stage):
    ids = stage.submit("waiter", 300)
    stage.redis.set(stage.key("pause", "m"), HOUR, px=HOUR)
    for task in stage.tasks():
        task.park(WAITS["model_pause"]())
    stage.redis.delete(stage.key("pause", "m"))
    # As wide as a large and idle fleet would make it.
    window = f"window:0:da39a3ee5e6b4b0d:{stage.listing.queue}"
    stage.redis.hset(stage.key("limit", window), "cap:steps", 1000)

    stage.ring()

    assert sorted(message.run for message in stage.messages) == sorted(ids)


def test_the_backlog_counts_all_that_waits_only_for_workers(open_stage):
    stage, capped = open_stage(), open_stage(tenant_concurrency=30)
    stage.submit("flood", 100, tenant="a")
    stage.submit("item", 150, batch="b")
    capped.submit("flood", 100, tenant="a")

    load = figures.load(stage.store)
    assert {lane.priority: lane.depth for lane in load.lanes if lane.depth} == {Priority.NEW: 100, Priority.BATCH: 8}
    assert (load.batch_items, load.backlog) == (142, 250)
    assert 30 <= figures.load(capped.store).backlog <= 31


def test_a_run_says_why_it_waits(open_stage):
    stage = open_stage(tenant_concurrency=12)
    flood, items = stage.submit("flood", 20, tenant="a"), stage.submit("item", 20, batch="b")
    stage.sweep()
    assert [stage.waits(id) for id in (flood[-1], items[-1])] == [["worker"], ["batch_window"]]

    assert len(list(stage.tasks(12))) == 12
    assert stage.waits(flood[-1]) == ["tenant_cap"]

    stage.redis.zadd(stage.key("lane", f"{stage.listing.queue}\x06\x166"), {f"{items[0]} 0": 1})
    assert stage.waits(items[0]) == ["worker"]


def step_clock_back(stage, millis):
    """Redis's clock cannot be set, so every time that the store keeps is moved forward instead."""
    redis, key = stage.redis, stage.key
    for index in (key("timers"), key("leases"), key("lines"), *redis.scan_iter(key("lane", "*"), 5000)):
        for member in redis.zrange(index, 0, -1):
            redis.zincrby(index, millis, member)
    for name in (key("clock"), key("rate", "m")):
        for field in redis.hkeys(name):
            redis.hincrbyfloat(name, field, millis)
    for name in redis.scan_iter(key("steps", "*"), 5000):
        for id, text in redis.hgetall(name).items():
            step = json.loads(text)
            moved = {field: step[field] + millis for field in ("due", "wait_began", "claimed") if field in step}
            redis.hset(name, id, json.dumps(step | moved))
    if (left := redis.pttl(key("pause", "m"))) > 0:
        redis.pexpire(key("pause", "m"), left + millis)


def test_after_the_clock_steps_back_each_wait_has_only_the_time_left_that_it_had(stage):
    stage.submit("run", 260)
    caller, running, pausing = stage.tasks(3)
    assert call(caller)
    running.start("node")
    pausing.park(Park("retry", 600, "a 429", "setbacks", pause_model="m"))
    for task in stage.tasks():
        if task.claim.step.kind == "dispatch":
            task.park(Park("retry", 600, "an error", "failures"))
    stage.submit("unclaimed")
    stage.sweep()

    step_clock_back(stage, 10 * HOUR)
    (later,) = stage.submit("later", tenant="b")
    next(task for task in stage.tasks(2) if task.name == "later").park(Park("retry", 1200, "an error", "failures"))
    stage.sweep()

    now = fleet.now(stage.store)
    left = {
        name.decode(): (due - now) / 60_000
        for name, due in stage.redis.zrange(stage.key("timers"), 0, -1, withscores=True)
    }
    assert 18 < left.pop(f"{later} 0") <= 20
    assert len(left) == 258
    assert 8 < min(left.values()) <= max(left.values()) <= 10
    assert stage.redis.zcount(stage.key("leases"), 0, now + HOUR) == 1
    assert all(
        not stage.redis.zcount(lane, now + 1, "+inf") for lane in stage.redis.scan_iter(stage.key("lane", "*"), 5000)
    )
    assert caller.committer.admit(Progress(2), "m", {}, {"requests": 100}).wait.delay <= 600
    stage.redis.delete(stage.key("pause", "m"))
    assert caller.committer.admit(Progress(2), "m", {}, {"requests": 100}).wait is None


def test_a_step_forward_of_the_clock_makes_no_running_step_overdue(stage):
    stage.submit("run")
    stage.take().start("node")
    task = stage.take()
    run, step, token = task.committer.run, task.committer.step, task.committer.token
    record = json.loads(stage.redis.hget(stage.key("steps", run), step))
    stage.redis.hset(stage.key("steps", run), step, json.dumps(record | {"timeout": 60_000}))

    step_clock_back(stage, -10 * HOUR)

    assert [steps.renew(stage.store, {token: (run, step)}) for _ in range(2)] == [(set(), set())] * 2
