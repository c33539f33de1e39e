from decimal import Decimal

from agentq import Client, Status
from tests.support.waiting import PATIENCE, until
from workers.invoices import Report

APP, COUNT = "tests.apps.invoices", 24


def test_beat_starts_the_pipeline_which_survives_kills_in_an_item_and_in_its_end_hook(fleet, redis_url, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    for number in range(COUNT):
        (inbox / f"{number:02}.txt").write_text(f"vendor-{number} {number}.10+0.20={number}.30")
    (inbox / "sum.txt").write_text("careless 1+1=3")
    (inbox / "scan.pdf").write_bytes(b"\xff\x00\xfe")
    fleet.client.close()
    fleet.client = client = Client(redis_url, namespace=fleet.namespace, files_url=str(tmp_path / "files"))
    ledger = fleet.ledger
    fleet.configure(files_url=tmp_path / "files")
    (beating,) = fleet.start(APP, "-B", "-s", "schedule", "-l", "INFO")

    until(lambda: ledger.count("vendor-7") and "was skipped" in beating.log.read_text())
    fleet.start(APP, count=2)
    beating.kill()
    (summary,) = client.runs(agent="invoices").runs
    run = client.get(summary.id)

    assert run.result(PATIENCE) == f"{COUNT} read, and 2 to look at in report.json."
    report = Report.model_validate_json(run.files.read("report.json"))
    assert [invoice.total for invoice in report.invoices.values()] == [Decimal(f"{n}.30") for n in range(COUNT)]
    assert list(report.problems) == ["inbox/scan.pdf", "inbox/sum.txt"]
    assert "do not add up to 3" in report.problems["inbox/sum.txt"]
    assert len(client.runs(parent=run.id).runs) == COUNT + 2
    assert ledger.count("vendor-7") == 2
    assert "raised unexpected: Conflict" not in beating.log.read_text()

    fleet.worker_with(until(lambda: ledger.entries("second hook"))[0]["pid"]).kill()

    def calls(name):
        return [entry.get("status") for entry in ledger.entries(name) if entry["run"] == run.id]

    until(lambda: len(calls("second hook")) == 2)
    assert (calls("first hook"), calls("second hook")) == ([None], [Status.SUCCEEDED] * 2)
