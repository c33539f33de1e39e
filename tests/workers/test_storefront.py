"""The Django example, with its web server and both kinds of worker as processes. Only the model is scripted."""

import os
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing

import httpx2
import pytest

from agentq.core.network import free_port
from agentq.testing import ScriptedModel, call
from tests.operations.programs import running
from tests.server.serving import listening
from tests.support import rabbitmq
from tests.support.runs import last_results
from tests.support.waiting import PATIENCE, until

DJANGO = [sys.executable, "-m", "django"]
TRANSACTIONS = """
from contextlib import suppress
from django.db import transaction
from agentq import InvalidInput
from workers.storefront.views import agents

with suppress(ZeroDivisionError), transaction.atomic():
    agents.submit_on_commit("orders", "rolled back")
    1 / 0
with transaction.atomic():
    for options in ({"secrets": {"key": "with no secrets_key"}}, {"idempotency_key": "k"}, {"max_steps": 0}):
        with suppress(InvalidInput):
            agents.submit_on_commit("orders", "refused at once", **options)
            raise AssertionError(options)
    run = agents.submit_on_commit("orders", "committed", start_at=3600)
    assert not agents.runs().runs
assert [found.id for found in agents.runs().runs] == [run.id]
"""


@pytest.fixture
def environment(fleet):
    fleet.environment |= {
        "DJANGO_SETTINGS_MODULE": "workers.storefront.settings",
        "STOREFRONT_DB": str(fleet.folder / "db"),
    }
    return fleet.environment


@pytest.fixture(params=["redis", "rabbitmq"])
def broker_url(request, redis_url, tmp_path):
    with ExitStack() as stack:
        on_redis = request.param == "redis"
        yield redis_url.removesuffix("0") + "4" if on_redis else stack.enter_context(rabbitmq.serving(tmp_path))


def test_a_view_enqueues_a_tool_uses_the_orm_and_an_old_task_is_a_tool(fleet, environment, broker_url, api):
    model = ScriptedModel([call("my_orders"), call("send_invoice", number="A-1")], last_results)
    environment |= {"STOREFRONT_BROKER_URL": broker_url, "ANTHROPIC_BASE_URL": api(model).url}
    subprocess.run([*DJANGO, "migrate", "--run-syncdb"], env=os.environ | environment, check=True)
    own_worker = [sys.executable, "-m", "celery", "-A", "workers.storefront", "worker", "-Q", "billing", "-c", "1"]
    port = free_port()
    with (
        closing(sqlite3.connect(environment["STOREFRONT_DB"], isolation_level=None)) as database,
        running([*own_worker, "--without-mingle"], fleet.folder / "billing.log", environment),
        listening([*DJANGO, "runserver", "--noreload", str(port)], port, fleet.folder, environment),
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE) as http,
    ):
        database.execute("insert into storefront_order values (1, 'A-1', 'ann', 'sent', 0), (2, 'B-2', 'bo', 'new', 0)")
        fleet.start("workers.storefront.agents")

        ticket = http.post("/tickets/", data={"customer": "ann", "text": "My invoice, please."}).json()["ticket"]

        answer = until(lambda: http.get(f"/tickets/{ticket}/").json()["answer"], "the answer")
        assert "sent" in answer and "The invoice for A-1 is on its way." in answer and "B-2" not in answer
        assert database.execute("select invoices_sent from storefront_order").fetchall() == [(1,), (0,)]


def test_a_run_is_stored_when_the_transaction_commits_and_not_after_a_rollback(fleet, environment):
    fleet.start("workers.storefront.agents")

    subprocess.run([*DJANGO, "shell", "-c", TRANSACTIONS], env=os.environ | environment, check=True)
