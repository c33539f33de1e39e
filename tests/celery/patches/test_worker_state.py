from tests.celery.patches.library import output_of


def test_celery_obeys_the_stop_flags_and_lists_the_tasks_that_it_has_begun():
    program = """
        from celery.worker import state
        from agentq.celery.patches import worker_state

        class Request:
            id, name = "1", "add"

        request = Request()
        state.task_reserved(request)
        assert (worker_state.active_requests(), worker_state.unbegun_requests()) == ([], {request})
        state.task_accepted(request)
        assert (worker_state.active_requests(), worker_state.unbegun_requests()) == ([request], set())
        state.task_ready(request)
        assert worker_state.active_requests() == [] and not worker_state.is_stopping()

        for ask in (lambda: worker_state.stop(75), worker_state.stop_now):
            state.should_stop = None
            ask()
            try:
                state.maybe_shutdown()
            except SystemExit as ending:
                print(type(ending).__name__, int(ending.code), worker_state.exit_status(), worker_state.is_stopping())
    """

    assert output_of(program).splitlines() == ["WorkerShutdown 75 75 True", "WorkerTerminate 1 0 True"]


def test_it_lists_the_children_that_celery_reports_for_a_prefork_pool():
    program = """
        from types import SimpleNamespace
        from celery import Celery
        from celery.concurrency.prefork import TaskPool
        from agentq.celery.patches import worker_state

        app = Celery(broker="memory://")
        pool = TaskPool(2, app=app, initargs=(app, "test"))
        pool.start()
        children = worker_state.pool_children(SimpleNamespace(pool=pool))
        print(len(children), children == pool.info["processes"])
        pool.terminate()
    """

    assert output_of(program) == "2 True"
