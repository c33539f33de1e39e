"""What `sizes` runs. A scenario builds something of a given size, and passes each operation on it to `measure`.

An operation's name begins with the method that it calls, and goes on to say what there are many of.
"""

import tempfile
import time
import uuid
from datetime import timedelta
from pathlib import Path

from agentq import Budget, Message
from agentq.store import catalogue, runs
from agentq.store.records import Progress
from agentq.store.schema import Failure
from agentq.testing import replay
from tests.archive.kit import leave_redis, settle
from tests.bench.size_agents import app, rows

PATIENCE = 900


def new_name():
    return uuid.uuid4().hex


# With no worker. A `Grower` builds the runs.


def trees(grower, size, measure):
    run = grower.tree(size)
    measure("Client.get, child runs", lambda: grower.client.get(run.id))
    measure("Run.status, child runs", run.status)
    measure("Run.info, child runs", run.info)
    measure("Run.pause, child runs", run.pause)
    measure("Run.cancel, child runs", run.cancel)
    measure("Run.events, child runs", lambda: list(run.events(children=True)))
    measure("Run.export, child runs", run.export)
    measure("Run.delete, child runs", run.delete)
    measure("Run.cancel, tool calls", grower.wide(size).cancel)
    run = grower.start()
    failing, waiting = grower.spread(run.id, "dispatch", 2)
    grower.spread(run.id, "run", size // 3, waiting)
    measure("a failure, child runs", lambda: grower.fail(run.id, failing))
    measure("Run.retry, child runs", run.retry)
    run.cancel()


def people(grower, size, measure):
    run = grower.start()
    grower.spread(run.id, "ask", size)
    pending = measure("Run.pending, approvals", run.pending)
    measure("Run.approve, each", lambda: [run.approve(item.id) for item in pending[::2]])
    measure("Run.deny, each", lambda: [run.deny(item.id) for item in pending[1::2]])
    run.cancel()
    run = grower.start()
    grower.spread(run.id, "ask", size, asks="question")
    pending = run.pending()
    measure("Run.answer, each", lambda: [run.answer(item.id, "Yes.") for item in pending])
    run.cancel()
    run = grower.start()
    grower.spread(run.id, "ask", size, asks="interrupt")
    measure("Run.resume, interrupts", run.resume)
    run.cancel()


def threads(grower, size, measure):
    client, name = grower.client, new_name()
    thread = client.thread(name)
    measure("Client.submit, each to one thread", lambda: [client.submit("a", row, thread=name) for row in rows(size)])
    measure("Thread.history, waiting runs", lambda: thread.history(live=True))
    stop = measure("Client.submit, interrupted runs", lambda: client.submit("a", "!", thread=name, if_busy="interrupt"))
    stop.cancel()
    measure("Thread.export, runs", thread.export)
    measure("Thread.delete, runs", thread.delete)


def messages(grower, size, measure):
    thread = grower.client.thread(new_name())
    given = [Message.user(row).model_copy(update={"id": f"m{number}"}) for number, row in enumerate(rows(size))]

    def page_back():
        page = thread.history(limit=50)
        while page := thread.history(limit=50, before=page[0].id):
            pass

    measure("Thread.append, messages", lambda: thread.append(given))
    measure("Thread.history, messages", thread.history)
    measure("Thread.history, every page", page_back)
    measure("Client.erase, a thread's messages", lambda: grower.client.erase(thread=thread.name))


def tenants(grower, size, measure):
    client, tenant = grower.client, new_name()
    for row in rows(size):
        client.submit("a", row, tenant=tenant, thread=new_name())
        client.submit_many("a", [row], tenant=tenant)
    measure("Client.runs, a page", lambda: client.runs(tenant=tenant, status="queued", limit=size))
    measure("Client.runs, a page of a period", lambda: client.runs(tenant=tenant, since=timedelta(1), limit=size))
    measure("Client.threads, a page", lambda: client.threads(tenant=tenant, limit=size))
    measure("Client.batches, a page", lambda: client.batches(tenant=tenant, limit=size))
    measure("Client.usage, runs", lambda: client.usage(tenant=tenant))
    measure("Client.erase, threads and batches", lambda: client.erase(tenant=tenant))


def batches(grower, size, measure):
    client, options = grower.client, {"tenant": new_name(), "budget": Budget(tokens=9)}
    batch = measure("Client.submit_many, items", lambda: client.submit_many("a", rows(size), **options))
    measure("Client.batch, items", lambda: client.batch(batch.id))
    measure("Batch.counts, items", batch.counts)
    measure("Batch.info, items", batch.info)
    measure("Batch.run, items", lambda: batch.run("0"))
    measure("Batch.top_up, items", lambda: batch.top_up(Budget(tokens=9)))
    for id in runs.ids(grower.store, [f"batch:{batch.id}"])[: size // 10]:
        grower.take(id).fail(Progress(), Failure(code="node_failed", message="It failed."))
    measure("Batch.errors, a tenth failed", batch.errors)
    measure("Batch.retry, a tenth failed", lambda: batch.retry(codes=["node_failed"]))
    measure("Batch.cancel, items", batch.cancel)
    measure("Batch.results, items", lambda: list(batch.results()))
    measure("Client.erase, a batch's items", lambda: client.erase(tenant=options["tenant"]))


def inputs(grower, size, measure):
    measure("Client.submit, kilobytes", lambda: grower.client.submit("a", "".join(rows(5 * size)))).cancel()


def catalogues(grower, size, measure):
    catalogue.publish(grower.store, [grower.listing.model_copy(update={"name": f"a{n}"}) for n in range(size)])
    measure("Client.agents, agents", grower.client.agents)


def files(grower, size, measure):
    given = {f"rows/{number}.txt": row.encode() for number, row in enumerate(rows(size))}
    run = measure("Client.submit, files", lambda: grower.client.submit("a", "go", files=given))
    measure("RunFiles.list, files", run.files.list)
    measure("RunFiles.details, files", run.files.details)
    measure("RunFiles.exists, each", lambda: [run.files.exists(name) for name in given])
    measure("RunFiles.read, each", lambda: [run.files.read(name) for name in given])
    measure("RunFiles.open, each", lambda: [run.files.open(name).close() for name in given])
    run.cancel()
    measure("Run.delete, files", run.delete)


def thread_files(grower, size, measure):
    client, name = grower.client, new_name()
    for number, row in enumerate(rows(size)):
        (run := client.submit("a", "go", thread=name, files={f"{number}.txt": row.encode()})).cancel()
    measure("RunFiles.read, turns with files", lambda: run.files.read("0.txt"))
    measure("Thread.export, turns with files", client.thread(name).export)
    measure("Thread.delete, turns with files", client.thread(name).delete)


# On a worker.


def finished(client, agent, size, **options):
    (run := client.submit(agent, size, **options)).result(PATIENCE)
    return run


def wait_until(condition):
    """It asks seldom, so that asking adds little to what is measured."""
    give_up = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.25)


def running(name, agent, input=int):
    return lambda client, size, measure: measure(name, lambda: finished(client, agent, input(size)))


def conversations(client, size, measure):
    run = measure("ctx.llm, turns", lambda: finished(client, "talking", size))
    measure("Run.history, turns", run.history)
    measure("Run.events, turns", lambda: list(run.events()))
    measure("Run.text, turns", lambda: sum(1 for _ in run.text()))
    measure("Run.model_calls, turns", run.model_calls)
    export = measure("Run.export, turns", run.export)
    measure("Run.fork, turns", lambda: run.fork("2")).result(PATIENCE)
    measure("testing.replay, turns", lambda: replay(app, export, timeout=PATIENCE))


def fan_out(client, size, measure):
    run = measure("ctx.environment, tool calls at once", lambda: finished(client, "fan_out", size))
    measure("Run.steps, tool calls", run.steps)
    measure("Run.export, tool calls", run.export)


def deferred_calls(client, size, measure):
    store = client._core.store

    def waiting():
        return [step for step in runs.steps(store, run.id) if step.kind == "tool" and step.state == "waiting"]

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(size)]
        run = client.submit("deferring", list(map(str, paths)))
        wait_until(lambda: all(map(Path.exists, paths)) and len(waiting()) == size)
        given = [path.read_text() for path in paths]
    measure("Run.pause, tool calls", run.pause)
    measure("Client.complete, each", lambda: [client.complete(token, "Done.") for token in given])
    wait_until(lambda: sum(step.wait_code == "paused" for step in waiting()) == size)
    measure("Run.resume, tool calls", lambda: (run.resume(), run.result(PATIENCE)))


