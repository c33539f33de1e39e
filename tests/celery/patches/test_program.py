import json
import re

import pytest
from celery.worker.consumer.consumer import CANCEL_TASKS_BY_DEFAULT

from agentq.celery.patches.program import Program
from tests.celery.patches.library import assert_overrides, output_of

COMMAND = """
    import json, logging, os, signal, sys
    from celery import Celery, bootsteps
    from celery.worker import components
    from agentq.celery.patches.program import Program

    os.environ["C_FORCE_ROOT"] = "1"
    seen = {}

    def state():
        return {"logging": bool(logging.root.handlers), "signals": callable(signal.getsignal(signal.SIGTERM))}

    class Ours(Program):
        def prepare(self):
            seen["prepare"] = state()

        def ready(self):
            seen["ready"] = state()

    class Report(bootsteps.StartStopStep):
        def start(self, worker):
            steps = {type(step).__name__ for step in worker.consumer.steps}
            seen.update(name=worker.hostname, pool=worker.pool_cls.__module__, chatty={"Mingle", "Gossip"} <= steps)
            print(json.dumps(seen), file=sys.__stdout__, flush=True)
            os._exit(0)

    app = Celery(broker="redis://127.0.0.1:1")
    app.steps["worker"].add(Report)
    components.Pool.requires += (Report,)
    if sys.argv[1] == "ours":
        app.Worker, app.conf.worker_pool = Ours.bound_to(app), None
    elif sys.argv[1] == "configured":
        app.conf.worker_pool = "threads"
    app.worker_main(["--quiet", "worker", *sys.argv[2:]])
"""


def started(*arguments):
    return json.loads(output_of(COMMAND, *arguments))


def test_celery_still_has_the_hooks_and_the_warning():
    assert_overrides(Program, __init__="app hostname kwargs", on_init_blueprint="", on_start="")
    assert re.match(r"\s*In Celery 5.1 we introduced an optional breaking change", CANCEL_TASKS_BY_DEFAULT)


def test_a_setting_would_make_celery_ignore_the_pool_that_is_asked_for_and_change_no_other_default():
    worker = started("configured", "--pool=prefork")

    assert worker["pool"] == "celery.concurrency.thread"
    assert worker["name"].startswith("celery@") and worker["chatty"]


@pytest.mark.parametrize(("flags", "pool"), [((), "thread"), (("--pool=prefork",), "prefork")])
def test_ours_has_its_own_defaults_and_is_called_at_the_promised_moments(flags, pool):
    worker = started("ours", *flags)

    assert worker["pool"] == f"celery.concurrency.{pool}"
    assert worker["name"].startswith("agentq-") and not worker["chatty"]
    assert worker["prepare"] == {"logging": True, "signals": False}
    assert worker["ready"] == {"logging": True, "signals": True}
