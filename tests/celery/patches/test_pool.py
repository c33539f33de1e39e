import inspect
import threading
from queue import SimpleQueue

import pytest
from celery.app.trace import trace_task_ret
from celery.concurrency.thread import TaskPool

from agentq.celery.patches.pool import DaemonPool
from tests.celery.patches.library import assert_overrides, stock_app


def test_celery_still_calls_the_pool_and_its_tracer_as_ours_expects():
    assert_overrides(DaemonPool, on_apply="target args kwargs callback accept_callback _")
    assert "app" in inspect.signature(trace_task_ret).parameters


@pytest.mark.parametrize("kind", [TaskPool, DaemonPool])
def test_only_celerys_pool_would_keep_the_process_alive_and_forbid_get(kind):
    app, results = stock_app(), SimpleQueue()
    pool = kind(1, app=app)

    pool.apply_async(lambda app=None: (threading.current_thread().daemon, app), callback=results.put)

    ours = kind is DaemonPool
    assert results.get(timeout=60) == ((True, app) if ours else (False, None))
    assert pool.task_join_will_block != ours
    pool.stop()