def budgets(client, size, measure):
    run = client.submit("asking", size, budget=Budget(tokens=1))
    steps_of = lambda: runs.steps(client._core.store, run.id)  # noqa: E731
    wait_until(lambda: sum(step.wait_code == "budget" for step in steps_of()) >= size - 1)
    measure("Run.top_up, waiting branches", lambda: (run.top_up(Budget(tokens=10**9)), run.result(PATIENCE)))


def restarts(client, size, measure):
    run = client.submit("changing", size)
    wait_until(lambda: run.info().held)
    measure("Run.restart, recorded calls", run.restart)
    run.cancel()


def steers(client, size, measure):
    name = new_name()
    run = client.submit("listening", "One more thing.", thread=name)
    wait_until(run.pending)

    def steer():
        for _ in range(size):
            client.submit("listening", "One more thing.", thread=name, if_busy="steer")
        run.answer(run.pending()[0].id, "Go on.")
        run.result(PATIENCE)

    measure("Client.submit, steers", steer)


def people_in_turn(client, size, measure):
    def attend(agent, respond):
        run = client.submit(agent, size)
        for event in run.events(timeout=PATIENCE):
            if event.type == "asked":
                respond(run, event.id)
        run.result(PATIENCE)

    measure("ctx.ask, in turn", lambda: attend("questions", lambda run, id: run.answer(id, "Yes.")))
    measure("ctx.review, in turn", lambda: attend("reviews", lambda run, id: run.approve(id)))


