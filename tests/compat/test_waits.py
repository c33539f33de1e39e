"""Version 0.1 keeps no index of waits."""

from pathlib import Path

from agentq.store.sweeps import Sweeper
from tests.compat import dumps
from tests.compat.test_roll_out import old, run_old_client  # noqa: F401
from tests.support.waiting import until

CANCEL = "import agentq, sys; agentq.Client().get(sys.argv[1]).cancel()"


def waiting(client, code, **filters):
    return {run.id for run in client.runs(waiting_for=code, **filters).runs}


def test_the_waits_that_it_stored_are_listed_and_those_that_it_ends_are_not(fleet, old):  # noqa: F811
    ids, client = dumps.restore(fleet.store, Path(__file__).with_name("format-1.json"))["ids"], fleet.client

    assert waiting(client, "person") == {ids[name] for name in ("approval", "question", "second turn")}
    assert waiting(client, "person", tenant="acme", thread="talk") == {ids["second turn"]}
    assert waiting(client, "budget") == {ids["budget"]}
    assert waiting(client, "sleep") == {ids["asleep"]}

    run_old_client(fleet, old, CANCEL, ids["approval"])
    assert waiting(client, "person") == {ids["question"], ids["second turn"]}


def test_the_waits_that_it_began_while_no_newer_worker_was_up_are_listed_once_one_is(fleet):
    assert waiting(fleet.client, "person") == set()
    ids = dumps.restore(fleet.store, Path(__file__).with_name("format-1.json"))["ids"]

    Sweeper(fleet.store).sweep({"name": "new", "queues": "", "agents": "", "concurrency": 1})

    assert ids["approval"] in waiting(fleet.client, "person")


def test_a_wait_that_its_worker_begins_after_a_list_was_read_is_in_the_next(fleet, old):  # noqa: F811
    assert waiting(fleet.client, "person") == set()
    Path(old["PYTHONPATH"], "asking.py").write_text(
        "from agentq import Agent, App, Context\n"
        "def ask(ctx: Context, text: str) -> str:\n    return ctx.ask(text, answer=str)\n"
        "app = App(Agent('ask', strategy=ask))\n"
    )
    fleet.start("asking", environment=old)
    run = fleet.client.submit("ask", "Well?")
    until(run.pending)

    assert waiting(fleet.client, "person") == {run.id}
