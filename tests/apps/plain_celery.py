"""A service that has Celery and no agentq. It uses the door in every way, and prints what came of each."""

import json
import queue
import sys

from celery import Celery, chord
from celery.beat import Scheduler
from celery.contrib.testing.worker import start_worker

sys.modules["agentq"] = None
url, door, patience = sys.argv[1], sys.argv[2], float(sys.argv[3])
app, heard = Celery("service", broker=url, backend=url), queue.Queue()


@app.task(name="hear")
def hear(value):
    heard.put(value)
    return value


def run(**kwargs):
    return app.signature("agentq.run", kwargs={"agent": "shout"} | kwargs, queue=door)


def outcome(result):
    try:
        return result.get(patience, disable_sync_subtasks=False)
    except Exception as error:
        return [type(error).__name__, *error.args]


def beat():
    options = {"task": "agentq.run", "kwargs": {"agent": "shout", "input": "tick"}, "options": {"queue": door}}
    app.conf.beat_schedule = {"often": {"schedule": 0.05, **options}}
    sent = []

    class Watched(Scheduler):
        def apply_async(self, *args, **kwargs):
            sent.append(super().apply_async(*args, **kwargs))
            return sent[-1]

    scheduler = Watched(app)
    while len(sent) < 2:
        scheduler.tick()
    return {result.id: outcome(result) for result in sent}


with start_worker(app, pool="solo", perform_ping_check=False, shutdown_timeout=patience):
    plain = app.send_task("agentq.run", kwargs={"agent": "shout", "input": "hi", "tenant": "acme"}, queue=door)
    failed = run(input="fail").apply_async(link_error=hear.s())
    print(json.dumps({
        "plain": [plain.id, outcome(plain)],
        "failed": [outcome(failed), heard.get(timeout=patience) == failed.id],
        "refused": [outcome(run(**kwargs).delay()) for kwargs in ({"input": 7}, {"input": "x", "agent": "shot"}, {})],
        "link": [outcome(run(input="linked").apply_async(link=hear.s())), heard.get(timeout=patience)],
        "chain": outcome((hear.s("a") | run() | run() | hear.s()).delay()),
        "broken chain": outcome((run(input="fail") | hear.s()).delay()),
        "chord": outcome(chord([run(input="a"), run(input="b")], hear.s()).delay()),
        "same key": [outcome(run(input="once", idempotency_key="k").delay()) for _ in range(2)],
        "cancelled": outcome(run(input="hold", metadata={"cancel": "me"}).delay()),
        "beat": beat(),
    }), file=sys.__stdout__)  # fmt: skip
