"""Values in pieces and work in pages need no new format: version 0.1 reads the one, and is not upset by the other."""

import json
import shutil
from pathlib import Path

import pytest

from agentq import Status
from agentq.core.codec import digest
from agentq.store import runs
from tests.compat.bulky import rows
from tests.compat.test_roll_out import old, run_old_client  # noqa: F401
from tests.support.runs import release
from tests.support.trees import Grower, Killed, metered
from tests.support.waiting import PATIENCE, until

GIVEN = rows(3000)
OUTPUT = [GIVEN[149], GIVEN[-1], *GIVEN, str(len("".join(GIVEN)))]
READ = """
import json, sys, agentq
run = agentq.Client().get(sys.argv[1])
fork = run.fork("4")
json.dump([run.result(60), run.export()["input"], run.history()[0].text, fork.result(60)], open("read.json", "w"))
"""


@pytest.mark.parametrize("first", ["new", "old"])
def test_a_run_with_large_values_passes_between_old_and_new_workers_and_clients(fleet, old, first):  # noqa: F811
    shutil.copy(Path(__file__).with_name("bulky.py"), old["PYTHONPATH"])
    starts = [lambda: fleet.start("tests.compat.bulky"), lambda: fleet.start("bulky", environment=old)]
    begin, finish = starts if first == "new" else starts[::-1]
    (worker,) = begin()
    run = fleet.client.submit("bulky", GIVEN)
    until(run.pending)
    worker.kill()

    finish()
    release(run)

    assert digest(run.result(PATIENCE)) == digest(OUTPUT)
    assert runs.load(fleet.store, run.id).format == 1
    run_old_client(fleet, old, READ, run.id)
    assert digest(json.loads((fleet.folder / "read.json").read_text())) == digest(
        [OUTPUT, GIVEN, "".join(GIVEN), OUTPUT]
    )
    assert digest(run.fork("4").result(PATIENCE)) == digest(OUTPUT)


def test_an_old_client_may_delete_a_tree_that_is_half_cancelled(fleet, old, redis_url):  # noqa: F811
    grower = Grower(redis_url, fleet.namespace)
    with grower.client:
        run = grower.tree(450)
        with pytest.raises(Killed), metered(grower.store, killed_after=1):
            run.cancel()
        assert run.status() is Status.CANCELLED

        run_old_client(fleet, old, "import agentq, sys; agentq.Client().get(sys.argv[1]).delete()", run.id)
        grower.sweep_until_idle()

        assert grower.client.runs().runs == []
        assert not grower.store.redis.exists(grower.store.key("chores"))
