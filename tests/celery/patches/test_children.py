"""That a real worker's tools get plain processes is tested in `tests/faults/test_tool_processes.py`."""

import json

from tests.celery.patches.library import output_of

IN_A_POOL_CHILD = """
    import json, logging, multiprocessing, signal, subprocess, sys
    from billiard import Pool
    from celery.utils.log import LoggingProxy
    from agentq.celery.patches import children

    def works(action):
        try:
            action()
        except (AssertionError, AttributeError):
            return False
        return True

    def facts():
        ask = "import signal; print(signal.getsignal(signal.SIGINT) is signal.SIG_IGN)"
        return {
            "fresh": children.is_fresh_pool_child(),
            "deaf to Ctrl-C": subprocess.check_output([sys.executable, "-c", ask], text=True).strip() == "True",
            "multiprocessing": works(multiprocessing.Process(target=int).start),
            "stderr": works(lambda: subprocess.run(["true"], stderr=sys.stderr)),
        }

    def task():
        sys.stderr = LoggingProxy(logging.getLogger())
        before = facts()
        children.mend_pool_child()
        return before, facts()

    pool = Pool(1)
    print(json.dumps(pool.apply(task)))
    pool.terminate()
"""

FORKED = """
    import multiprocessing, signal, sys
    from types import SimpleNamespace
    from celery.apps.worker import install_worker_term_handler
    from agentq.celery.patches import children

    install_worker_term_handler(SimpleNamespace(hostname="test"))
    if sys.argv[1] == "mended":
        children.mend()
    process = multiprocessing.get_context("fork").Process(target=signal.raise_signal, args=(signal.SIGTERM,))
    process.start()
    process.join()
    print(process.exitcode, callable(signal.getsignal(signal.SIGTERM)), signal.pthread_sigmask(signal.SIG_BLOCK, ()))
"""


def test_a_pool_child_gives_its_processes_an_odd_start_until_it_is_mended():
    before, after = json.loads(output_of(IN_A_POOL_CHILD))

    assert before == {"fresh": True, "deaf to Ctrl-C": True, "multiprocessing": False, "stderr": False}
    assert after == {name: not value for name, value in before.items()}


def test_a_signal_that_ends_a_pool_child_is_not_taken_for_a_hooks_error():
    program = """
        import signal
        from billiard.common import reset_signals
        from agentq.core.callables import Callback

        reset_signals()
        try:
            Callback(lambda: signal.raise_signal(signal.SIGTERM), "The hook")(None)
        except SystemExit:
            print("leaves")
    """

    assert output_of(program) == "leaves"


def test_a_fork_of_a_worker_survives_sigterm_unless_the_worker_is_mended():
    assert output_of(FORKED, "stock").endswith("0 True set()")
    assert output_of(FORKED, "mended") == "-15 True set()"
