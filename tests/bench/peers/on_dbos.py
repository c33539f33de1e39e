"""With `queued`, the run and its tools go through a queue, so that any worker could take them."""

import asyncio
import os
import sys

from dbos import DBOS

from tests.bench.peers.report import report
from tests.bench.workload import CALLS, ROUNDS, TEXT

QUEUED = "queued" in sys.argv
POLL_SECONDS = 0.02


async def prepare():
    database = f"{os.environ['BENCH_POSTGRES']}/dbos_{'queued' if QUEUED else 'direct'}"
    DBOS(config={"name": "bench", "system_database_url": database, "log_level": "ERROR"})

    @DBOS.step()
    async def step():
        return TEXT

    @DBOS.workflow()
    async def queued_tool():
        return TEXT

    async def through_queue(function, count):
        handles = [await queue.enqueue_async(function) for _ in range(count)]
        return [await handle.get_result(polling_interval_sec=POLL_SECONDS) for handle in handles]

    @DBOS.workflow()
    async def loop():
        texts = [await step()]
        for _ in range(ROUNDS):
            texts += await (
                through_queue(queued_tool, CALLS) if QUEUED else asyncio.gather(*(step() for _ in range(CALLS)))
            )
            texts.append(await step())
        return len(texts)

    async def queued_loop():
        return (await through_queue(loop, 1))[0]

    DBOS.launch()
    if QUEUED:
        queue = await DBOS.register_queue_async("bench", polling_interval_sec=POLL_SECONDS)
    return queued_loop if QUEUED else loop


if __name__ == "__main__":
    report(prepare)
