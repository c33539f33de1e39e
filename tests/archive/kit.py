"""An agent that leaves a little of everything behind, and ways to look at both stores."""

from sqlalchemy import text

from agentq import Agent, ToolContext, tool
from agentq.store import indexes, runs, schema
from agentq.testing import ScriptedModel, call
from tests.support.runs import echoing, has_results, last_results
from tests.support.waiting import until

MODEL = "scripted"
PRICES = {MODEL: {"input": 1000, "output": 2000}}


@tool
def note(ctx: ToolContext, text: str) -> str:
    """Notes the text."""
    ctx.files.write("note.txt", text.encode())
    return f"noted {text} {'x' * 600}"


def boss(name="boss", model_name=MODEL):
    """It passes its input to a tool that writes a file, and to a child run."""

    def both(request):
        return [call("note", text=request.messages[-1].text), call("echo", input=request.messages[-1].text)]

    model = ScriptedModel(default=both, name=model_name).when(has_results, last_results)
    return Agent(name, tools=[note, echoing().as_tool()], model=model)


def store_of(client):
    return client._core.store


def live_runs(client):
    store = store_of(client)
    return runs.load_live(store, runs.live_ids(store, [indexes.ALL]))


def settle(client):
    """Waits until all that has ended is archived."""
    until(lambda: all(run.archived and not run.held for run in live_runs(client) if run.status.ended), "the copies")


def leave_redis(client):
    """Has all that is archived expire now, as it would after its retention."""
    settle(client)
    store = store_of(client)
    lasting = tuple(store.key(name, "") for name in ("idempotency", "archived_run", "archived_batch"))
    for key in map(bytes.decode, store.redis.scan_iter(store.key("named", "*"), count=5000)):
        # An unfinished run's stream of pointers has a year.
        if 0 <= store.redis.pttl(key) < 300 * 86_400_000 and not key.startswith(lasting):
            store.redis.delete(key)
    for key in (store.key("expiring"), store.key("folders")):
        for member in store.redis.zrange(key, 0, -1):
            store.redis.zadd(key, {member: 0}, xx=True)
    until(lambda: not store.redis.exists(store.key("expiring")), "the sweep")
    assert not [run for run in live_runs(client) if run.status.ended]


def lose_redis(client):
    """As after a restart with no data. The catalogue is back at once, as a worker would see to."""
    settle(client)
    store = store_of(client)
    kept = {store.key(name) for name in ("catalogue", "archiving", "sequence")}
    store.redis.delete(*set(map(bytes.decode, store.redis.scan_iter(store.key("named", "*"), count=5000))) - kept)


def sql(client, statement):
    with store_of(client).archive.transaction("read") as transaction:
        return [tuple(row) for row in transaction.connection.execute(text(statement))]


def is_in_redis(client, run):
    store = store_of(client)
    return bool(store.redis.hexists(store.key("run", run.id), schema.field("record")))
