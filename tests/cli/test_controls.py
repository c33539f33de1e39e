import json
import re
import shlex

import pytest

from agentq import Agent, Budget, Context, Graph, RunFailed, tool
from agentq.testing import ScriptedModel, call
from tests.support.waiting import until

NASTY = "[bold red]x[/] :smile: \x1b]0;title\x07\x1b[2J\x9b31m\u202e\rend"
SHOWN = r"[bold red]x[/] :smile: \x1b]0;title\x07\x1b[2J\x9b31m\u202e\rend"


@tool(approval=True)
def refund(amount: int, note: str = "") -> str:
    return f"refunded {amount}{note}"


def last_result(request):
    return request.messages[-1].tool_results[0].text


def clerk(**arguments):
    model = ScriptedModel(default=last_result).on("Go", call(refund, amount=90, **arguments))
    return Agent("clerk", tools=[refund], model=model)


def one_node(function, **options):
    graph = Graph("job", input=str, output=str)
    graph.start.to(graph.node(function)).to(graph.finish)
    return Agent("job", strategy=graph, **options)


def test_status_prints_the_command_that_approves_a_call(agentq, host):
    run = host(clerk()).submit("clerk", "Go")
    until(run.pending)

    shown = agentq("status", run.id).out
    approve = shlex.split(re.search(r"agentq (approve .*)", shown)[1])

    assert 'Approval needed: refund({"amount": 90, "note": ""})' in shown
    assert agentq("result", run.id, "--timeout", 0).code == 7
    refused = agentq(*approve, "--arguments", '{"amount": "all"}')
    assert (refused.code, "arguments.amount" in refused.err) == (2, True)
    assert agentq(*approve, "--arguments", "null").code == 2
    assert agentq(*approve, "--arguments", '{"amount": 20}').code == 0
    assert agentq("result", run.id).out == "refunded 20\n"
    assert agentq("deny", *approve[1:]).code == 5


def test_a_denials_reason_reaches_the_model(agentq, host):
    run = host(clerk()).submit("clerk", "Go")
    until(run.pending)
    (item,) = agentq("status", run.id, "--json").json["pending"]

    assert agentq("deny", run.id, item["id"], "--reason", "Too much.", "--json").json["id"] == run.id
    assert run.result(60).endswith("Too much.")


@pytest.mark.parametrize(
    ("kind", "typed", "output"), [(int, "-42", "-42"), (str, "42", "'42'"), (bool, "true", "True")]
)
def test_an_answer_takes_the_questions_type_and_counts_once(agentq, host, kind, typed, output):
    def ask(ctx: Context, text: str) -> str:
        return repr(ctx.ask("How many?", answer=kind))

    run = host(one_node(ask)).submit("job", "Go")
    (item,) = until(run.pending)

    assert [agentq("answer", run.id, item.id, value).code for value in (typed, typed, "7")] == [0, 0, 5]
    assert run.result(60) == output


def test_resume_passes_an_interrupt_and_fork_starts_from_a_listed_step(agentq, host):
    def shout(text: str) -> str:
        return text.upper()

    client = host(one_node(shout, interrupt_after=["shout"]))
    run = client.submit("job", "one")
    until(run.pending)

    assert agentq("resume", run.id).code == 0
    assert run.result(60) == "ONE"
    assert agentq("resume", run.id).code == 5

    (step,) = agentq("fork", run.id, "--json").json
    fork = client.get(agentq("fork", run.id, step["step"], "--input", "2").out.strip())
    until(fork.pending)
    fork.resume()
    assert (step["node"], fork.result(60), run.result()) == ("shout", "2", "ONE")


def test_a_failed_run_gives_its_code_and_can_be_retried(agentq, host):
    outcomes = [RunFailed("Out of paper.", "no_paper"), None]

    def print_out(text: str) -> str:
        if error := outcomes.pop(0):
            raise error
        return text

    run = host(one_node(print_out)).submit("job", "page")

    failed = agentq("result", run.id)
    assert (failed.code, failed.out) == (1, "")
    assert re.fullmatch(r"agentq: The run failed \(no_paper\): .*Out of paper.\n", failed.err)
    assert agentq("result", run.id, "--json").json["error"]["code"] == "no_paper"
    assert (agentq("watch", run.id).code, agentq("cancel", run.id).code, agentq("retry", run.id).code) == (1, 5, 0)
    assert agentq("watch", run.id).out.endswith("\npage\n")


