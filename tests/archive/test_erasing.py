import sqlite3
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest

from agentq import Agent, Client, ConfigError, Context, InvalidInput, Message, NotFound
from agentq.files import removal
from agentq.store import copying, raw_keys, removals, scripts
from tests.archive.kit import boss, leave_redis, live_runs, settle, sql, store_of
from tests.support.runs import echoing, keys_of
from tests.support.waiting import PATIENCE, events_of, until

MARKER, OTHER = "marker-5f1c", "other-9d2e"
EVERYWHERE = {"redis", "archive", "files"}


def remember(ctx: Context, text: str) -> str:
    ctx.memory.set(text, text)
    return text


AGENTS = boss(), Agent("remember", strategy=remember)


def places_of(marker, client, request):
    """Searches all of Redis, the archive's own file or a dump of it, and every stored file."""
    store, found = store_of(client), set()
    keys = sorted(keys_of(client))
    if marker in f"{keys} {list(raw_keys.read(store, keys))}":
        found.add("redis")
    url, dump = store.settings.archive_url or "", b""
    if url.startswith("sqlite"):
        path = Path(url.removeprefix("sqlite:///"))
        # Another process reads it, since closing the file here would drop this process's locks on it.
        dump = subprocess.check_output(["cat", *path.parent.glob(f"{path.name}*")])
    elif url:
        dump = subprocess.check_output([request.getfixturevalue("postgres").programs / "pg_dump", url])
    if marker.encode() in dump:
        found.add("archive")
    folder = Path(store.settings.files_url.removeprefix("file://"), store.settings.namespace)
    if any(marker.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file()):
        found.add("files")
    return found


def leave_traces(client, marker, round):
    """Seven runs, a batch, two threads, four files and a memory, all with the marker."""
    shared = {"tenant": marker, "metadata": {marker: marker}}
    ended = [
        client.submit("boss", marker, idempotency_key=f"{marker} {round}", files={"in.txt": marker.encode()}, **shared),
        client.submit("boss", marker, thread=f"{marker} {round}", **shared),
        client.submit("remember", f"{marker} {round}", **shared),
    ]
    batch = client.submit_many("echo", {marker: marker, "b": "b"}, files={marker: marker.encode()}, **shared)
    client.thread(f"{marker} appended {round}", tenant=marker).append([Message.user(marker * 100)])
    list(batch.results(PATIENCE))
    for run in ended:
        run.result(PATIENCE)


@pytest.mark.parametrize("database", ["sqlite", "postgres", None])
def test_erasing_a_tenant_leaves_its_marker_nowhere_and_others_as_they_were(archiving, request, sqlite_url, database):
    url = request.getfixturevalue("postgres").new_database() if database == "postgres" else database and sqlite_url
    client = archiving(url, *AGENTS)
    for marker in (MARKER, OTHER):
        leave_traces(client, marker, 1)
    if database:
        leave_redis(client)
    leave_traces(client, MARKER, 2)
    unfinished = [client.submit("boss", text, tenant=MARKER, thread="busy") for text in ("hold", MARKER)]
    until(lambda: unfinished[0].pending() and events_of(unfinished[0], "tool_finished"))
    places, others = EVERYWHERE - {None if database else "archive"}, client.runs(tenant=OTHER)
    assert places_of(MARKER, client, request) == places

    erased = client.erase(tenant=MARKER)

    assert dict(erased) == {"runs": 17, "threads": 5, "batches": 2, "files": 9, "memories": 2, "api_keys": 0}
    assert places_of(MARKER, client, request) == set()
    assert places_of(OTHER, client, request) == places
    assert client.runs() == others
    assert {thread.tenant for thread in client.threads().threads} == {OTHER}
    assert [row.tenant for row in client.usage()] == [OTHER]
    assert not any(dict(client.erase(tenant=MARKER)).values())
    client.erase(tenant=OTHER)
    assert [key for key in keys_of(client) if key.startswith(("idem", "archived", "index", "unarchived"))] == []


@pytest.mark.parametrize(
    ("archive_url", "how"), [("postgres", "erase"), ("sqlite", "delete")], indirect=["archive_url"]
)
def test_a_thread_goes_with_its_runs_and_their_children_and_can_begin_again(archiving, archive_url, request, how):
    client = archiving(archive_url, *AGENTS)
    client.submit("boss", OTHER, thread="t").result(PATIENCE)
    client.submit("boss", MARKER, thread="t", tenant="acme").result(PATIENCE)
    leave_redis(client)
    client.submit("boss", MARKER, thread="t", tenant="acme").result(PATIENCE)
    thread = client.thread("t", tenant="acme")

    if how == "erase":
        erased = client.erase(tenant="acme", thread="t")
        assert dict(erased) == {"runs": 4, "threads": 1, "batches": 0, "files": 2, "memories": 0, "api_keys": 0}
    else:
        thread.delete()
        store_of(client).archive.purge()

    assert places_of(MARKER, client, request) == set()
    assert len(client.thread("t").history()) == 4
    client.submit("boss", "Again.", thread="t", tenant="acme").result(PATIENCE)
    assert len(thread.history()) == 4


