"""Stores runs in every state, kills their worker, and dumps what Redis holds: `python -m tests.compat.make_dump`.

Run it when `schema.FORMAT` goes up. A released format's dump is never made again, since it stands for users' data.
"""

import sys
import tempfile
from pathlib import Path

from agentq import Budget, Status
from agentq.local.redis_server import RedisServer
from agentq.store import schema
from tests.compat import dumps
from tests.compat.agents import LONG
from tests.support.fleet import Fleet
from tests.support.waiting import events_of, nodes_of, until


def fill(fleet):
    (worker,), submit = fleet.start("tests.compat.agents"), fleet.client.submit
    runs = {
        "finished": submit("main", "quick:finished", idempotency_key="once", metadata={"note": "kept"}),
        "failed": submit("main", "quick:failed", max_steps=2),
        "approval": submit("main", "quick:beside guarded:approval"),
        "question": submit("interview", ""),
        "half done": submit("main", "quick:half slow:half"),
        "parent": submit("main", "helper:slow:child"),
        "map": submit("each", 3),
        "branches": submit("both", ""),
        "budget": submit("main", "quick:budget", budget=Budget(tokens=5)),
        "first turn": submit("main", "count", thread="talk", tenant="acme"),
        "second turn": submit("main", "guarded:turn", thread="talk", tenant="acme"),
        "third turn": submit("main", "count", thread="talk", tenant="acme"),
    }
    batch = fleet.client.submit_many("main", {"ended": "quick:item", "running": "slow:item"})
    until(lambda: all(run.status().ended for run in (runs["finished"], runs["failed"], batch.run("ended"))))
    until(lambda: all(runs[name].pending() for name in ("approval", "question", "second turn", "map")))
    until(lambda: all(events_of(runs[name], "tool_finished") for name in ("approval", "half done")))
    until(lambda: all(fleet.ledger.count(f"slow {name}") for name in ("half", "child", "right", "item")))
    until(lambda: nodes_of(runs["branches"]) and runs["budget"].status() is Status.WAITING)
    runs["asleep"] = submit("nap", LONG)
    until(lambda: runs["asleep"].status() is Status.WAITING)
    worker.kill()
    runs["queued"] = submit("main", "quick:queued")
    runs["owes on_end"] = submit("each", 3)
    runs["owes on_end"].cancel()
    return {name: run.id for name, run in runs.items()} | {"batch": batch.id}


def main():
    path = Path(__file__).with_name(f"format-{schema.FORMAT}.json")
    if path.exists():
        sys.exit(f"{path.name} exists. If that format was never released, delete the file and run this again.")
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(Path(folder, "redis")) as server,
        Fleet(server.url, Path(folder)) as fleet,
    ):
        dumps.save(fleet.store, path, fill(fleet))
    print(f"Wrote {path.name}.")


if __name__ == "__main__":
    main()
