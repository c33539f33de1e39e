import operator
import os
import uuid
from typing import Annotated, TypedDict

from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send
from psycopg_pool import AsyncConnectionPool

from tests.bench.peers.report import report
from tests.bench.workload import CALLS, STEPS, TEXT


class State(TypedDict):
    texts: Annotated[list, operator.add]


async def work(state):
    return {"texts": [TEXT]}


async def after_model(state):
    return END if len(state["texts"]) == STEPS else [Send("tool", number) for number in range(CALLS)]


async def prepare():
    graph = StateGraph(State)
    graph.add_node("model", work)
    graph.add_node("tool", work)
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", after_model)
    graph.add_edge("tool", "model")
    pool = AsyncConnectionPool(
        f"{os.environ['BENCH_POSTGRES']}/postgres", max_size=20, kwargs={"autocommit": True}, open=False
    )
    await pool.open()
    checkpoints = AsyncPostgresSaver(pool)
    await checkpoints.setup()
    compiled = graph.compile(checkpointer=checkpoints)

    async def one_run():
        thread = {"configurable": {"thread_id": uuid.uuid4().hex}}
        return len((await compiled.ainvoke({"texts": []}, thread, durability="sync"))["texts"])

    return one_run


if __name__ == "__main__":
    report(prepare)
