import pytest

from agentq.store import intersection
from tests.support.trees import Grower

INDEXES = {
    "odd": range(1, 40, 2),
    "fourth": range(4, 40, 4),
    "third": range(3, 40, 3),
    "late": range(30, 40),
    "none": [],
}


@pytest.fixture
def store(redis_url, monkeypatch):
    monkeypatch.setattr(intersection, "PAGE", 5)
    grower = Grower(redis_url)
    for name, numbers in INDEXES.items():
        for number in numbers:
            grower.store.redis.zadd(grower.store.key("index", name), {f"r{number}": number})
    yield grower.store
    grower.client.close()


@pytest.mark.parametrize(
    "choices",
    ["odd", "late", "none", "odd|fourth|none", "odd|fourth third", "odd|fourth late third", "odd fourth late"],
)
def test_it_gives_the_runs_that_are_in_one_index_of_every_choice_oldest_first(store, choices):
    choices = [choice.split("|") for choice in choices.split()]
    numbers = set.intersection(*({number for name in names for number in INDEXES[name]} for names in choices))

    assert intersection.of(store, choices) == [f"r{number}" for number in sorted(numbers)]


def test_a_run_that_moves_within_a_choice_between_two_reads_is_found_once(store, monkeypatch):
    commands, expected = store.commands, intersection.of(store, [["odd", "fourth"]])

    def then_swap(listed):
        odd, fourth, spare = (store.key("index", name) for name in ("odd", "fourth", "spare"))
        replies = commands(listed)
        commands([("RENAME", odd, spare), ("RENAME", fourth, odd), ("RENAME", spare, fourth)])
        return replies

    monkeypatch.setattr(store, "commands", then_swap)

    assert intersection.of(store, [["odd", "fourth"]]) == expected
