"""The server's peak memory under loads that are each within its limits, or just past them. It needs Linux."""

import json
import os
import socket
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import httpx2

from agentq import Agent, App, ToolContext, tool
from agentq.local.redis_server import RedisServer
from agentq.testing import ScriptedModel, call
from tests.server.serving import BEARER, TOKEN, server_process
from tests.support.fleet import Fleet

MB = 1_000_000


def mirror(value: object) -> object:
    return value


@tool
def build(ctx: ToolContext) -> str:
    """Reports 10 MB of progress."""
    for _ in range(1000):
        ctx.progress(os.urandom(5000).hex())
    return "built"


@tool
def tick(ctx: ToolContext) -> str:
    """Reports progress 90,000 times."""
    for number in range(90_000):
        ctx.progress(f"Row {number} is done.")
    return "ticked"


def write(start: str) -> list[str]:
    return [f"{start} {number} " + "x" * MB for number in range(44 if start.isascii() else 22)]


app = App(
    Agent("writer", strategy=write),
    Agent("ticker", tools=[tick], model=ScriptedModel(call(tick), "Done.")),
    Agent("mirror", strategy=mirror),
    Agent("builder", tools=[build], model=ScriptedModel(default="Done.").on("go", call(build))),
)


def rows(count):
    return [{"a": number, "b": "xy"} for number in range(count)]


def posts(path, count, **job):
    body = json.dumps({"agent": "mirror", "start_at": 86400, **job}, ensure_ascii=False, separators=(",", ":"))
    return [("POST", path, body.encode())] * count


def gets(path, count):
    return [("GET", path, None)] * count


def ended(client, agent, input, **options):
    run = client.submit(agent, input, **options)
    run.result(300)
    return run.id


def loads(client):
    """Each gives the requests to send at once, and the path that 900 readers ask for and never read."""
    runs, batches = "/v1/runs", "/v1/batches"

    def answers(agent, input, path, count):
        return gets(path.format(ended(client, agent, input)), count)

    def labelled():
        metadata = {f"label {number}": "x" * 1000 for number in range(32)}
        batch = client.submit_many("mirror", range(1000), metadata=metadata, start_at=86400)
        return gets(f"{runs}?limit=1000&batch={batch.id}", 10)

    def stalled():
        return f"{runs}/{ended(client, 'builder', 'go')}/events"

    return {
        "idle": lambda: ([], None),
        "3 inputs of 300,000 rows": lambda: (posts(runs, 3, input=rows(300_000)), None),
        "20 texts of 8 MB with an emoji": lambda: (posts(runs, 20, input="😀" + "x" * 8 * MB), None),
        "200 texts of 1 MB": lambda: (posts(runs, 200, input="x" * MB), None),
        "8 texts of 32 MB with an emoji": lambda: (posts(runs, 8, input="😀" + "x" * 32 * MB), None),
        "2 objects of 1,300,000 keys": lambda: (posts(runs, 2, input={f"k{n}": 0 for n in range(1_300_000)}), None),
        "2 lists of 1,100,000 words": lambda: (
            posts(runs, 2, input=[f"{n % 65536:04x}" for n in range(1_100_000)]),
            None,
        ),
        "a batch of 50,000 items": lambda: (posts(batches, 1, inputs=["Hello."] * 50_000), None),
        "2 batches of 32 MB": lambda: (posts(batches, 2, inputs=["é" + "x" * 100_000] * 320), None),
        "2 batches of 25 MB with emoji": lambda: (posts(batches, 2, inputs=["😀" + "x" * 100_000] * 250), None),
        "10 lists of 1,000 runs with 32 KB of metadata": lambda: (labelled(), None),
        "5 outputs of 300,000 rows": lambda: (answers("mirror", rows(300_000), runs + "/{}", 5), None),
        "20 exports of 16 MB with emoji": lambda: (
            answers("mirror", "😀" + "x" * 8 * MB, runs + "/{}/export", 20),
            None,
        ),
        "5 exports of 44 MB": lambda: (answers("writer", "A", runs + "/{}/export", 5), None),
        "5 exports of 22 MB with emoji": lambda: (answers("writer", "😀", runs + "/{}/export", 5), None),
        "2 exports of 90,000 events": lambda: (answers("ticker", "go", runs + "/{}/export", 2), None),
        "20 pages of 10 MB of events": lambda: (answers("builder", "go", "/runs/{}", 20), None),
        "900 stalled streams": lambda: ([], stalled()),
        "900 stalled streams and 3 inputs of 300,000 rows": lambda: (posts(runs, 3, input=rows(300_000)), stalled()),
    }


def peak_under(fleet, requests, stalled):
    with server_process(fleet) as (url, process), ExitStack() as stack:
        for _ in range(900 if stalled else 0):
            reader = stack.enter_context(socket.socket())
            reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            reader.connect(("127.0.0.1", urlsplit(url).port))
            reader.sendall(f"GET {stalled} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode())
        time.sleep(10 if stalled else 0)
        headers = BEARER | {"Content-Type": "application/json"}
        limits = httpx2.Limits(max_connections=None)
        http = stack.enter_context(httpx2.Client(base_url=url, headers=headers, timeout=600, limits=limits))
        http.get("/v1/agents")
        with ThreadPoolExecutor(200) as pool:
            statuses = Counter(pool.map(lambda sent: http.request(*sent[:2], content=sent[2]).status_code, requests))
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024, dict(statuses)


def server_memory(*words):
    """In MiB. With `words`, only the loads whose names hold one of them."""
    peaks = {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis = stack.enter_context(RedisServer(folder / "redis"))
        # A forked server would hold libraries that a real one never imports.
        fleet = stack.enter_context(Fleet(redis.url, folder, fresh=True))
        fleet.start("tests.bench.server_memory")
        for name, prepare in loads(fleet.client).items():
            if not words or any(word in name for word in words):
                began = time.monotonic()
                peak, statuses = peak_under(fleet, *prepare())
                peaks[f"{name}: {statuses}"] = peak
                print(f"{name}: {statuses}, {peak:.0f} MiB, {time.monotonic() - began:.0f} s", file=sys.stderr)
    return peaks


if __name__ == "__main__":
    server_memory(*sys.argv[1:])
