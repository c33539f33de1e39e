import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from agentq import App, Client, ConfigError, Unavailable
from agentq.archive import migrations, reading, tables
from agentq.archive.database import Database
from agentq.archive.rows import Selection
from agentq.settings import Settings
from agentq.testing import local_client
from tests.archive.kit import leave_redis, store_of
from tests.support.isolation import ROOT
from tests.support.runs import echoing
from tests.support.waiting import PATIENCE


def differences(url):
    with closing(Database(Settings(), url)) as database, database.transaction("read") as transaction:
        context = MigrationContext.configure(transaction.connection, opts={"version_table": tables.VERSION_TABLE})
        return compare_metadata(context, tables.metadata)


def test_the_migrations_make_the_tables_that_the_code_uses_however_many_start_at_once(archive_url):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(differences, [archive_url] * 4)) == [[]] * 4
    assert ScriptDirectory(Path(migrations.__file__).parent).get_current_head() == tables.VERSION


def test_the_docs_name_every_column_that_is_for_analysts():
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs/how-to/archive.md").read_text()))
    for table in (tables.runs, tables.model_calls, tables.tool_calls):
        assert {table.name, *table.columns.keys()} - named == set()


def test_the_list_is_bounded_by_the_time_of_creation(archiving, archive_url):
    client, made = archiving(archive_url, echoing()), []
    for _ in range(4):
        run = client.submit("echo", "x", tenant="acme")
        run.result(PATIENCE)
        made.append(run._record())
    leave_redis(client)

    for names in ([], made[0].indexes.split()[1:]):
        with store_of(client).archive.transaction("read") as transaction:
            found = reading.records(transaction, Selection(names, made[1].created, made[3].created), 10)
        assert [[run.id in record for run in made].index(True) for record in found] == [2, 1]


def test_namespaces_share_a_database_and_see_only_their_own_runs(archiving, sqlite_url):
    ours, theirs = archiving(sqlite_url, echoing()), archiving(sqlite_url, echoing())
    ours.submit("echo", "x", tenant="acme").result(PATIENCE)
    leave_redis(ours)

    assert (theirs.runs().runs, theirs.usage(), theirs.erase(tenant="acme").runs) == ([], [], 0)
    assert len(ours.runs().runs) == 1


def test_local_runs_stay_out_of_the_archive_that_the_environment_names(local, monkeypatch, tmp_path, sqlite_url):
    monkeypatch.setenv("AGENTQ_ARCHIVE_URL", sqlite_url)
    client = local(echoing())

    client.submit("echo", "x", thread="t").result(PATIENCE)

    assert (len(client.runs().runs), list(tmp_path.iterdir())) == (1, [])


def test_a_test_stays_out_of_the_archive_that_its_app_names(tmp_path, sqlite_url):
    with local_client(App(echoing(), archive_url=sqlite_url)) as client:
        client.submit("echo", "x", thread="t").result(PATIENCE)

        assert (len(client.runs().runs), list(tmp_path.iterdir())) == (1, [])


@pytest.mark.parametrize("url", ["mysql://u:hidden-word@h/d", "archive.db", "sqlite://", "sqlite:///:memory:"])
def test_a_url_that_names_no_lasting_database_is_refused(url):
    with pytest.raises(ConfigError, match="give sqlite:///FILE or postgresql://") as refusal:
        Settings(archive_url=url)
    assert "hidden-word" not in str(refusal.value)


@pytest.mark.parametrize("name", ["no/such/folder.sqlite", "text.sqlite"])
def test_a_file_that_cannot_be_an_archive_is_named_and_left_alone(redis_url, tmp_path, name):
    (tmp_path / "text.sqlite").write_text("Not a database. " * 20)
    with (
        Client(redis_url, archive_url=f"sqlite:///{tmp_path}/{name}") as client,
        pytest.raises(Unavailable, match=name),
    ):
        client.runs()
    assert (tmp_path / "text.sqlite").read_text() == "Not a database. " * 20