def long_threads(client, size, measure):
    thread = client.thread(new_name())
    thread.append([speak(row) for row in rows(size // 2) for speak in (Message.user, Message.assistant)])
    measure("ctx.history, messages", lambda: finished(client, "reading", 0, thread=thread.name))
    measure("a handoff, messages", lambda: finished(client, "triage", "Hello.", thread=thread.name))


def written_files(client, size, measure):
    run = measure("ctx.files, writes and reads", lambda: finished(client, "writing", size))
    measure("Run.fork, files", lambda: run.fork("2")).result(PATIENCE)


def memories(client, size, measure):
    tenant = new_name()
    measure("ctx.memory, entries", lambda: finished(client, "remembering", size, tenant=tenant))
    measure("Client.erase, memories", lambda: client.erase(tenant=tenant))


def turns(client, size, measure):
    name = new_name()
    measure("a thread's turns", lambda: [finished(client, "halve", 2, thread=name) for _ in range(size)])


def archived(client, size, measure):
    tenant = new_name()
    run = finished(client, "talking", size, tenant=tenant)
    measure("archive, turns", lambda: (finished(client, "talking", size, tenant=tenant), settle(client)))
    leave_redis(client)
    measure("Run.history, archived turns", run.history)
    run = measure("archive, child runs", lambda: (finished(client, "child_runs", size, tenant=tenant), settle(client)))
    leave_redis(client)
    measure("Client.usage, archived runs", lambda: client.usage(tenant=tenant))
    measure("Run.export, archived child runs", run[0].export)
    leave_redis(client)
    measure("Client.erase, archived runs", lambda: client.erase(tenant=tenant))


IN_THE_STORE = {
    "trees": (trees, 300),
    "people": (people, 100),
    "threads": (threads, 200),
    "messages": (messages, 1000),
    "tenants": (tenants, 100),
    "batches": (batches, 1000),
    "inputs": (inputs, 700),
    "catalogues": (catalogues, 20),
    "files": (files, 100),
    "thread_files": (thread_files, 30),
}
ON_A_WORKER = {
    "conversations": (conversations, 30),
    "output": (running("Run.result, rows", "output"), 10_000),
    "fan_out": (fan_out, 100),
    "deferred_calls": (deferred_calls, 50),
    "budgets": (budgets, 30),
    "restarts": (restarts, 200),
    "steers": (steers, 10),
    "people_in_turn": (people_in_turn, 20),
    "long_threads": (long_threads, 200),
    "storage": (running("ctx.storage, keys", "storing"), 1000),
    "branches": (running("ctx.branch, each adopted", "branching"), 30),
    "written_files": (written_files, 100),
    "memories": (memories, 100),
    "turns": (turns, 20),
    "once": (running("ctx.once, calls", "once"), 200),
    "parallel_map": (running("parallel_map, with storage", "mapping"), 100),
    "map": (running("ctx.map, child runs", "child_runs"), 200),
    "checkpoints": (running("checkpoints of a growing list", "growing"), 60),
    "sleeps": (running("ctx.sleep, branches at once", "sleeping"), 30),
    "runs": (running("ctx.run, in turn", "runs_in_turn"), 20),
    "replay": (running("ctx.environment, tool calls in turn", "replay"), 20),
    "tool_loop": (running("a function's rounds of model and tool", "tool_loop"), 20),
    "graph_loop": (running("a graph's rounds of model and tool", "graph_loop", str), 20),
}
WITH_AN_ARCHIVE = {"archive": (archived, 30)}
