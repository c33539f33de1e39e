import pytest

from tests.support.farm import Farm
from tests.support.waiting import PATIENCE


@pytest.mark.parametrize(
    ("words", "stdin", "told"),
    [
        (["done"], b"", "done"),
        (["-3"], b"", "-3"),
        (["-"], "fertig é".encode("utf-8-sig"), "fertig é"),
        (["--error", "It broke."], b"", "It broke."),
    ],
)
def test_complete_gives_a_deferred_call_its_outcome(agentq, host, words, stdin, told):
    run = (farm := Farm(host)).start()
    token = farm.token()
    assert agentq("complete", token, *words, stdin=stdin).out == "Completed.\n"
    assert agentq("complete", token, "another", "--json").json == {"accepted": False}
    assert run.result(PATIENCE) == told


def test_each_refusal_has_its_exit_code(agentq, host):
    run = (farm := Farm(host)).start()
    token = farm.token()
    tries = [[token], [token, "--eror"], [token, "x", "--error", "y"], [token[:-2], "x"]]
    assert [agentq("complete", *words).code for words in tries] == [2, 2, 2, 4]
    run.cancel()
    assert agentq("complete", token, "x").code == 5
