import getpass

from agentq import Agent, Context
from agentq.testing import next_pending
from tests.cli.test_controls import NASTY, SHOWN, clerk
from tests.support.runs import failure_of
from tests.support.waiting import PATIENCE, events_of


def test_steps_and_model_calls_show_what_happened_and_who_did_it(agentq, host):
    run = host(clerk(note=NASTY).replace(system="Be brief.")).submit("clerk", "Go")
    id = next_pending(run).id
    assert agentq("pause", run.id).code == agentq("approve", run.id, id, "--by", "ann").code == 0
    assert f"paused by {getpass.getuser()}" in agentq("status", run.id).out
    assert agentq("resume", run.id, "--by", "bo").code == 0
    run.result(PATIENCE)

    steps = [line.split() for line in agentq("steps", run.id).out.splitlines()]
    assert steps[3][:5] == ["2.1", "tool", "refund", "1", "succeeded"]
    assert [line[-3:] for line in steps[-2:]] == [["ann", "approved", "refund"], ["resumed", "the", "run"]]
    assert SHOWN in agentq("steps", run.id, "2.1").out
    assert len(agentq("model-calls", run.id).out.splitlines()) == 3
    whole = agentq("model-calls", run.id, 2).out
    assert "system       Be brief." in whole and f"refund gave: refunded 90{SHOWN}" in whole
    assert agentq("model-calls", run.id, 2, "--json").json["request"]["messages"][0]["parts"][0]["text"] == "Go"
    assert "It has made 2" in agentq("model-calls", run.id, 3).err
    assert "has no step '9'" in agentq("steps", run.id, 9).err

    fork = agentq("fork", run.id, 3, "--model", "larger", "--by", "cy", "--json").json
    agentq("result", fork["id"])
    assert (fork["forked_by"], agentq("model-calls", fork["id"], "--json").json[0]["model"]) == ("cy", "larger")


def test_status_prints_the_traceback_of_a_failure(agentq, host):
    def divide(ctx: Context, text: str) -> str:
        return str(1 / (ctx.attempt - 1))

    failure_of(run := host(Agent("job", strategy=divide)).submit("job", ""))

    assert "return str(1 / (ctx.attempt - 1))" in agentq("status", run.id).out
    assert agentq("retry", run.id, "--by", "").code != 0
    assert agentq("retry", run.id, "--by", "ann").code == 0
    assert events_of(run, "run_retried")[0].by == "ann"