def test_an_erasure_counts_the_files_that_a_worker_was_quicker_to_remove(local, monkeypatch):
    client, erase_runs = local(*AGENTS), scripts.erase_runs
    client.submit("boss", MARKER, tenant=MARKER, files={"in.txt": b"text"}).result(PATIENCE)

    def then_a_sweep(store, run_ids):
        erase_runs(store, run_ids=run_ids)
        removal.remove_due(store)

    monkeypatch.setattr(scripts, "erase_runs", then_a_sweep)

    assert client.erase(tenant=MARKER).files == 2


def test_an_erasure_clears_the_unused_space_of_sqlites_pages(archiving, sqlite_url, request):
    client = archiving(sqlite_url, echoing())
    client.submit("echo", "x", tenant="acme").result(PATIENCE)
    settle(client)
    # SQLite leaves such bytes only after some splits of a page, so they are planted.
    with closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))) as database:
        database.executescript(
            f"PRAGMA secure_delete = OFF; CREATE TABLE t (text); INSERT INTO t VALUES ('kept'), ('left {MARKER}');"
            "DELETE FROM t WHERE text != 'kept'"
        )
    assert places_of(MARKER, client, request) == {"archive"}

    client.erase(tenant="acme")

    assert places_of(MARKER, client, request) == set()


def test_deleting_an_archived_run_removes_it_from_all_three_and_frees_its_key(archiving, sqlite_url, request):
    client = archiving(sqlite_url, *AGENTS)
    run = client.submit("boss", MARKER, idempotency_key="k")
    run.result(PATIENCE)
    leave_redis(client)

    run.delete()

    store_of(client).archive.purge()
    assert places_of(MARKER, client, request) == set()
    with pytest.raises(NotFound):
        run.status()
    assert client.submit("echo", "x", idempotency_key="k").result(PATIENCE) == "x"


def test_what_a_deleted_run_said_stays_with_its_archived_thread(archiving, sqlite_url):
    client = archiving(sqlite_url, *AGENTS)
    run = client.submit("boss", "Go.", thread="t")
    run.result(PATIENCE)

    run.delete()

    leave_redis(client)
    assert (len(client.thread("t").history()), client.runs().runs) == (4, [])


@pytest.mark.parametrize("moment", ["_copy_space", "_ended"], ids=["half-way", "just before its commit"])
def test_a_copy_that_is_under_way_does_not_bring_an_erased_run_back(archiving, postgres, monkeypatch, moment):
    client = archiving(postgres.new_database(), echoing())
    original, calls, blocked = getattr(copying, moment), [], "SELECT 1 FROM pg_locks WHERE NOT granted"

    def stalling(*arguments):
        answer = original(*arguments)
        calls.append(1)
        if len(calls) == (3 if moment == "_ended" else 1):
            stalled.append(True)
            until(lambda: sql(client, blocked), "the erasure waiting for this copy")
        return answer

    stalled = []
    monkeypatch.setattr(copying, moment, stalling)
    client.submit("echo", MARKER, tenant="acme")
    until(lambda: stalled)

    assert client.erase(tenant="acme").runs == 1

    assert sql(client, "SELECT count(*) FROM agentq_runs UNION SELECT count(*) FROM agentq_entries") == [(0,)]


@pytest.mark.parametrize("where", ["memory", "files"])
def test_a_step_that_outlasts_the_erasure_of_its_tenant_stores_nothing(local, request, where):
    began, erased, ended = threading.Event(), threading.Event(), threading.Event()

    def slow(ctx: Context, text: str) -> str:
        ctx.files.write("early.txt", b"early")
        began.set()
        erased.wait(PATIENCE)
        try:
            ctx.memory.set(text, text) if where == "memory" else ctx.files.write("late.txt", text.encode())
        finally:
            ended.set()
        return text

    client = local(Agent("slow", strategy=slow))
    client.submit("slow", MARKER, tenant="acme")
    assert began.wait(PATIENCE)
    client.erase(tenant="acme", by="ann")
    erased.set()

    assert ended.wait(PATIENCE) and places_of(MARKER, client, request) == set()
    (removal,) = removals.read(store_of(client), tenant="acme")
    assert removal.by == "ann" and "runs=1" in removal.what and not list(removals.read(store_of(client), "other"))


def test_nothing_is_erased_by_a_client_that_lacks_the_archive_or_names_nothing(archiving, sqlite_url):
    client = archiving(sqlite_url, echoing())
    client.submit("echo", "x", tenant="acme").result(PATIENCE)
    settle(client)

    with Client(**dict(client._core.settings) | {"archive_url": None}) as unaware:
        with pytest.raises(ConfigError, match="archive_url is not set here"):
            unaware.erase(tenant="acme")
        for nothing in ({}, {"tenant": ""}, {"tenant": "acme", "thread": ""}):
            with pytest.raises(InvalidInput):
                client.erase(**nothing)

    assert len(live_runs(client)) == 1