def test_exit_codes_tell_unfinished_cancelled_and_missing_runs_apart(agentq, host):
    run = host(clerk()).submit("clerk", "Go", start_at=3600)

    late = agentq("result", run.id, "--timeout", 0.1)
    assert (late.code, "Waiting for its start time" in late.err) == (8, True)
    words = ("delete", "cancel", "result", "delete", "status")
    assert [agentq(word, run.id).code for word in words] == [5, 0, 6, 0, 4]
    assert "Did you mean 'clerk'?" in agentq("submit", "clark", "Go").err


def test_a_top_up_lets_a_run_go_on(agentq, host):
    run = host(clerk()).submit("clerk", "Go", budget=Budget(tokens=1))
    run.approve(until(run.pending)[0].id)
    until(lambda: "no room in the budget" in agentq("status", run.id).out)

    assert agentq("top-up", run.id).code == 2
    assert agentq("top-up", run.id, "--tokens", 50_000, "--json").json["budgets"][0]["tokens"] == 50_001
    assert run.result(60) == "refunded 90"


def test_runs_are_filtered_and_paged_and_a_thread_is_read_exported_and_deleted(agentq, host):
    client = host(Agent("chat", description="Says yes.", model=ScriptedModel(default="Yes.")))
    runs = [client.submit("chat", text, thread="t", tenant="acme", metadata={"text": text}) for text in ("A?", "B?")]
    runs[1].result(60)

    page = agentq("runs", "--limit", 1, "--json").json
    following = agentq("runs", "--after", page["next"]).out
    assert (page["runs"][0]["id"], following.splitlines()[1].split()[:3]) == (
        runs[1].id,
        [runs[0].id, "chat", "succeeded"],
    )
    assert [run["id"] for run in agentq("runs", "-m", "text=A?", "--json").json["runs"]] == [runs[0].id]
    assert "Says yes." in agentq("agents").out
    assert agentq("export", runs[0].id).json["output"] == "Yes."
    transcript = agentq("thread", "history", "t", "--tenant", "acme").out
    assert transcript.split() == ["user", "A?", "assistant", "Yes.", "user", "B?", "assistant", "Yes."]
    assert len(agentq("thread", "export", "t", "--tenant", "acme").json["runs"]) == 2
    assert agentq("thread", "delete", "t").code == 4
    assert agentq("thread", "delete", "t", "--tenant", "acme").code == 0
    assert client.runs().runs == []


def test_watch_gives_each_event_once_from_a_cursor(agentq, host):
    run = host(Agent("chat", model=ScriptedModel("Yes."))).submit("chat", "Well?")
    cursors = [event.cursor for event in run.events(timeout=60)]

    lines = agentq("watch", run.id, "--json", "--after", cursors[1]).out.splitlines()

    assert [json.loads(line)["cursor"] for line in lines] == cursors[2:]


def test_a_models_or_users_text_cannot_drive_the_terminal(agentq, host):
    run = host(clerk(note=NASTY)).submit("clerk", "Go", thread=NASTY, metadata={NASTY: NASTY})
    (item,) = until(run.pending)
    outcomes = [agentq("status", run.id), agentq("watch", run.id, "--timeout", 0)]
    run.approve(item.id)
    for word in ("result", "watch", "history", "export", "status"):
        outcomes += [agentq(word, run.id), agentq(word, run.id, "--json")]
    outcomes.append(agentq("thread", "history", f"{NASTY}?"))

    for outcome in outcomes:
        assert not re.search("[\x1b\x07\x9b\u202e\r]", outcome.out + outcome.err)
        assert "[bold red]x[/] :smile:" in outcome.out + outcome.err
    assert agentq("result", run.id).out == f"refunded 90{SHOWN}\n"
    assert agentq("result", run.id, "--json").json["output"] == f"refunded 90{NASTY}"
