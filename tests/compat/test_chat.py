"""Threads, steers and the events of a tree, on a Redis that version 0.1 shares."""

import shutil
from pathlib import Path

from tests.compat.test_roll_out import old, run_old_client  # noqa: F401
from tests.support.waiting import PATIENCE

SUBMIT = "import agentq; print(agentq.Client().submit('chat', 'Hi.', thread='old', tenant='acme').id)"
READ = """
import agentq, sys
client = agentq.Client()
run = client.get(sys.argv[1])
print(list(run.text())[-1], len(client.thread("new").history()), *(event.type for event in run.events()))
"""


def test_each_version_reads_and_continues_the_threads_and_events_of_the_other(fleet, old):  # noqa: F811
    shutil.copy(Path(__file__).with_name("family.py"), old["PYTHONPATH"])
    client, (old_worker,) = fleet.client, fleet.start("family", environment=old)
    run = client.get(*run_old_client(fleet, old, SUBMIT))
    run.result(PATIENCE)
    client.thread("new").append(["Hi.", {"role": "assistant", "content": "Hello."}])
    turns = [client.submit("chat", text, thread="new", if_busy="steer") for text in ("One.", "Two.")]

    assert [turn.result(PATIENCE) for turn in turns] == ["5", "9"]
    assert [(thread.name, thread.tenant) for thread in client.threads().threads] == [("new", None), ("old", "acme")]
    assert [event.text for event in run.events(children=True) if event.type == "text_delta"] == ["Found.", "3"]

    old_worker.kill()
    fleet.start("tests.compat.family")
    run = client.submit("chat", "Three.", thread="new")
    text, messages, *types = run_old_client(fleet, old, READ, run.id)

    assert (text, messages) == ("13", "14")
    assert types == [event.type for event in run.events() if event.type != "tool_called"]
