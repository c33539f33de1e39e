"""What an earlier version stored is opened and finished. What a later version stored is left alone."""

import base64
import json
import re
from collections import Counter
from pathlib import Path
from typing import get_args

import anthropic
import pytest

from agentq import Budget, Conflict, Status
from agentq.celery import replies
from agentq.store import api_keys, prices, removals, schema
from tests.archive.kit import settle, sql
from tests.compat import dumps
from tests.compat.agents import LONG
from tests.compat.agents_2 import DETAILS, REPORT, ROWS
from tests.compat.stage import Stage
from tests.support.runs import release
from tests.support.waiting import until

DUMPS = {format: Path(__file__).with_name(f"format-{format}.json") for format in range(1, schema.FORMAT + 1)}

# Every dump has these runs, and its worker has these calls left to make for them.
OUTPUTS = {
    "finished": "finished done",
    "failed": "failed done",
    "approval": "beside done, approval done",
    "question": "1 messages, me, 3 messages",
    "half done": "half done, half done",
    "parent": "child done",
    "branches": "left done, right done, left",
    "budget": "budget done",
    "first turn": "1 messages",
    "second turn": "turn done",
    "third turn": "7 messages",
    "asleep": LONG,
    "queued": "queued done",
}
UNFINISHED = "slow half, slow child, slow right, slow item, guarded approval, guarded turn, quick queued"


def read_and_answer(client, ids):
    """With no worker yet."""
    runs = {name: client.get(ids[name]) for name in OUTPUTS}
    assert runs["finished"].result(0) == list(runs["finished"].text())[-1] == "finished done"
    assert [message.role for message in runs["finished"].history()] == ["user", "assistant", "tool", "assistant"]
    assert [run.id for run in client.runs(metadata={"note": "kept"}).runs] == [ids["finished"]]
    assert client.submit("main", "quick:finished", idempotency_key="once").id == ids["finished"]
    assert runs["failed"].info().error.code == "max_steps"
    assert {run.export()["status"] for run in runs.values()} == set(Status) - {Status.CANCELLED}
    for name in ("approval", "second turn"):
        approve(runs[name])
    runs["question"].answer(runs["question"].pending()[0].id, "me")
    runs["budget"].top_up(Budget(tokens=100_000))
    runs["failed"].retry(max_steps=10)


def approve(run):
    run.approve(until(run.pending)[0].id)


def assert_finished(client, ids, outputs):
    assert {name: client.get(ids[name]).result(60) for name in outputs} == outputs
    items = client.batch(ids["batch"]).results(60)
    assert {item.key: item.output for item in items} == {"ended": "item done", "running": "item done"}
    assert len(client.thread("talk", tenant="acme").history()) == 8


def calls_made(fleet):
    return Counter(entry["name"] for entry in fleet.ledger.entries())


def test_the_dump_of_format_1_is_opened_and_finished(fleet):
    ids = dumps.restore(fleet.store, DUMPS[1])["ids"]
    read_and_answer(fleet.client, ids)

    fleet.ledger.open("restored")
    fleet.start("tests.compat.agents")

    assert_finished(fleet.client, ids, OUTPUTS)
    assert calls_made(fleet) == {"model": 12} | dict.fromkeys(UNFINISHED.split(", "), 1)


@pytest.fixture
def stage(fleet, monkeypatch):
    monkeypatch.setenv("AGENTQ_REDIS_URL", fleet.environment["AGENTQ_REDIS_URL"])
    with Stage(fleet) as stage:
        yield stage


def restore_beside_redis(stage, dump):
    for name, text in dump["files"].items():
        (stage.files / name).parent.mkdir(parents=True, exist_ok=True)
        (stage.files / name).write_text(text)
    with anthropic.Anthropic(base_url=stage.anthropic.url, api_key=stage.fleet.environment["ANTHROPIC_API_KEY"]) as sdk:
        sdk.messages.batches.create(requests=dump["message_batch"]["requests"])
    stage.anthropic.batches[0].id, stage.anthropic.hold_batches = dump["message_batch"]["id"], False


