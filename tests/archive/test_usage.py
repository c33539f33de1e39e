import csv
import io
from datetime import UTC, datetime, timedelta

import pytest

from agentq import Agent, Context, InvalidInput, RunFailed
from agentq.client.usage import UsageRow, as_csv
from agentq.testing import ScriptedModel
from tests.archive.kit import PRICES, boss, leave_redis, settle, store_of
from tests.support.runs import failure_of
from tests.support.waiting import PATIENCE, until

EVERY_WAY = ["tenant", "agent", "model", "day", "tenant,model", ["day", "agent"], []]


def office():
    """A parent that calls a priced model, and whose child calls one with no price."""
    helper = Agent("helper", model=ScriptedModel(default="Done.", name="unknown"))

    def lead(ctx: Context, text: str) -> str:
        ctx.llm.call(text)
        if text == "fail" and not ctx.secrets.get("again"):
            raise RunFailed("No.")
        return ctx.ask("Go on?") if text in ("hold", "fail") else ctx.run(helper, text)

    return Agent("lead", strategy=lead, model=ScriptedModel(default="Fine.")), helper, boss()


def work(client):
    runs = [client.submit("lead", "Go.", tenant=tenant) for tenant in ("acme", "acme", None)]
    runs.append(client.submit("helper", "Go.", tenant="zenith"))
    for run in runs:
        run.result(PATIENCE)
    runs.append(client.submit("lead", "hold", tenant="zenith"))
    until(runs[-1].pending)
    return [run.info() for run in runs]


def test_usage_counts_each_call_once_and_includes_unfinished_runs(local):
    client = local(*office(), prices=PRICES)
    tops = work(client)

    by_tenant, by_model = client.usage(), client.usage(by="model")

    assert [(row.tenant, row.runs, row.model_calls, row.unpriced_calls) for row in by_tenant] == [
        (None, 2, 2, 1),
        ("acme", 4, 4, 2),
        ("zenith", 2, 2, 1),
    ]
    assert by_tenant[1].input_tokens == tops[0].usage.input_tokens + tops[1].usage.input_tokens
    priced, unknown = by_model
    assert (priced.model, priced.runs, unknown.model, unknown.runs, unknown.cost_usd) == (
        "scripted",
        4,
        "unknown",
        4,
        0,
    )
    assert priced.cost_usd == pytest.approx(priced.input_tokens * 0.001 + priced.output_tokens * 0.002)
    assert [row.agent for row in client.usage(by="agent", tenant="acme", agent="helper")] == ["helper"]
    assert {row.day for row in client.usage(by="day")} <= {tops[0].created_at.date(), datetime.now(UTC).date()}


def test_the_archive_gives_the_sums_that_redis_does(archiving, archive_url):
    client = archiving(archive_url, *office(), prices=PRICES)
    middle = work(client)[3].created_at
    filters = [{}, {"since": middle}, {"until": middle}, {"tenant": "acme"}, {"agent": "helper"}]

    def sums():
        return [client.usage(by=by, **only) for by in EVERY_WAY for only in filters]

    settle(client)
    store_of(client).has_archive = False
    of_redis = sums()
    store_of(client).has_archive = True

    assert sums() == of_redis
    leave_redis(client)
    assert sums() == of_redis
    assert client.usage(since=datetime.now(UTC) + timedelta(seconds=5)) == client.usage(until="2020-01") == []


def test_a_retried_run_that_both_stores_have_counts_once(archiving, archive_url):
    client = archiving(archive_url, *office(), prices=PRICES)
    failure_of(run := client.submit("lead", "fail"))
    leave_redis(client)

    run.retry(secrets={"again": "with feeling"})
    until(run.pending)

    assert [(row.runs, row.model_calls) for row in client.usage()] == [(1, run.info().model_calls)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"by": "tenants"}, "Did you mean 'tenant'"),
        ({"since": datetime(2030, 1, 1)}, "a time with its zone"),
        ({"until": "last week"}, "until must be a day"),
        ({"since": "2030-02", "until": "2030-01-31"}, "until must not be before since"),
    ],
)
def test_a_bad_query_is_refused_with_its_fix(local, options, words):
    with pytest.raises(InvalidInput, match=words):
        local(boss()).usage(**options)


def test_a_tenants_name_stays_text_in_a_spreadsheet():
    changed = ["=1+1", "+1", "-1", "@x", "\t=1", "\r=1", " =1", "\uff1d1", "007", "1-2", "MAR1", "TRUE", "'quoted"]
    kept = ["acme", 'a",=1', "a;=1\n=2", "Ærø", "市場", "marketing"]

    written = as_csv([UsageRow(tenant=name, cost_usd=1e-6) for name in changed + kept], ["tenant"])

    rows = list(csv.DictReader(io.StringIO(written, newline="")))
    assert [row["tenant"] for row in rows] == [f"'{name}" for name in changed] + kept
    assert rows[0]["cost_usd"] == "0.000001"
