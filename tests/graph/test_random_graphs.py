"""Seeded random graphs, with loops and nested subgraphs, give on the engine what a few lines of Python give."""

import random
from dataclasses import dataclass

from agentq import Agent, Context, Graph, RunFailed, StorageKey
from tests.support.waiting import nodes_of

SEEDS = range(40)
MAX_STEPS = 12
VISITS = StorageKey("visits", int)


@dataclass
class Plan:
    """`nodes` holds a factor or an inner plan for each name. An edge is (target, divisor, what to add on the way)."""

    nodes: dict
    edges: dict


def random_plan(rng, depth=0):
    names = [f"n{number}" for number in range(rng.randint(1, 3))]
    nodes = {
        name: random_plan(rng, depth + 1) if rng.random() < 0.4 - depth / 5 else rng.randint(2, 9) for name in names
    }
    edges = {}
    for source, following in zip(["start", *names], [*names, "finish"], strict=True):
        # A subgraph always runs a node, so no loop can spin without counting steps.
        targets = names if source == "start" else [*names, "finish"]
        extra = [(rng.choice(targets), rng.randint(2, 4), rng.randint(0, 5)) for _ in range(rng.randint(0, 2))]
        edges[source] = [*extra, (following, 2 if rng.random() < 0.04 else 1, 0)]
    return Plan(nodes, edges)


def work(value, factor, visits):
    return (value * factor + visits + 1) % 1009


def interpret(plan, value, order, path="", at="start"):
    while True:
        accepting = [(target, value + gain) for target, divisor, gain in plan.edges[at] if value % divisor == 0]
        if not accepting:
            raise RunFailed("", "no_edge")
        at, value = accepting[0]
        if at == "finish":
            return value
        if isinstance(plan.nodes[at], Plan):
            value = interpret(plan.nodes[at], value, order, f"{path}{at}/")
        elif len(order) == MAX_STEPS:
            raise RunFailed("", "max_steps")
        else:
            value = work(value, plan.nodes[at], len(order))
            order.append(path + at)


def build(plan):
    graph = Graph("random", input=int, output=int)
    nodes = {"start": graph.start, "finish": graph.finish}
    for name, part in plan.nodes.items():

        def step(ctx: Context, value: int, factor=part) -> int:
            visits = ctx.storage.get(VISITS) or 0
            ctx.storage.set(VISITS, visits + 1)
            if value % 5 == 0:
                ctx.sleep(0)
            return work(value, factor, visits)

        nodes[name] = graph.add(build(part), name=name) if isinstance(part, Plan) else graph.node(step, name=name)
    for source, edges in plan.edges.items():
        for target, divisor, gain in edges:
            route = nodes[source].when(lambda value, divisor=divisor: value % divisor == 0)
            route.transform(lambda value, gain=gain: value + gain).to(nodes[target])
    return graph


def ending(compute, *arguments):
    try:
        return compute(*arguments)
    except RunFailed as error:
        return error.code


def expected(seed):
    order = []
    return ending(interpret, random_plan(random.Random(seed)), seed, order), order


def test_the_seeds_cover_loops_nesting_and_every_ending():
    endings, orders = zip(*map(expected, SEEDS), strict=True)

    assert {"no_edge", "max_steps"} < set(endings)
    assert sum(isinstance(end, int) and len(set(order)) < len(order) for end, order in map(expected, SEEDS)) >= 5
    assert sum(any(path.count("/") == 2 for path in order) for order in orders) >= 3


def test_the_engine_gives_the_interpreters_result_and_node_order(local):
    graphs = {seed: build(random_plan(random.Random(seed))) for seed in SEEDS}
    client = local(*(Agent(f"seed-{seed}", strategy=graph, max_steps=MAX_STEPS) for seed, graph in graphs.items()))
    runs = {seed: client.submit(f"seed-{seed}", seed) for seed in SEEDS}

    for seed, run in runs.items():
        assert (ending(run.result, 120), nodes_of(run)) == expected(seed), f"seed {seed}"
