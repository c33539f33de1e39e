"""Usage and erasure through the command line, HTTP and the viewer."""

import csv
import io
import re
from datetime import date

import pytest

from agentq import Agent
from agentq.core.money import dollars
from agentq.server.viewer import chart
from agentq.store import short_ids
from agentq.testing import ScriptedModel
from tests.archive.kit import PRICES, boss, leave_redis, lose_redis
from tests.cli.conftest import agentq  # noqa: F401
from tests.server.serving import serving, settings_of
from tests.support.waiting import PATIENCE

SLY = '=HYPERLINK("x")<b>\x1b[2J'


@pytest.fixture
def client(archiving, sqlite_url):
    client = archiving(sqlite_url, boss(), prices=PRICES)
    for tenant in ("acme", "acme", SLY):
        client.submit("boss", "Go.", tenant=tenant, thread="t").result(PATIENCE)
    leave_redis(client)
    return client


def test_the_commands_sum_usage_in_three_forms_and_erase(client, agentq, monkeypatch):  # noqa: F811
    for name in ("redis_url", "namespace", "archive_url", "files_url"):
        monkeypatch.setenv(f"AGENTQ_{name.upper()}", getattr(client._core.settings, name))

    table, as_json = agentq("usage", "--since", "1d").out, agentq("usage", "--by", "tenant,agent", "--json").json
    rows = list(csv.DictReader(io.StringIO(agentq("usage", "--csv").out)))

    assert re.search(rf"acme +4 +4 .* {re.escape(dollars(client.usage()[1].cost_usd))}", table)
    assert "\x1b" not in table
    assert [(row["tenant"], row["agent"]) for row in as_json[2:]] == [("acme", "boss"), ("acme", "echo")]
    assert [(row["tenant"][:3], row["runs"]) for row in rows] == [("'=H", "2"), ("acm", "4")]
    assert "Say what to erase" in agentq("erase").err
    assert re.match(r"Erased the tenant 'acme':\n4 +runs\n1 +threads", agentq("erase", "--tenant", "acme").out)
    agentq("thread", "delete", "t", "--tenant", SLY, "--by", "ann")
    assert re.search(r"ann +deleted a thread\n.* erased a tenant: runs=4", agentq("removals").out)
    assert [row["by"] for row in agentq("removals", "--tenant", SLY, "--json").json] == ["ann"]
    assert agentq("erase", "--tenant", "acme", "--thread", "t").out.startswith("Nothing is stored of the thread 't' of")


def test_the_usage_table_does_not_show_calls_without_a_price_as_free(local, agentq, monkeypatch):  # noqa: F811
    client = local(boss())
    client.submit("boss", "Go.").result(PATIENCE)
    for name in ("redis_url", "namespace"):
        monkeypatch.setenv(f"AGENTQ_{name.upper()}", getattr(client._core.settings, name))

    assert agentq("usage").out.split()[-1] == "unknown"


def test_an_archived_run_or_batch_is_found_by_its_short_id_and_only_for_its_tenant(client):
    batch = client.submit_many("echo", ["Go."], tenant="acme")
    (item,) = batch.results(PATIENCE)
    lose_redis(client)

    for kind, id in (("run", item.run_id), ("batch", batch.id)):
        stores = [client._core.store.of_tenant(tenant) for tenant in (None, "acme", "globex")]
        assert [short_ids.completed(store, kind, short_ids.short(id)) for store in stores] == [[id], [id], []]


def test_the_server_gives_usage_shows_archived_runs_and_erases(client):
    with serving(settings_of(client)) as http:
        summed = http.get("/v1/usage", params={"by": ["tenant", "day"], "tenant": "acme"}).json()
        sheet, page = http.get("/v1/usage?format=csv"), http.get("/usage").text
        run = client.runs(agent="boss").runs[0]

        assert [(row["tenant"], row["runs"]) for row in summed] == [("acme", 4)]
        assert (sheet.headers["content-type"], sheet.text[:9]) == ("text/csv; charset=utf-8", '\ufeff"tenant"')
        assert (page.count("<rect"), "<b>" in page, "&lt;b&gt;" in page) == (2, False, True)
        assert http.get("/usage?by=model&show=runs&format=csv").text.count("scripted") == 1
        assert http.get("/v1/usage?since=soon").json()["field"] == "since"
        for path in ("/", f"/runs/{run.id}", f"/v1/runs/{run.id}/export", f"/v1/runs/{run.id}/events"):
            leave_redis(client)
            assert run.id in http.get(path).raise_for_status().text
        assert http.post("/v1/erase", json={}).status_code == 422
        assert http.post("/v1/erase", json={"tenant": SLY}).json()["runs"] == 2
        assert http.get(f"/v1/runs/{run.id}").status_code == 404


def test_a_row_whose_calls_had_no_price_does_not_look_free(local, agentq, monkeypatch):  # noqa: F811
    client = local(boss(), Agent("odd", model=ScriptedModel("Done.", name="rare")), prices=PRICES)
    for name in ("boss", "odd"):
        client.submit(name, "Go.", tenant=name).result(PATIENCE)
    monkeypatch.setenv("AGENTQ_REDIS_URL", client._core.settings.redis_url)
    monkeypatch.setenv("AGENTQ_NAMESPACE", client._core.settings.namespace)

    costs = {line.split()[0]: line.split()[-1] for line in agentq("usage").out.splitlines()}

    assert (costs["boss"][0], costs["odd"]) == ("$", "unknown")
    with serving(settings_of(client)) as http:
        pages = [http.get(f"/usage?tenant={name}").text for name in ("boss", "odd")]
    assert [("$" in page, ">no price<" in page) for page in pages] == [(True, False), (False, True)]


def test_a_chart_stays_within_its_frame_however_many_days_and_tenants():
    points = [(date(2020 + number, 1, 1), f"tenant {number}", 10.0**-number) for number in range(10)]

    drawn = chart.draw(points, date(1970, 1, 1), date(2030, 1, 1))

    assert [series.name for series in drawn.series][-2:] == ["tenant 5", "4 more"]
    assert sum(block.amount for block in drawn.blocks) == pytest.approx(sum(amount for _, _, amount in points))
    assert all(block.y >= chart.TOP - 0.01 and block.x + block.width <= chart.WIDTH for block in drawn.blocks)
