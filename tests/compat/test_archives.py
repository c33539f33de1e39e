import json
import sqlite3
from contextlib import closing

import pytest

from agentq.archive.tables import VERSION
from tests.archive.kit import settle
from tests.compat.make_archive import HERE, agents
from tests.support.waiting import PATIENCE


def within(old, new):
    """A later version may add fields."""
    if isinstance(old, dict):
        return {name: within(value, new.get(name)) for name, value in old.items()}
    return [within(*pair) for pair in zip(old, new, strict=True)] if isinstance(old, list) else new


@pytest.mark.parametrize("version", [f"{number:04}" for number in range(1, int(VERSION) + 1)])
def test_an_archive_in_each_schema_opens_whole_and_its_runs_go_on(local, tmp_path, version):
    expected, path = json.loads((HERE / f"archive-{version}.json").read_text()), tmp_path / "archive.sqlite"
    client = local(*agents(), archive_url=f"sqlite:///{path}")
    with closing(sqlite3.connect(path)) as database:
        dump = (HERE / f"archive-{version}.sql").read_text()
        database.executescript(dump.replace(f"'{expected['namespace']}'", f"'{client._core.settings.namespace}'"))

    exports = [client.get(run.id).export() for run in client.runs().runs]
    usage = [row.model_dump(mode="json") for row in client.usage(by="agent")]

    assert within(expected["exports"], exports) == expected["exports"]
    assert within(expected["usage"], usage) == expected["usage"]
    batch = client.batch(client.batches().batches[0].id)
    assert batch.retry(secrets={"again": "with feeling"}) == 1
    assert [item.output for item in batch.results(PATIENCE)] == ["a"]
    client.submit("boss", "Again.", tenant="acme", thread="t").result(PATIENCE)
    assert len(client.thread("t", tenant="acme").history()) == 8
    settle(client)
