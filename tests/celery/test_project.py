"""Tasks of the project's own Celery app go to its broker, by its routes."""

import os
import subprocess
import sys

import pytest

from tests.support.waiting import PATIENCE, until

PLACES = ("plain", "own thread", "condition", "async", "to_thread")
WAYS = {"delay": "receipt", "group": "receipt", "chain": "receipt", "chord": "receipt"}
WAYS |= {"by name": "by_name", "signature": "by_name"}
EVERY_TASK = sorted((task, f"{place} {way}") for place in PLACES for way, task in WAYS.items())


@pytest.mark.parametrize("pool", ["threads", "prefork"])
def test_what_a_step_sends_goes_to_the_projects_broker(house, pool):
    house.start("-P", pool, "-c", "1")

    house.client.submit("sender", "go").result(PATIENCE)

    assert sorted(house.sent_to_the_project()) == EVERY_TASK


def test_so_does_what_an_invoked_agent_sends(house):
    program = "from tests.apps.household import app; app.agents['sender'].invoke('go')"

    subprocess.run([sys.executable, "-c", program], env=os.environ | house.fleet.environment, check=True)

    assert sorted(house.sent_to_the_project()) == EVERY_TASK


def test_links_go_to_the_project_if_it_has_the_task_or_a_route_for_it(house):
    house.start()
    task, elsewhere = house.sender.signature, f"{house.fleet.namespace}-other"

    house.job("a").apply_async(link=[task("receipt"), task("by_name"), task("decorated")])
    (house.job("b") | task("receipt", ("chained",))).delay()
    house.job("c").apply_async(link=task("foreign", queue=elsewhere))
    failed = house.job("fail").apply_async(link_error=task("alarm"))
    refused = house.job(7).apply_async(link_error=task("by_name"))

    expected = {("receipt", "A"), ("by_name", "A"), ("decorated", "A"), ("receipt", "B", "chained")}
    expected |= {("alarm", failed.id), ("by_name", refused.id)}
    until(lambda: len(house.sent_to_the_project()) >= len(expected), "the links being sent")
    assert set(house.sent_to_the_project()) == expected
    until(lambda: house.fleet.store.command("LLEN", elsewhere) == 1, "the other service's link being sent")
