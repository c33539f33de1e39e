import random

import pytest
from pydantic import BaseModel

from agentq import Agent, ConfigError, RunFailed
from agentq.strategies import Action, goap
from tests.support.waiting import PATIENCE, nodes_of


class Trip(BaseModel):
    at: str = "home"
    closed: set[str] = set()


def road(taken, start, end, cost, execute=None):
    name = f"{start} to {end}"

    def arrive(trip):
        trip.at = end
        return trip

    def travel(ctx, trip):
        taken.append(name)
        return execute(trip) if execute else arrive(trip)

    def open_here(trip):
        return trip.at == start and name not in trip.closed

    return Action(name, precondition=open_here, effect=arrive, execute=travel, cost=cost)


def to_work(actions, name="a", **options):
    return Agent(name, strategy=goap(actions, state=Trip, goal=lambda trip: trip.at == "work", **options))


def test_it_takes_the_cheapest_route_and_not_the_shortest(local):
    taken = []
    roads = [("home", "work", 10), ("home", "park", 1), ("park", "home", 0), ("park", "work", lambda trip: 2.5)]

    run = local(to_work([road(taken, *item) for item in roads])).submit("a", Trip())

    assert run.result(PATIENCE)["at"] == "work"
    assert taken == ["home to park", "park to work"]
    assert nodes_of(run) == ["plan", "execute", "replan", "execute", "replan"]


def test_it_plans_again_from_the_real_state(local):
    taken = []
    blocked = road(taken, "home", "park", 1, execute=lambda trip: Trip(at="home", closed={"home to park"}))

    run = local(to_work([blocked, road(taken, "park", "work", 1), road(taken, "home", "work", 9)])).submit("a", Trip())

    assert run.result(PATIENCE) == {"at": "work", "closed": ["home to park"]}
    assert taken == ["home to park", "home to work"]


def test_a_goal_that_holds_already_runs_no_action(local):
    run = local(to_work([road([], "work", "home", 0)])).submit("a", Trip(at="work"))

    assert (run.result(PATIENCE)["at"], nodes_of(run)) == ("work", ["plan"])


def test_no_route_is_a_clear_error_before_any_action(local):
    taken = []
    run = local(to_work([road(taken, "home", "park", 1), road(taken, "park", "home", 1)])).submit("a", Trip())

    with pytest.raises(RunFailed, match=r"No route.*at='home'.*can run there: home to park") as failure:
        run.result(PATIENCE)
    assert (failure.value.code, taken) == ("no_route", [])


def counting(**options):
    async def up(ctx, number):
        return number + 1

    actions = [
        Action("down", effect=lambda number: number - 1, execute=lambda ctx, number: number - 1),
        Action("up", effect=lambda number: number + 1, execute=up),
    ]
    return Agent("a", strategy=goap(actions, state=int, goal=lambda number: number == 4, max_states=5, **options))


def test_the_search_is_bounded_and_a_heuristic_takes_it_further(local):
    with pytest.raises(RunFailed, match=r"in 5 states.*Raise max_states"):
        local(counting()).submit("a", 0).result(PATIENCE)

    assert local(counting(heuristic=lambda number: abs(4 - number))).submit("a", 0).result(PATIENCE) == 4


def test_a_heuristic_that_gives_no_number_is_named(local):
    with pytest.raises(RunFailed, match="The heuristic gave None for -1"):
        local(counting(heuristic=lambda number: None)).submit("a", 0).result(PATIENCE)


def test_states_that_differ_only_in_the_order_of_their_keys_are_one(local):
    def setting(key):
        return Action(key, effect=lambda flags: flags | {key: True}, execute=lambda ctx, flags: flags | {key: True})

    strategy = goap(map(setting, "abcd"), state=dict[str, bool], goal=lambda flags: len(flags) == 4, max_states=15)

    assert list(local(Agent("a", strategy=strategy)).submit("a", {}).result(PATIENCE)) == [*"abcd"]


def test_on_random_maps_the_route_costs_what_the_cheapest_does(local):
    places, dice = ["home", *"abcd", "work"], random.Random(3)
    cases = []
    for number in range(12):
        costs = {(a, b): dice.randint(1, 9) ** 2 for a in places for b in places if a != b}
        left = dict.fromkeys(places, 1000) | {"work": 0}
        for _ in places:
            left = {a: min(left[a], *(costs[a, b] + left[b] for b in places if b != a)) for a in places}
        # Never too high, but uneven enough that a state may have to be opened twice.
        guess, taken = {place: dice.choice([0, cost]) for place, cost in left.items()}, []
        actions = [road(taken, *ends, cost) for ends, cost in costs.items()]
        agent = to_work(actions, f"a{number}", heuristic=lambda trip, guess=guess: guess[trip.at])
        cases.append((agent, costs, taken, left["home"]))
    client = local(*(agent for agent, *_ in cases))

    for agent, costs, taken, least in cases:
        client.submit(agent.name, Trip()).result(PATIENCE)
        assert sum(costs[tuple(name.split(" to "))] for name in taken) == least


@pytest.mark.parametrize(
    ("action", "problem"),
    [
        (Action("x", effect=lambda trip: None, execute=lambda ctx, trip: trip), "effect of the action 'x' gave None"),
        (road([], "home", "work", lambda trip: -1), "'home to work' has the cost -1"),
    ],
)
def test_an_action_that_predicts_nonsense_is_named(local, action, problem):
    with pytest.raises(RunFailed, match=problem):
        local(to_work([action])).submit("a", Trip()).result(PATIENCE)


@pytest.mark.parametrize(
    ("mistake", "problem"),
    [
        (lambda: road([], "a", "b", -1), "0 or more"),
        (lambda: road([], "a", "b", float("nan")), "0 or more"),
        (lambda: Action("x", effect=lambda trip: trip, execute=lambda trip: trip), r"function of \(ctx, state\)"),
        (lambda: to_work([road([], "a", "b", 1)] * 2), "2 actions are named 'a to b'"),
        (lambda: to_work(["walk"]), "not an action"),
        (lambda: to_work([], max_states=0), "1 or more"),
        (lambda: to_work([], max_states=None), "1 or more"),
        (lambda: goap([], state=Trip, goal=Trip(at="work")), r"The goal must be a function of \(state\)"),
        (lambda: goap([], state=random.Random, goal=lambda state: True), "cannot be stored as JSON"),
    ],
)
def test_a_wrong_definition_is_refused_with_its_fix(mistake, problem):
    with pytest.raises(ConfigError, match=problem):
        mistake()
