import pytest

from agentq.store import steps
from agentq.store.records import Progress
from agentq.strategies import parallel_map
from tests.support.trees import Grower, Killed, metered

WIDTH = 650


@pytest.fixture
def grower(redis_url):
    made = Grower(redis_url)
    yield made
    assert not made.store.redis.exists(made.store.key("chores"))
    made.client.close()


def begun_by_a_worker_that_died(grower):
    run = grower.start()
    with pytest.raises(Killed), metered(grower.store, killed_after=2):
        grower.spread(run.id, "dispatch", WIDTH)
    assert 0 < len(children(grower, run)) < WIDTH
    return run


def children(grower, run):
    return {id.decode() for id in grower.store.redis.hkeys(grower.store.key("steps", run.id))} - {"0"}


def finish_all(grower, run):
    """Gives the results that the parent then finds."""
    left = [f"0.{slot}" for slot in range(WIDTH)]
    while left:
        before = len(left)
        for id in list(left):
            if claim := steps.look(grower.store, run.id, id, "token", "w"):
                assert claim.input == "input"
                steps.Committer(grower.store, run.id, id, claim.step.token).finish(Progress(), id)
                left.remove(id)
        assert len(left) < before
    return [value for _, value in steps.look(grower.store, run.id, "0", "token", "w").journal.values()]


@pytest.mark.parametrize("kind", ["dispatch", "tool"])
def test_no_script_grows_with_the_width_of_a_fan_out(grower, kind):
    most = []
    for width in (200, 1000):
        run = grower.start()
        with metered(grower.store) as work:
            grower.spread(run.id, kind, width)
        assert len(children(grower, run)) == width
        most.append(max(work.scripts))

    assert most[1] < 1.5 * most[0]


def test_each_of_many_branches_gets_its_own_input(start):
    def shout(text: str) -> str:
        return text.upper()

    texts = [f"{number} ends like the rest: é語" for number in range(210)]

    run = start(parallel_map("each", shout), texts, max_steps=500)

    assert run.result(120) == [text.upper() for text in texts]


def test_a_sweep_starts_the_branches_that_a_dead_worker_left(grower):
    run = begun_by_a_worker_that_died(grower)

    grower.sweep_until_idle()

    assert finish_all(grower, run) == [f"0.{slot}" for slot in range(WIDTH)]


@pytest.mark.parametrize("swept_first", [True, False])
def test_a_retry_has_every_branch_of_a_run_that_failed_between_pages(grower, swept_first):
    run = begun_by_a_worker_that_died(grower)
    grower.fail(run.id, "0.0")
    if swept_first:
        grower.sweep_until_idle()

    run.retry()
    grower.sweep_until_idle()

    assert finish_all(grower, run) == [f"0.{slot}" for slot in range(WIDTH)]


def test_a_run_that_is_cancelled_between_pages_starts_no_more(grower):
    run = begun_by_a_worker_that_died(grower)
    run.cancel()

    grower.sweep_until_idle()

    assert children(grower, run) == set()
    assert not [name for name in grower.store.redis.hkeys(grower.store.key("run", run.id)) if b"unstarted" in name]
