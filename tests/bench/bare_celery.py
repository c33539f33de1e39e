"""The agent loop on Celery alone, in agentq's shape. A task reads once and writes once, and none survives a crash."""

import json
import os
import subprocess
import sys
import uuid

import redis
from celery import Celery, chord, signals
from celery.backends.redis import RedisBackend

from agentq.core import scheduling
from agentq.local import processes
from tests.bench.workload import CALLS, STEPS, TEXT, measure

URL = os.environ["BENCH_REDIS_URL"]


class CountsOnly(RedisBackend):
    """Stock Celery keeps a subscription for each task of a chord, which would make this a slower yardstick."""

    def on_task_call(self, producer, task_id): ...

    def apply_chord(self, *args, **options): ...

    def add_pending_result(self, result, weak=False, start_drainer=True):
        return result

    def remove_pending_result(self, result):
        return result


app = Celery("bare", broker=URL, backend=f"tests.bench.bare_celery:CountsOnly+{URL}")
app.conf.update(
    broker_pool_limit=64,
    result_backend_thread_safe=True,
    task_acks_late=True,
    task_ignore_result=True,
    worker_prefetch_multiplier=1,
    worker_send_task_events=True,
)
state = redis.Redis.from_url(URL)


@signals.worker_init.connect
def schedule_as_agentq_does(**unused):
    scheduling.take_batch_policy()


@app.task(name="work")
def work(run, then_dispatch):
    state.llen(run)
    state.rpush(run, TEXT)
    if then_dispatch:
        dispatch.delay(run)


@app.task(name="dispatch")
def dispatch(run):
    done = state.llen(run)
    state.set(f"{run}:cursor", done)
    if done == STEPS:
        state.rpush("ended", run)
    elif done % (CALLS + 1):
        chord([work.si(run, False) for _ in range(CALLS)])(dispatch.si(run))
    else:
        work.delay(run, True)


def run_many(count):
    for _ in range(count):
        dispatch.delay(uuid.uuid4().hex)
    for _ in range(count):
        assert any(state.blpop("ended", 2) for _ in range(60)), "no run ended in two minutes"


def main(runs):
    command = [sys.executable, "-m", "celery", "-q", "-A", "tests.bench.bare_celery", "worker", "-P", "threads"]
    command += ["-c", "32", "--without-gossip", "--without-mingle"]
    environment = os.environ | {"C_FORCE_ROOT": "1"}
    workers = [processes.start([*command, "-n", name], env=environment, stderr=subprocess.DEVNULL) for name in "ab"]
    while len(app.control.ping(timeout=0.5)) < len(workers):
        assert all(worker.poll() is None for worker in workers), "a worker exited"
    print(json.dumps(measure(run_many, runs)))
    for worker in workers:
        processes.stop(worker, grace=0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
