"""Stores runs in every state, kills their workers, and dumps what Redis holds: `python -m tests.compat.make_dump`.

Run it when `schema.FORMAT` goes up. A released format's dump is never made again, since it stands for users' data.
"""

import json
import re
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

from agentq import Budget, Message, Status
from agentq.llm.prices import Price
from agentq.local.redis_server import RedisServer
from agentq.store import api_keys, bundling, prices, schema
from agentq.testing import Fault
from tests.archive.kit import live_runs
from tests.compat import dumps
from tests.compat.agents import LONG
from tests.compat.agents_2 import DETAILS
from tests.compat.stage import Stage
from tests.support.fleet import Fleet
from tests.support.runs import release, waits_for
from tests.support.waiting import events_of, nodes_of, until

OTHERS = {
    "TEST_AGENTS": "others",
    "AGENTQ_CONCURRENCY": "16",
    "AGENTQ_TENANT_CONCURRENCY": "50",
    "AGENTQ_MESSAGE_BATCH_SECONDS": "5",
    "AGENTQ_RATE_LIMITS": json.dumps({"rated": {"requests_per_minute": 15, "input_tokens_per_minute": 100_000}}),
}


def fill(stage):
    """Gives the runs and batches by name. What would end by itself in a few seconds comes last."""
    archiver = stage.start(TEST_AGENTS="archived", AGENTQ_ARCHIVE_URL=stage.archive_url)
    worker, made = suspect(stage)
    made |= as_in_format_1(stage) | new_kinds(stage) | chats(stage) | archived(stage) | short_waits(stage)
    worker.kill()
    archiver.kill()
    return made | with_no_worker(stage, made)


def suspect(stage):
    worker = stage.start(**OTHERS)
    run = stage.client.submit("works", "deadly:suspect")
    for _ in range(2):
        until(lambda worker=worker: not worker.alive)
        worker = stage.start(**OTHERS)
    until(lambda: stage.fleet.ledger.count("slow suspect"))
    return worker, {"suspect": run}


def as_in_format_1(stage):
    submit, ledger = stage.client.submit, stage.fleet.ledger
    runs = {
        "finished": submit("main", "quick:finished", idempotency_key="once", metadata={"note": "kept"}),
        "failed": submit("main", "quick:failed", max_steps=2),
        "approval": submit("main", "quick:beside guarded:approval"),
        "question": submit("interview", ""),
        "half done": submit("main", "quick:half slow:half"),
        "parent": submit("main", "helper:slow:child"),
        "branches": submit("both", ""),
        "budget": submit("main", "quick:budget", budget=Budget(tokens=5)),
        "first turn": submit("main", "count", thread="talk", tenant="acme"),
        "second turn": submit("main", "guarded:turn", thread="talk", tenant="acme"),
        "third turn": submit("main", "count", thread="talk", tenant="acme"),
    }
    items = {"ended": "quick:item", "running": "slow:item"}
    batch = stage.client.submit_many("main", items, budget=Budget(tokens=1_000_000))
    until(lambda: all(run.status().ended for run in (runs["finished"], runs["failed"], batch.run("ended"))))
    until(lambda: all(runs[name].pending() for name in ("approval", "question", "second turn")))
    until(lambda: all(events_of(runs[name], "tool_finished") for name in ("approval", "half done")))
    until(lambda: all(ledger.count(f"slow {name}") for name in ("half", "child", "right", "item")))
    until(lambda: nodes_of(runs["branches"]) and runs["budget"].status() is Status.WAITING)
    return runs | {"batch": batch}


def new_kinds(stage):
    client, submit, ledger = stage.client, stage.client.submit, stage.fleet.ledger
    prices.override(stage.fleet.store, "scripted", Price(input=1000, output=2000))
    asking = {
        "map": submit("each", 3),
        "child run": submit("delegate", "hold"),
        "secrets": submit("confide", "", secrets={"key": "drowssap"}, tenant="acme"),
        "files": submit("file", "", files={"in.txt": b"given"}),
        "values": submit("values", ""),
        "plan": submit("planner", "Tidy up."),
        "fallback": submit("fallback", "Go."),
        "paused": submit("works", "guarded:paused"),
        "resuming": submit("works", "guarded:resuming"),
        "closing": submit("delegate", "hold"),
        "webhook": submit("echo", "hold", webhook=f"http://{stage.receiver}/", deadline=3600),
    }
    ending = {
        "long result": submit("works", "report:long"),
        "typed output": submit("typed", DETAILS["due"]),
        "traceback": submit("broken", "It broke."),
        "reviving": submit("works", "report:reviving", max_steps=2),
        "unpriced": submit("switch", "", budget=Budget(usd=1)),
    }
    waiting = {
        "deferred": submit("works", "render:first render:second"),
        "task": submit("works", "invoice:task"),
        "at a cap": submit("works", "capped:one"),
        "batched call": submit("night", "Go."),
    }
    until(lambda: all(run.pending() for run in asking.values()) and all(run.status().ended for run in ending.values()))
    for name in ("paused", "resuming"):
        asking[name].pause(by="ann")
        asking[name].approve(asking[name].pending()[0].id, by="ann")
    client.complete(until(lambda: ledger.entries("render first"))[0]["token"], "first rendered", by="farm")
    until(lambda: events_of(waiting["deferred"], "tool_finished") and ledger.count("render second"))
    until(lambda: ledger.count("slow one") and stage.anthropic.batches)
    waits_for(waiting["task"], "Celery task")
    waiting["behind a cap"] = submit("thrifty", "capped:two")
    until(lambda: waiting["behind a cap"].status() is Status.WAITING)
    waiting["behind a cap"].top_up(Budget(tokens=1), by="ann")
    batch = client.submit_many("shared-file", ["all.txt"], files={"all.txt": b"for all"})
    until(lambda: batch.run("0").pending() and stage.webhooks)
    return asking | ending | waiting | {"files batch": batch}


