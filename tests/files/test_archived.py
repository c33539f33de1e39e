"""A run's files last as long as its record, which an archive keeps after Redis has let it go."""

from agentq import Agent, Context, Document
from agentq.testing import ScriptedModel
from tests.archive.kit import leave_redis, settle
from tests.files.test_for_the_model import sent
from tests.support.files import stored
from tests.support.waiting import until


def shout(ctx: Context, name: str) -> None:
    ctx.files.write("loud", ctx.files.read(name).upper())


def test_files_outlast_redis_with_their_run_thread_or_batch_and_go_when_those_are_erased(local, tmp_path):
    model = ScriptedModel(default="Seen.")
    client = local(Agent("a", strategy=shout), Agent("chat", model=model), archive_url=f"sqlite:///{tmp_path}/a.sqlite")
    store = client._core.store
    run = client.submit("a", "a", files={"a": b"run"})
    item = client.submit_many("a", ["a"], files={"a": b"batch"}, tenant="acme").run("0")
    turn = client.submit("chat", [Document(file="a")], files={"a": b"turn"}, thread="t", tenant="acme")
    assert [each.result(30) for each in (run, item, turn)] == [None, None, "Seen."]

    leave_redis(client)
    until(lambda: not store.redis.keys(store.key("files", "*")), "the lists of files leaving Redis")

    assert (run.files.read("loud"), item.files.read("a"), item.files.list()) == (b"RUN", b"batch", ["a", "loud"])
    client.submit("chat", "And again?", thread="t", tenant="acme").result(30)
    assert sent(model.requests[-1]) == [b"turn"]
    fork = run.fork("1")
    fork.result(30)
    leave_redis(client)
    run.delete()
    assert stored(client) == [b"BATCH", b"RUN", b"batch", b"run", b"turn"]
    client.erase(tenant="acme")
    fork.delete()
    assert stored(client) == []
    settle(client)
