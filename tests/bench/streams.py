"""What a streamed reply costs, and how it reaches a reader. CPU is given as a multiple of the SDK's own."""

import itertools
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from agentq.local import processes
from tests.bench import paced_api, rig


def streamed_turn(count=20):
    """`count` replies at once on one worker, which nobody reads until they end."""
    with _api() as url, rig.fleet(1, "-c", str(count), environment={"ANTHROPIC_BASE_URL": url}) as fleet:
        rig.run_all(fleet.client, 1, "Hello.", "sdk")
        stored = _stored_bytes(fleet.store.redis)
        with rig.cpu_of(fleet) as used:
            assert rig.run_all(fleet.client, count, "Hello.", "sdk") == [paced_api.REPLY] * count
        stored = _stored_bytes(fleet.store.redis) - stored
        sdk = _sdk_alone(url, count)
    return {f"{name}_ms": millis / count for name, millis in (used | {"sdk_alone": sdk}).items()} | {
        "worker_to_sdk": used["worker"] / sdk,
        "redis_to_sdk": used["redis"] / sdk,
        "stored_to_text": stored / count / len(paced_api.REPLY),
    }


def reading(count=20):
    """The first token is timed from the submit, on an idle worker, less the time that the model takes over it."""
    with _api() as url, rig.fleet(1, "-c", str(count), environment={"ANTHROPIC_BASE_URL": url}) as fleet:
        brief = [_arrivals(fleet.client, "Answer briefly.") for _ in range(16)]
        with ThreadPoolExecutor(count) as pool:
            whole = list(pool.map(lambda _: _arrivals(fleet.client, "Hello."), range(count)))
    first_tokens = [(times[0] - paced_api.THINKING_SECONDS) * 1000 for times in brief]
    gaps = [(later - earlier) * 1000 for times in whole for earlier, later in itertools.pairwise(times)]
    return {
        "first_token_of_a_new_worker_ms": first_tokens[0],
        "first_token_ms": statistics.median(first_tokens[1:]),
        "gap_ms": statistics.median(gaps),
        "gap_p99_ms": statistics.quantiles(gaps, n=100)[-1],
    }


@contextmanager
def _api():
    server = processes.start([sys.executable, paced_api.__file__], stdout=subprocess.PIPE)
    try:
        with server.stdout:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
    finally:
        processes.stop(server, grace=0)


def _arrivals(client, input):
    """When a reader gets each piece of text, in seconds since the submit."""
    began = time.perf_counter()
    events = client.submit("sdk", input).events()
    return [time.perf_counter() - began for event in events if event.type == "text_delta"]


def _sdk_alone(url, count):
    """The milliseconds of CPU that the SDK takes to read as many replies, on as many threads."""
    import anthropic

    def read(text):
        messages = [{"role": "user", "content": text}]
        for _ in sdk.messages.create(model="paced", max_tokens=1000, messages=messages, stream=True):
            pass

    with anthropic.Anthropic(base_url=url) as sdk, ThreadPoolExecutor(count) as pool:
        read("Answer briefly.")
        began = time.process_time()
        list(pool.map(read, ["Hello."] * count))
        return (time.process_time() - began) * 1000


def _stored_bytes(redis):
    return sum(redis.memory_usage(key, samples=0) or 0 for key in redis.scan_iter(count=1000))