def finish_the_projects_task(fleet, result):
    """Calls the link in the task's message, as the project's worker would."""
    message = json.loads(fleet.store.redis.rpop(f"{fleet.namespace}.project"))
    (link,) = json.loads(base64.b64decode(message["body"]))[2]["callbacks"]
    headers = {name: address | {"namespace": fleet.namespace} for name, address in link["options"]["headers"].items()}
    assert link["task"] == replies.reply.name
    replies.reply.push_request(**headers)
    try:
        replies.reply.run(result)
    finally:
        replies.reply.pop_request()


def test_the_dump_of_format_2_is_opened_and_finished(fleet, stage):
    dump, client, store = dumps.restore(fleet.store, DUMPS[2], stage.receiver), stage.client, fleet.store
    restore_beside_redis(stage, dump)
    ids = dump["ids"]
    runs = {name: client.get(id) for name, id in ids.items() if not name.endswith("batch")}

    read_and_answer(client, ids)
    assert all(run.export()["id"] == run.id for run in runs.values())
    assert "ValueError: It broke." in runs["traceback"].info().error.traceback
    assert runs["unpriced"].info().error.code == "unknown_price"
    first, second = runs["finished"].model_calls()
    assert (first.request.messages[0].text, second.reply.text) == ("quick:finished", "finished done")
    (kept,) = runs["long result"].files.list()
    assert runs["long result"].files.read(kept).decode() == REPORT
    assert runs["fallback"].history()[1].provider == "openai"
    assert runs["paused"].info().paused
    assert [thread.name for thread in client.threads(tenant="acme").threads] == ["talk"]
    assert ids["batch"] in [batch.id for batch in client.batches(agent="main").batches]
    assert {run.id for run in client.runs(waiting_for="callback").runs} == {ids["deferred"]}
    assert api_keys.find(store, dump["api_key"]).role == api_keys.find_login(store, dump["login"]).role == "approver"
    assert prices.overrides(store)["scripted"].input == 1000
    assert [removal.by for removal in removals.read(store)] == ["ann"]

    for name in ("map", "secrets", "files", "values", "webhook"):
        release(runs[name])
    release(client.batch(ids["files batch"]).run("0"))
    for name in ("plan", "fallback", "handed", "steered"):
        approve(runs[name])
    runs["paused"].resume()
    client.complete(dump["callback_token"], "second rendered")
    finish_the_projects_task(fleet, "invoiced")
    fleet.ledger.open("restored")
    stage.start(AGENTQ_ARCHIVE_URL=stage.archive_url)
    approve(runs["steered"])

    outputs = {
        "suspect": "suspect done",
        "map": [0, 1, 2],
        "child run": "ended, released",
        "secrets": "password 2030-01-07",
        "files": "GIVEN",
        "plan": "Swept.",
        "fallback": "fallback done",
        "paused": "paused done",
        "resuming": "resuming done",
        "deferred": "first rendered, second rendered",
        "task": "invoiced",
        "at a cap": "one done",
        "behind a cap": "two done",
        "handed": "handed done",
        **dict.fromkeys(("steered", "joined", "steer"), "One. Two. Three."),
        **dict.fromkeys(("batched call", "gathering", "backing off"), "Claude."),
        "rated": "Yes.",
        "webhook": "released",
        "scheduled": "scheduled",
        "archived": "copied",
        **{f"in line {number}": str(number) for number in range(10)},
    }
    assert_finished(client, ids, OUTPUTS | outputs)
    assert runs["values"].result(60) == {"due": "2030-01-07", "seats": [4, 5], "rows": ROWS}
    assert client.get(ids["values"], output=dict).result(60) == DETAILS | {"rows": ROWS}
    assert [client.get(ids[name], output=dict).result(60) for name in ("typed output", "fork")] == [DETAILS] * 2
    assert client.batch(ids["files batch"]).run("0").result(60) == "for all"
    until(lambda: (ids["webhook"], "run.succeeded") in stage.webhooks)
    assert runs["reviving"].result(60).startswith(ROWS[0])
    assert sorted(item.output for item in client.batch(ids["queued batch"]).results(60)) == ["a", "b"]
    assert client.thread("handed").history()[0].text == "Imported."
    assert {run.status for run in client.runs(parent=ids["closing"]).runs} == {Status.SUCCEEDED, Status.CANCELLED}
    for name in ("map", "owes on_end"):
        until((fleet.folder / f"{ids[name]} {runs[name].status()}.gate").exists, f"on_end of {name}")
    settle(client)
    assert (ids["owes a copy"], "cancelled") in sql(stage.archive_client, "SELECT run_id, status FROM agentq_runs")

    guarded = [f"guarded {name}" for name in ("fallback", "paused", "resuming", "handed")]
    unfinished = [*UNFINISHED.split(", "), *guarded, "slow suspect", "slow one", "slow two"]
    assert calls_made(fleet) == {"model": 20, "guarded steered": 2} | dict.fromkeys(unfinished, 1)
    assert [len(batch.requests) for batch in stage.anthropic.batches] == [1, 1]
    assert (len(stage.anthropic.requests), len(stage.openai.requests), stage.openai.refusals) == (3, 1, [])


