"""Messages and replies that come twice, never, or broken."""

import base64
import json
import uuid

from agentq.celery.patches.outbox import Outbox
from tests.faults.agents import OPENING, answer, nested_answer
from tests.support.waiting import events_of, until


def test_when_every_message_comes_twice_nothing_runs_twice(rig, monkeypatch):
    rig.configure(lease_seconds=10)
    for _ in range(2):
        rig.worker(faults="twice")
    publish = Outbox.publish
    monkeypatch.setattr(Outbox, "publish", lambda *args, **options: [publish(*args, **options) for _ in range(2)])

    started = {
        agent: rig.submit(agent, [f"{agent}1", f"{agent}2"], [f"{agent}3", f"helper:{agent}4"], agent=agent)
        for agent in ("parallel", "sequential", "function")
    }
    nested = rig.client.submit("nested", "n")

    for agent, run in started.items():
        assert run.result(60) == f"{answer(f'{agent}1', f'{agent}2', f'{agent}3')}, {answer(f'{agent}4')}"
        assert len(events_of(run, "run_started", "run_ended")) == 2
    assert nested.result(60) == nested_answer("n")
    # A condition is only looked at, and two dispatchers may look.
    assert rig.repeats().keys() <= {"edge n"}
    assert rig.ledger.count("doubled") > 50


def test_when_the_reply_to_every_commit_is_lost_nothing_runs_or_is_billed_twice(rig):
    rig.configure(lease_seconds=1)
    rig.worker(faults="lost-replies")

    run = rig.submit("r", ["a", "single:b"])

    assert run.result(90) == answer("a", "b")
    assert rig.counts() == dict.fromkeys(["a", "b", "model r 1", "model r 2"], 1)
    assert run.info().model_calls == len(events_of(run, "model_finished")) == 2
    assert "".join(event.text for event in events_of(run, "text_delta")) == answer("a", "b")
    assert rig.ledger.count("reply lost") >= 12


def test_a_malformed_message_is_set_aside_and_the_one_behind_it_runs(rig):
    worker = rig.worker("-c", "1")
    queue = f"{rig.namespace}.parallel"
    task = {"task": "agentq.step", "id": "1"}
    malformed = [
        b"not JSON",
        b"\xff\xfe",
        b"[" * 100_000,
        b"[1, 2]",
        b"null",
        b"{}",
        b'{"__type__": "unheard of", "__value__": 1}',
        _message(queue, task, "[[], {}]"),
        _message(queue, {"task": "agentq.step"}, "[[], {}, {}]"),
        _message(queue, task, "not JSON"),
        _message(queue, task, "[[], {}, {}]", "application/x-python-serialize"),
        _message(queue, {}, '{"hello": 1}'),
        _message(queue, {}, "not JSON"),
    ]
    # These are tasks, so they fail as tasks do.
    ours = task | {"agentq_namespace": rig.namespace}
    senseless = [
        _message(queue, {"task": "unheard.of", "id": "2"}, "[[], {}, {}]"),
        _message(queue, ours, '[[], {"run": ["a"], "step": null}, {}]'),
        _message(queue, ours, '[[], {"run": "no such", "step": ""}, {}]'),
    ]

    rig.store.command("LPUSH", queue, *malformed, *senseless)

    assert rig.submit("r").result(60) == OPENING
    assert rig.store.command("LLEN", rig.store.key("malformed")) == len(malformed)
    assert worker.log.read_text().count("A malformed message was set aside") == len(malformed)
    until(lambda: not any(queue.encode() in held for held in rig.store.command("HVALS", "unacked")), "the acks")
    assert worker.alive


def _message(queue, headers, body, content_type="application/json"):
    delivery = {"exchange": "", "routing_key": queue}
    properties = {"delivery_tag": uuid.uuid4().hex, "delivery_info": delivery, "body_encoding": "base64"}
    encoding = {"content-type": content_type, "content-encoding": "utf-8"}
    return json.dumps(
        {"body": base64.b64encode(body.encode()).decode(), "headers": headers, "properties": properties} | encoding
    )
