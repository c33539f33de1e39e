"""For mypy, which reports an ignore that is not needed: types pass through every factory, and wrong wires fail."""

from typing import assert_type

from pydantic import BaseModel

from agentq import Agent, Context, Graph, Node, nodes
from agentq.nodes import Prompt
from agentq.strategies import (
    RetryResult,
    Verification,
    parallel_fold,
    parallel_map,
    parallel_select,
    react,
    single_run,
    single_run_with_history_compression,
    subgraph,
    subgraph_with_retry,
    subgraph_with_task,
    subgraph_with_verification,
)


class Trip(BaseModel):
    city: str


def price(ctx: Context, trip: Trip) -> int:
    return len(trip.city)


async def quote(ctx: Context, trip: Trip) -> int:
    return len(trip.city)


async def total(ctx: Context, prices: list[int]) -> float:
    return sum(prices)


assert_type(single_run(), Graph[Prompt, str])
assert_type(single_run(output=Trip | None), Graph[Prompt, Trip | None])
assert_type(single_run_with_history_compression(output=Trip), Graph[Prompt, Trip])
assert_type(Agent("a", strategy=react(output=list[Trip])), Agent[list[Trip]])
assert_type(nodes.compress_history(Trip), Node[Trip, Trip])
assert_type(nodes.append_prompt(Trip, user=lambda trip: trip.city), Node[Trip, Trip])

plan = subgraph_with_task("plan", lambda wish: wish.upper(), output=Trip)
verify = subgraph_with_verification("verify", lambda ctx, trip: trip.city + ctx.run_id, input=Trip)
assert_type(plan, Graph[str, Trip])
assert_type(verify, Graph[Trip, Verification[Trip]])
assert_type(subgraph("s", price, tools=[]), Graph[Trip, int])
assert_type(subgraph_with_retry("r", plan, lambda trip: trip.city == "Oslo"), Graph[str, RetryResult[Trip]])
assert_type(subgraph_with_retry("r", plan, verify), Graph[str, RetryResult[Trip]])
assert_type(parallel_select("p", [plan, plan], lambda trips: len(trips[0].city)), Graph[str, Trip])
assert_type(parallel_fold("p", [price, price], lambda prices: sum(prices), output=int), Graph[Trip, int])
assert_type(parallel_fold("p", [price], total, output=float), Graph[Trip, float])
assert_type(parallel_map("p", price), Graph[list[Trip], list[int]])
assert_type(parallel_map("p", Graph.of(quote)), Graph[list[Trip], list[int]])

graph = Graph("main", input=str, output=int)
planned = graph.start.to(graph.add(single_run())).to(graph.add(plan))
planned.to(graph.add(verify)).transform(lambda verdict: verdict.input).to(graph.add(price)).to(graph.finish)

graph.start.to(graph.add(verify))  # type: ignore[arg-type]
planned.to(graph.add(single_run()))  # type: ignore[arg-type]
planned.to(graph.add(parallel_map("p", price)))  # type: ignore[arg-type]
compress = graph.add(nodes.compress_history(str))
planned.to(compress)  # type: ignore[arg-type]
subgraph_with_task("t", lambda trip: trip.town, input=Trip)  # type: ignore[attr-defined]
subgraph_with_retry("r", plan, lambda trip: trip.town)  # type: ignore[attr-defined]
parallel_select("p", [plan], lambda trips: trips[0].town)  # type: ignore[attr-defined]