def family_of(name, templates):
    """The name of the template that says the most about it."""
    fitting = [
        family for family, template in templates.items() if re.fullmatch(template.replace("%s", ".+"), name, re.DOTALL)
    ]
    return max(fitting, key=lambda family: len(templates[family].replace("%s", "")))


def test_every_kind_of_key_index_step_and_private_entry_is_in_a_dump():
    """Make the newest dump again with a run that has the missing one. If that format is released, add a dump."""
    found = set()
    for path in DUMPS.values():
        for key, stored in json.loads(path.read_text())["keys"].items():
            if key.startswith("NAMESPACE:"):
                found.add(family := family_of(key.removeprefix("NAMESPACE:"), schema.KEYS))
                if family == "steps":
                    found |= {f"{json.loads(step)['kind']} step" for step in stored["value"][1::2]}
                elif family == "index":
                    found.add(family_of(key.removeprefix("NAMESPACE:index:"), schema.INDEXES) + " index")
                elif family == "events":
                    found |= {fields[1] for _, fields in stored["value"]}

    channels = {name for name in schema.KEYS if name.startswith("has_")}
    keys, steps = schema.KEYS.keys() - channels - {"named"}, {f"{kind} step" for kind in get_args(schema.StepKind)}
    assert "named" not in found, "A dump has a key that the schema has lost."
    assert {*keys, *steps, *(f"{name} index" for name in schema.INDEXES), *schema.Private} - found == set()


def test_runs_in_a_newer_format_are_left_alone_and_hold_up_no_other(fleet):
    (first,) = fleet.start("tests.compat.agents")
    first.kill()
    store, redis = fleet.store, fleet.store.redis
    # More than a page of a sweep, in the timers and in a lane.
    newer = [fleet.client.submit("main", "quick:newer", start_at=start) for start in (None, 0.01) for _ in range(101)]
    for run in newer:
        record = json.loads(redis.hget(store.key("run", run.id), "record"))
        redis.hset(store.key("run", run.id), "record", json.dumps(record | {"format": schema.FORMAT + 1}))

    def stored():
        return [redis.hgetall(store.key(name, run.id)) for run in newer for name in ("run", "steps")]

    before = stored()
    timed = fleet.client.submit("main", "quick:timed", start_at=0.01)
    (worker,) = fleet.start("tests.compat.agents")
    assert timed.result(60) == "timed done"
    fleet.client._core.store._send = lambda wakeups: None
    assert fleet.client.submit("main", "quick:unsent").result(60) == "unsent done"

    message = f"stored in format {schema.FORMAT + 1}.*Upgrade agentq"
    for action in (newer[0].status, newer[0].cancel, newer[0].retry, newer[0].delete):
        with pytest.raises(Conflict, match=message):
            action()
    until(lambda: "Upgrade agentq" in worker.log.read_text())
    assert stored() == before
    assert redis.zcard(store.key("timers")) == 101
    assert fleet.ledger.count("quick newer") == 0
    assert len(fleet.client.runs().runs) == 2
