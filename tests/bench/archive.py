"""How a page of the list and one run's view grow with the archive, on PostgreSQL and through the viewer."""

import hashlib
import statistics
import time
from contextlib import ExitStack

import psycopg

from agentq import Agent, App
from agentq.archive import tables
from agentq.testing import ScriptedModel
from tests.archive.kit import PRICES, leave_redis
from tests.server.serving import serving, settings_of
from tests.support.postgres import Postgres

SIZES = (1000, 1_000_000)
ROUNDS = 31

# Each copy of the one real run gets an id and a time of its own. Rows that only a view reads are copied without their
# content, which would fill the disk and which no index holds, but for the runs that are viewed.
_CHANGED = {
    "run_id": "id",
    "space": "id",
    "sequence": "t.sequence - n",
    "created_at": "t.created_at - n * interval '1 second'",
    "owner": "'run ' || id || ' ' || (%(sequence)s - n)",
    "key": "replace(t.key, %(id)s, id)",
    "name": "CASE WHEN t.name LIKE 'tenant:%%' AND n %% 100 > 0 THEN t.name || n %% 100 ELSE t.name END",
    "record": "replace(replace(t.record, %(id)s, id), %(sequence)s::text, (t.sequence - n)::text)",
    "content": "CASE WHEN n %% %(every)s = 0 THEN replace(t.content, %(id)s, id) ELSE '[]' END",
    "value": "CASE WHEN n %% %(every)s = 0 THEN t.value ELSE '' END",
}


def archived_runs():
    """Milliseconds at each size, and the ratio. The two take turns, and each view is of a run that is not in Redis."""
    with Postgres() as postgres, ExitStack() as stack:
        sides = [_filled(stack, postgres.new_database(), size) for size in SIZES]
        times = {}
        for round in range(ROUNDS):
            for size, (http, ids, middle) in zip(SIZES, sides, strict=True):
                paths = {
                    "first page": "/",
                    "a page half-way": f"/?after={middle}",
                    "a tenant's page": "/v1/runs?tenant=acme&status=succeeded&agent=chat&limit=10",
                    "a run's view": f"/runs/{ids[round]}",
                }
                for name, path in paths.items():
                    began = time.perf_counter()
                    http.get(path).raise_for_status()
                    times.setdefault(name, {}).setdefault(size, []).append(1000 * (time.perf_counter() - began))
    figures = {}
    for name, by_size in times.items():
        small, large = (statistics.median(by_size[size]) for size in SIZES)
        figures |= {f"{name}: ms at 1,000": small, f"{name}: ms at 1,000,000": large, f"{name}: ratio": large / small}
    return figures


def _filled(stack, url, size):
    chat = Agent("chat", model=ScriptedModel(default="Hello. " * 20))
    client = stack.enter_context(App(chat, archive_url=url, prices=PRICES).local())
    run = client.submit("chat", "Hello?", tenant="acme")
    run.result(60)
    record, every = run._record(), size // (ROUNDS + 1)
    leave_redis(client)
    inserts = [
        f"{table.name}_copies AS (INSERT INTO {table.name} ({', '.join(table.c.keys())}) "
        f"SELECT {', '.join(_CHANGED.get(name, f't.{name}') for name in table.c.keys())} FROM {table.name} t, copies)"  # noqa: SIM118
        for table in (tables.runs, tables.model_calls, tables.listings, tables.keys, tables.entries)
    ]
    copies = "copies AS (SELECT n, md5(n::text) AS id FROM generate_series(1, %(size)s - 1) n)"
    values = {"id": run.id, "sequence": record.sequence, "size": size, "every": every}
    with psycopg.connect(url, autocommit=True, cursor_factory=psycopg.ClientCursor) as database:
        database.execute(f"WITH {', '.join([copies, *inserts])} SELECT 1", values)
        database.execute("ANALYZE")
        assert database.execute("SELECT count(*) FROM agentq_runs").fetchone() == (size,)
    ids = [hashlib.md5(f"{every * number}".encode()).hexdigest() for number in range(1, ROUNDS + 1)]
    return stack.enter_context(serving(settings_of(client))), ids, record.sequence - size // 2
