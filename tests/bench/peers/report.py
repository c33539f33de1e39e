import asyncio
import json
import os
import sys
import threading

from tests.bench.workload import STEPS, measure


def report(prepare):
    """`prepare` is a coroutine function that gives another, which makes one run and counts its steps."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    one_run = asyncio.run_coroutine_threadsafe(prepare(), loop).result()

    async def many(count):
        assert await asyncio.gather(*(one_run() for _ in range(count))) == [STEPS] * count

    figures = measure(lambda count: asyncio.run_coroutine_threadsafe(many(count), loop).result(), int(sys.argv[1]))
    print(json.dumps(figures), flush=True)
    os._exit(0)  # The engines' background threads would keep the process.
