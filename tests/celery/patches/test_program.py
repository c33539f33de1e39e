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
    assert_overrides(Program, __init__="app hostname kwargs", on_init_blueprint="", on_start="", start="")
    assert_overrides(Program, stop="in_sighandler exitcode", terminate="in_sighandler")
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


ENDING = """
    import os, sys
    from celery import Celery, bootsteps
    from celery.exceptions import WorkerTerminate
    from celery.worker import components, state
    from agentq.celery.patches.program import Program

    os.environ["C_FORCE_ROOT"] = "1"

    class Break(bootsteps.StartStopStep):
        def start(self, worker):
            raise {"error": RuntimeError(), "no files": WorkerTerminate(1)}[sys.argv[2]]

    app = Celery(broker="redis://127.0.0.1:1")
    app.steps["worker"].add(Break)
    components.Pool.requires += (Break,)
    worker = (Program.bound_to(app) if sys.argv[1] == "ours" else app.Worker)(pool="solo", quiet=True)
    worker.start()
    print(worker.exitcode, state.should_stop, file=sys.__stdout__)
"""


@pytest.mark.parametrize(("cause", "stock"), [("error", "1 None"), ("no files", "None None")])
def test_only_ours_has_a_status_and_the_stop_flag_whatever_ends_it(cause, stock):
    assert (output_of(ENDING, "stock", cause), output_of(ENDING, "ours", cause)) == (stock, "1 1")