def chats(stage):
    submit = stage.client.submit
    stage.client.thread("handed").append([Message.user("Imported."), Message.assistant("Indeed.")])
    runs = {"handed": submit("triage", "Help.", thread="handed"), "steered": submit("steered", "One.", thread="steer")}
    until(lambda: all(run.pending() for run in runs.values()))
    runs["joined"] = submit("steered", "Two.", thread="steer", if_busy="steer")
    runs["steered"].approve(runs["steered"].pending()[0].id)
    until(lambda: runs["joined"].info().joined and runs["steered"].pending())
    runs["steer"] = submit("steered", "Three.", thread="steer", if_busy="steer")
    stage.client.threads()
    return runs


def archived(stage):
    client = stage.archive_client
    runs = {
        "archived": client.submit("archived", "copied", thread="kept", idempotency_key="copied"),
        "archived batch": client.submit_many("archived", ["item"]),
    }
    deleted = client.submit("archived", "deleted")
    until(lambda: sum(run.archived and not run.held for run in live_runs(client)) == 3)
    deleted.delete(by="ann")
    runs["owes a copy"] = client.submit("archived", "hold", thread="kept")
    until(runs["owes a copy"].pending)
    return runs


def short_waits(stage):
    submit, store = stage.client.submit, stage.fleet.store
    store.redis.lpush(f"{store.key.namespace}.works", "This is no message.")
    until(lambda: store.redis.exists(store.key("malformed")))
    stage.anthropic.inject(Fault(429, retry_after=4))
    submit("rated", "Go.").result(60)
    runs = {
        "rated": submit("rated", "Go."),
        "backing off": submit("backing-off", "Go."),
        "gathering": submit("night", "Go."),
        "asleep": submit("nap", LONG),
    }
    until(lambda: all(run.status() is Status.WAITING for run in runs.values()))
    return runs


def with_no_worker(stage, made):
    submit = stage.client.submit
    runs = {"queued": submit("main", "quick:queued"), "owes on_end": submit("each", 3)}
    runs["owes on_end"].cancel()
    runs["fork"] = made["typed output"].fork("1", by="ann")
    runs["scheduled"] = submit("echo", "scheduled", start_at=2)
    runs["queued batch"] = stage.client.submit_many("echo", ["a", "b"], tenant="crowd")
    runs |= {f"in line {number}": submit("echo", str(number), tenant="crowd") for number in range(10)}
    made["owes a copy"].cancel()
    release(made["child run"])
    with dying_before_its_chores(stage.client):
        made["closing"].cancel()
    with dying_before_its_chores(stage.client):
        made["resuming"].resume()
    with dying_before_its_chores(stage.client):
        made["reviving"].retry(max_steps=10)
    return runs


@contextmanager
def dying_before_its_chores(client):
    """Only a run of hundreds of steps leaves chores, so here a script may do no work before it must leave the rest."""
    store = client._core.store
    source = re.sub(r"return effort >= \w+", "return true", bundling.program().source)

    def impatient(words, writes):
        if words[0] == "transitions/carry_on":
            raise InterruptedError
        return store.redis.eval(source, 0, *words)

    with patch.object(store, "evaluate", impatient), suppress(InterruptedError):
        yield
        raise AssertionError("It left no chore.")


def beside_redis(stage):
    store, (batch,) = stage.fleet.store, stage.anthropic.batches
    key = api_keys.create(store, "ann", "approver", "acme")
    files = (path for path in sorted(stage.files.rglob("*")) if path.is_file())
    return {
        "api_key": key,
        "login": api_keys.log_in(store, api_keys.find(store, key), 3600),
        "receiver": stage.receiver,
        "callback_token": stage.fleet.ledger.entries("render second")[0]["token"],
        "message_batch": {"id": batch.id, "requests": batch.requests},
        "files": {str(path.relative_to(stage.files)): path.read_text() for path in files},
    }


def thin_the_catalogue(store):
    """Its entries are much alike, and would be half of the dump. A worker publishes them again."""
    others = set(store.redis.hkeys(store.key("catalogue"))) - {b"main", b"each", b"triage", b"night", b"archived"}
    store.redis.hdel(store.key("catalogue"), *others)


def main():
    path = Path(__file__).with_name(f"format-{schema.FORMAT}.json")
    if path.exists():
        sys.exit(f"{path.name} exists. If that format was never released, delete the file and run this again.")
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(Path(folder, "redis")) as server,
        Fleet(server.url, Path(folder)) as fleet,
        Stage(fleet) as stage,
    ):
        ids = {name: made.id for name, made in fill(stage).items()}
        thin_the_catalogue(fleet.store)
        dumps.save(fleet.store, path, ids, **beside_redis(stage))
    print(f"Wrote {path.name}.")


if __name__ == "__main__":
    main()
