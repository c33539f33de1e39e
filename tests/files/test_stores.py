"""Files in a bucket of a real S3-compatible server, and in a store that is away."""

import os

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem

from agentq import Agent, App, Client, ConfigError, Context, Unavailable
from agentq.operations import files_check
from agentq.settings import Settings
from agentq.testing import next_pending
from tests.support import s3
from tests.support.waiting import until

URL = f"s3://{s3.BUCKET}/agentq"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with s3.serving(tmp_path_factory.mktemp("s3")) as found:
        yield found


def test_a_frozen_workers_upload_overwrites_nothing_and_the_run_ends_on_another(server, fleet, redis_url):
    variables, bucket = server
    fleet.configure(files_url=URL, lease_seconds=1)
    fleet.start("tests.apps.printer", count=2, environment=variables)
    with Client(redis_url, namespace=fleet.namespace, files_url=URL) as client:
        run = client.submit("printer", "", files={"draft": b"draft"})
        (uploading,) = until(lambda: fleet.ledger.entries("uploading"), "the first attempt's upload")
        (stale := fleet.worker_with(uploading["pid"])).freeze()
        question = next_pending(run)
        fleet.ledger.open("upload")
        stale.thaw()
        until(lambda: fleet.ledger.count("first attempt ended"), "the stale attempt's end")
        stale.kill()
        run.answer(question.id, "Yes.")

        assert run.result(60) == "draft -> rendered draft, edited"
        held = s3.contents(bucket, f"{URL}/{fleet.namespace}")
        assert held == [b"draft", b"draft, edited", b"rendered draft, edited", b"stale"]
        run.delete()
        assert s3.contents(bucket, f"{URL}/{fleet.namespace}") == []


def tail(ctx: Context, name: str) -> int:
    with ctx.files.open(name) as file:
        file.seek(-3, os.SEEK_END)
        ctx.files.write("tail", file)
    ctx.files.write("empty", b"")
    return len(ctx.files.read(name))


def test_a_file_of_several_parts_is_read_in_ranges_and_copied_for_a_fork(server, local):
    client, data = local(Agent("a", strategy=tail), files_url=URL), os.urandom(11 * 2**20)

    run = client.submit("a", "big", files={"big": data})
    fork = (run.result(60), run.fork("1"))[1]

    assert fork.result(60) == len(data)
    assert [fork.files.read(name) for name in ("tail", "empty", "big")] == [data[-3:], b"", data]


def test_a_worker_empties_the_bucket_when_a_run_expires(server, local):
    client = local(Agent("a", strategy=tail, retention=0.1), files_url=URL)
    url = f"{client._core.settings.files_url}/{client._core.settings.namespace}"
    run = client.submit("a", "a", files={"a": b"abcd"}, start_at=3600)
    assert s3.contents(server[1], url) == [b"abcd"]

    run.cancel()

    until(lambda: set(server[1].find(url)) <= {url.removeprefix("s3://")}, "the removal of the run's files")


def test_local_runs_leave_nothing_in_a_bucket(server, monkeypatch):
    monkeypatch.setenv("AGENTQ_FILES_URL", url := f"{URL}/script")
    agent = Agent("a", strategy=tail)

    assert agent.invoke("a", files={"a": b"abc"}) == 3
    with App(agent).local() as client:
        client.submit("a", "a", files={"a": b"abcd"}).result(60)
        assert s3.contents(server[1], url) == [b"", b"abcd", b"bcd"]
    assert s3.contents(server[1], url) == []


def test_a_wrong_key_is_told_as_a_setting_to_mend(server, monkeypatch):
    files_check.rehearse(Settings(files_url=URL))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")

    with pytest.raises(ConfigError, match="may list, read, write and delete"):
        files_check.rehearse(Settings(files_url=f"{URL}/other"))


class Flaky(LocalFileSystem):
    """A folder that is away for so many more calls."""

    protocol = "flaky"
    away = 0

    @classmethod
    def _strip_protocol(cls, path):
        return str(path).removeprefix("flaky://")

    def _open(self, *arguments, **options):
        if Flaky.away:
            Flaky.away -= 1
            raise ConnectionError("It is away.")
        return super()._open(*arguments, **options)


def test_a_node_waits_out_an_outage_and_a_submit_is_refused_whole(local, tmp_path):
    def copy(ctx: Context, name: str) -> str:
        ctx.ask("Go on?")
        ctx.files.write("copy", ctx.files.read(name))
        return ctx.files.read("copy").decode()

    fsspec.register_implementation("flaky", Flaky)
    client = local(Agent("a", strategy=copy), files_url=f"flaky://{tmp_path}")
    Flaky.away = 1
    with pytest.raises(Unavailable, match="It is away"):
        client.submit("a", "a", files={"a": b"text"})
    assert client.runs().runs == []

    run = client.submit("a", "a", files={"a": b"text"})
    Flaky.away = 2
    run.answer(next_pending(run).id, "Yes.")

    assert run.result(30) == "text"
    assert ["does not answer" in event.reason for event in run.events() if event.type == "step_retried"] == [True, True]
