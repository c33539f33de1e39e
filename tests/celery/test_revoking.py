"""`revoke()` and Flower's revoke cancel the run."""

import json
import urllib.request

import pytest
from celery.exceptions import TaskRevokedError

from agentq.core.network import free_port
from tests.operations.programs import AGENTQ, basic, fetch, running
from tests.support.waiting import PATIENCE, until


def cancelled(run):
    until(lambda: run.status().ended, "the run ending")
    return (run.status(), run.info().error.message) == ("cancelled", "Its Celery task was revoked.")


def test_revoking_a_runs_id_cancels_it_while_it_is_queued_or_waiting(house):
    house.start()
    result = house.job("ask").delay()
    waiting = house.client.get(until(lambda: house.client.runs(status="waiting").runs)[0].id)
    queued, bystander = house.client.submit("job", "x", start_at=3600), house.client.submit("job", "ask")

    result.revoke()
    house.sender.control.revoke([queued.id, "no such task", "run:odd id", "\N{SNOWMAN}"], terminate=True)

    assert cancelled(waiting) and cancelled(queued)
    until(lambda: not house.fleet.store.command("EXISTS", house.fleet.store.key("steps", waiting.id)), "the notice")
    with pytest.raises(TaskRevokedError):
        result.get(PATIENCE)
    assert not bystander.status().ended


@pytest.mark.parametrize("pool", ["threads", "prefork"])
def test_terminating_a_steps_task_cancels_its_run_and_is_no_crash(house, pool):
    worker = house.start("-P", pool, "-c", "1")
    run = house.client.submit("job", "hang")
    until(lambda: house.fleet.ledger.count("hangs"))
    (task,) = until(lambda: (house.sender.control.inspect([worker.name]).active() or {}).get(worker.name))

    house.sender.control.terminate(task["id"])

    assert cancelled(run)
    assert house.client.submit("job", "next").result(PATIENCE) == "NEXT"
    assert house.fleet.ledger.count("hangs") == 1 and "NotImplementedError" not in worker.log.read_text()


def test_revoking_a_step_whose_message_is_in_the_broker_cancels_its_run(house):
    worker, queue = house.start(), f"{house.fleet.namespace}.job"
    run = house.client.submit("job", "ask")
    (question,) = until(run.pending)
    until(lambda: house.sender.control.cancel_consumer(queue, destination=[worker.name], reply=True))
    # A message that comes just after the cancel may still be taken, and is then put back.
    run.answer(question.id, "yes")
    message = until(lambda: house.fleet.store.command("LINDEX", queue, 0))

    house.sender.control.revoke(json.loads(message)["headers"]["id"])
    house.sender.control.add_consumer(queue, destination=[worker.name])

    assert cancelled(run)


def test_flowers_revoke_cancels_the_run(house):
    port, login = free_port(), "operator:letmein"
    url, environment = f"http://127.0.0.1:{port}", house.fleet.environment | {"FLOWER_BASIC_AUTH": login}
    with running([AGENTQ, "flower", "--port", str(port)], house.fleet.folder / "flower.log", environment) as flower:
        house.start()
        flower.until(lambda: fetch(f"{url}/healthcheck")[0] == 200, "Flower being up")
        run = house.client.submit("job", "ask")
        until(run.pending)

        request = urllib.request.Request(
            f"{url}/api/task/revoke/{run.id}", b"terminate=true", {"Authorization": basic(login)}
        )
        urllib.request.urlopen(request).close()

        assert cancelled(run)
