import asyncio
import os
import uuid
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

from tests.bench.peers.report import report
from tests.bench.workload import CALLS, ROUNDS, TEXT


@activity.defn
async def work() -> str:
    return TEXT


@workflow.defn(sandboxed=False)
class Loop:
    @workflow.run
    async def run(self) -> int:
        texts = []
        for width in [1, CALLS] * ROUNDS + [1]:
            steps = (workflow.execute_activity(work, start_to_close_timeout=timedelta(minutes=5)) for _ in range(width))
            texts += await asyncio.gather(*steps)
        return len(texts)


async def prepare():
    client = await Client.connect(os.environ["BENCH_TEMPORAL"])
    worker = Worker(client, task_queue="loop", workflows=[Loop], activities=[work], max_concurrent_activities=1000)
    prepare.running = asyncio.create_task(worker.run())
    return lambda: client.execute_workflow(Loop.run, id=uuid.uuid4().hex, task_queue="loop")


if __name__ == "__main__":
    report(prepare)
