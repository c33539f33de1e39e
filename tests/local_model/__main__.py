"""Runs agents on two workers against llama.cpp, and fails unless each run goes as it should: `make local-model`.

Nothing is scripted here: the server is llama.cpp's, and the replies are a real model's.
"""

import io
import random
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from agentq import RunFailed
from agentq.core import network
from agentq.local import processes
from agentq.local.redis_server import RedisServer
from tests.support.fleet import ROOT, Fleet
from tests.support.waiting import events_of, until

AGENTS = "tests.local_model.agents"
PATIENCE = 600
# Drawn anew each time, so that an answer can have it only from the tool.
UNITS = random.randrange(101, 1000)


class Llama:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def get(self, path):
        with build_opener(ProxyHandler({})).open(f"{self.url}{path}", timeout=PATIENCE) as response:
            return response.read().decode()

    def tokens_generated(self):
        """By the server's own count."""
        samples = (
            sample for family in text_string_to_metric_families(self.get("/metrics")) for sample in family.samples
        )
        return next(int(sample.value) for sample in samples if sample.name == "llamacpp:tokens_predicted_total")


@contextmanager
def serving(log):
    port = network.free_port()
    command = ["sh", str(ROOT / "scripts/local-model/serve.sh"), "--port", str(port), "--threads", "1", "--metrics"]
    with log.open("w") as output:
        process = processes.start(command, stdout=output, stderr=subprocess.STDOUT)
    llama = Llama(port)

    def is_up():
        assert process.poll() is None, f"llama-server ended:\n{log.read_text()[-3000:]}"
        with suppress(OSError):
            return llama.get("/health")

    try:
        until(is_up, "llama-server being up", PATIENCE)
        yield llama
    finally:
        processes.stop(process, grace=0)


def reached(run, condition, what):
    until(lambda: run.info().ended_at or condition(), what, PATIENCE)
    assert run.info().ended_at is None, f"The run ended before {what}: {run.info().error or run.result()!r}"


def kill(fleet, name):
    """Sends SIGKILL, and gives the worker that is left."""
    victim, survivor = sorted((worker for worker in fleet.workers if worker.alive), key=lambda w: w.name != name)
    assert victim.name == name, name
    victim.kill()
    return survivor


def a_worker_is_killed_in_a_tool(fleet, llama):
    before = llama.tokens_generated()
    run = fleet.client.submit("shop", "How many units of product A1 are left? Use count_stock.")
    reached(run, lambda: fleet.ledger.count("count_stock"), "the model calling the tool")
    survivor = kill(fleet, until(lambda: events_of(run, "tool_started"), "the call being reported")[0].worker)
    fleet.ledger.open("counted")

    answer, info, calls = run.result(PATIENCE), run.info(), fleet.ledger.entries("count_stock")
    assert str(UNITS) in answer, f"The tool gave {UNITS}, and the answer is {answer!r}"
    assert [call["sku"] for call in calls] == ["A1", "A1"], calls
    assert calls[0]["pid"] != calls[1]["pid"] == survivor.pid, calls
    assert [event.code for event in events_of(run, "step_retried")] == ["worker_lost"]
    assert info.model_calls == 2, info
    generated = llama.tokens_generated() - before
    assert generated == info.usage.output_tokens, f"The server generated {generated} tokens for {info.usage}"
    return f"{answer!r}, from 2 model calls. The server generated {generated} tokens, and the run counted as many."


def a_worker_is_killed_in_a_reply(fleet, llama):
    run = fleet.client.submit("chat", "Describe the sea in two sentences.")
    reached(run, lambda: events_of(run, "text_delta"), "the reply beginning")
    survivor = kill(fleet, events_of(run, "model_started")[0].worker)

    answer = run.result(PATIENCE)
    assert events_of(run, "model_started")[-1].worker == survivor.name
    assert [event.code for event in events_of(run, "step_retried")] == ["worker_lost"]
    assert answer and [message.text for message in run.history()[1:]] == [answer], run.history()
    return f"{answer!r}, asked for again by the other worker, and stored once."


def a_thread_remembers(fleet, llama):
    fleet.client.submit("chat", "My dog is called Biscuit.", thread="pets").result(PATIENCE)

    answer = fleet.client.submit("chat", "What is my dog called?", thread="pets").result(PATIENCE)
    assert "Biscuit" in answer, answer
    return repr(answer)


def an_output_is_structured(fleet, llama):
    run = fleet.client.submit("geographer", "Where is the Eiffel Tower?")

    place = run.result(PATIENCE)
    assert place == {"city": "Paris", "country": "France"}, place
    return f"{place}, after {run.info().model_calls} model call(s)."


def an_overflow_fails_its_run_and_not_its_thread(fleet, llama):
    run = fleet.client.submit("chat", "Sum this up: " + "The tide came in and went out. " * 1000, thread="tides")
    with suppress(RunFailed):
        run.result(PATIENCE)

    error = run.info().error
    assert error and "context size" in error.message, error
    assert len(events_of(run, "model_started")) == 1, "A request that cannot fit was sent again"
    assert fleet.client.submit("chat", "Say hello.", thread="tides").result(PATIENCE)
    return f"{error.code}: {error.message}"


def a_fallback_reaches_it(fleet, llama):
    run = fleet.client.submit("stand-by", "Say hello.")

    answer = run.result(PATIENCE)
    assert [event.model for event in events_of(run, "model_started")] == ["absent", "smollm2"]
    assert answer and run.history()[-1].model == "smollm2", run.history()
    return repr(answer)


ADAPTERS = ["Claude", "ChatModel"]
TRIALS = [
    a_worker_is_killed_in_a_tool,
    a_worker_is_killed_in_a_reply,
    a_thread_remembers,
    an_output_is_structured,
    an_overflow_fails_its_run_and_not_its_thread,
    a_fallback_reaches_it,
]


def passes(trial, adapter, fleet, llama):
    environment = {"LOCAL_MODEL_URL": llama.url, "LOCAL_MODEL_UNITS": str(UNITS), "LOCAL_MODEL_ADAPTER": adapter}
    fleet.start(AGENTS, count=2 - sum(worker.alive for worker in fleet.workers), environment=environment)
    claim, began = f"{adapter}: {trial.__name__.replace('_', ' ')}", time.monotonic()
    try:
        seen = trial(fleet, llama)
    except (AssertionError, RunFailed, TimeoutError) as error:
        print(f"FAILED  {claim}: {error!r}", flush=True)
        return False
    print(f"ok      {claim} ({time.monotonic() - began:.0f} s): {seen}", flush=True)
    return True


def failures_of(adapter, redis_url, folder, llama):
    folder.mkdir()
    with ExitStack() as stack:
        fleet = stack.enter_context(Fleet(redis_url, folder, lease_seconds=5))
        failures = sum(not passes(trial, adapter, fleet, llama) for trial in TRIALS)
        # A fleet prints its workers' logs as it ends, which are of use only after a failure.
        with redirect_stdout(sys.stdout if failures else io.StringIO()):
            stack.close()
    return failures


def main(folder, adapters):
    with serving(folder / "llama.log") as llama, RedisServer(folder / "redis") as redis:
        failures = sum(failures_of(adapter, redis.url, folder / adapter, llama) for adapter in adapters)
    count = len(TRIALS) * len(adapters)
    print(f"{count - failures} of {count} went as they should.")
    return 1 if failures else 0


if __name__ == "__main__":
    if not __debug__:
        sys.exit("The checks are assertions, so run this without -O.")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch), sys.argv[1:] or ADAPTERS))
